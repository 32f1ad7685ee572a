"""The stack frames that HotSpot builds on x86-64 and AArch64.

The walk checks each frame that it reads by these: a wrong slot gives no method, or a bytecode
pointer outside that method.
"""

from typing import NamedTuple

from sa.errors import Unsupported
from sa.hotspot.layouts import feature_release
from sa.hotspot.layouts.value_classes import check_frames_are_fixed
from sa.hotspot.vm import HotSpot
from sa.target.arch import AARCH64, X86_64
from sa.types import Image, per_vm

CHUNK_HAS_BITMAP = 0x10  # in StackChunk.flags: a collection has compressed its references
UPCALL_THREAD_OFFSET = 24  # in an upcall stub's frame data, after the frame anchor


class FrameLayout(NamedTuple):
    """Offsets in bytes from the frame pointer; all but the last are of an interpreted frame."""

    sender_sp: int
    last_sp: int
    method: int
    locals: int
    bcp: int
    monitors: int  # holds the top of the monitors, which lie just below it
    call_wrapper: int  # in the frame of the stub through which C++ calls Java
    bcp_register: str
    sender_sp_register: str
    fp_number: int  # as debug information numbers it


@per_vm
def frame_layout(vm: HotSpot) -> FrameLayout:
    check_frames_are_fixed(vm)
    has_mirror = feature_release(vm) > 8
    if vm.target.arch == X86_64:
        locals_at = -56 if has_mirror else -48
        return FrameLayout(
            -8, -16, -24, locals_at, locals_at - 8, locals_at - 16, -48, "r13", "r13", 10
        )
    if vm.target.arch == AARCH64:
        locals_at = -64 if has_mirror else -48
        sender_sp = "x19" if feature_release(vm) >= 20 else "x13"
        return FrameLayout(
            -8, -16, -24, locals_at, locals_at - 8, locals_at - 16, -64, "x22", sender_sp, 58
        )
    raise Unsupported(f"sa cannot walk stacks on {vm.target.arch.name}")


def monitors_hold_weak_handles(vm: Image) -> bool:
    """Whether `ObjectMonitor::_object`, whose type the tables leave out, points to a slot."""
    return feature_release(vm) >= 16


def upcall_data_fields(vm: Image, header_size: int) -> list[int]:
    """Where an upcall stub may keep the offset of its frame data.

    It is the last field of the blob's header, which only newer VMs describe.
    """
    described = vm.types.find("UpcallStub::_frame_data_offset")
    return [described.offset] if described else [header_size - 8, header_size - 4]
