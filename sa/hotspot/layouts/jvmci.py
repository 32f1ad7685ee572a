"""Where JVMCI's benchmark counters are. The exported tables say nothing about them."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.layouts import refuse
from sa.hotspot.tables import read_tables
from sa.hotspot.vm import HotSpot
from sa.target import elf
from sa.target.arch import X86_64
from sa.target.memory import WORD
from sa.types import TypeDatabase, per_vm

_EXITED_SYMBOL = "_ZN10JavaThread26_jvmci_old_thread_countersE"
# A mov, movzx or lea from an address relative to the next instruction, or `cmp byte [there], 0`.
_X86_STATIC_ACCESS = re.compile(
    rb"(?=(?:[\x8b\x8d\xb6][\x05\x0d\x15\x1d\x25\x2d\x35\x3d]|(\x80\x3d))(....)((?(1).)))", re.S
)
_NEARBY = 320


@per_vm
def thread_counters_offset(vm: HotSpot) -> int:
    """The offset of JavaThread::_jvmci_counters, from JVMCI's own table of fields.

    That table is found by the entry that points to this name.

    The table is trusted once it agrees with the exported one about all the fields that they share.
    """
    column = vm.target.word(vm.libjvm.exports["gHotSpotVMStructEntryFieldNameOffset"])
    for name in _find(vm, b"_jvmci_counters\0", writable=False):
        for pointer in _find(vm, struct.pack("<Q", name), writable=True):
            table = TypeDatabase()
            with suppress(Damaged):
                read_tables(vm.target, vm.libjvm, {"Struct": pointer - column}, table)
            field = table.find("JavaThread::_jvmci_counters")
            shared = [
                ours.offset == exported.offset
                for ctype in table
                for ours in ctype.fields.values()
                if (exported := vm.types.find(f"{ours.owner}::{ours.name}"))
            ]
            if field and shared and all(shared):
                return field.offset
    raise refuse("the JVMCI counters", "no table describes JavaThread::_jvmci_counters")


def exited_counters_slot(vm: HotSpot, sample: int) -> int | None:
    """Where the VM keeps its pointer to the sums of exited threads, or None if that is not found.

    `sample` is the array of any thread.
    """
    return vm.libjvm.symbols.address_of(_EXITED_SYMBOL) or probe_exited_counters(vm, sample)


def probe_exited_counters(vm: HotSpot, sample: int) -> int | None:
    """The code that adds up the counters reads this pointer, a flag, and a thread's array.

    So it is a static that is read near both of the others, and the only such one that points to
    an allocation of the same size as a thread's array.
    """
    if vm.target.arch is not X86_64:
        return None
    field = re.escape(struct.pack("<i", thread_counters_offset(vm)))
    flag = vm.flags.address_of("JVMCICountersExcludeCompiler")
    candidates: set[int] = set()
    for start, text in _segments(vm, elf.PF_X, elf.PF_X):
        for use in re.finditer(field, text):
            window = max(use.start() - _NEARBY, 0), use.end() + _NEARBY
            statics = {
                start + access.end(3) + int.from_bytes(access[2], "little", signed=True)
                for access in _X86_STATIC_ACCESS.finditer(text, *window)
            }
            # Some builds reach the flag through a slot of the global offset table.
            if flag in statics or (flag,) in vm.target.unpack_each(WORD, statics):
                candidates |= statics
    found = [slot for slot in candidates if _points_to_twin(vm, slot, sample)]
    return found[0] if len(found) == 1 else None


def _points_to_twin(vm: HotSpot, slot: int, sample: int) -> bool:
    """Whether the slot points to an array of counters as large as the sample.

    Before an allocation lies its size: as NMT records it, or rounded and flagged by malloc.
    """
    try:
        (tracked, chunk), (sample_tracked, sample_chunk) = (
            vm.target.array(array - 16, "Q", 2) for array in (vm.target.word(slot), sample)
        )
    except Damaged:
        return False
    size = 8 * vm.flags.number("JVMCICounterSize")
    if sample_tracked == size and tracked == size:
        return True
    return all(size < each & ~15 <= size + 48 for each in (chunk, sample_chunk))


def _find(vm: HotSpot, wanted: bytes, *, writable: bool) -> Iterator[int]:
    for start, content in _segments(vm, elf.PF_W, elf.PF_W * writable):
        yield from (start + hit.start() for hit in re.finditer(re.escape(wanted), content))


def _segments(vm: HotSpot, mask: int, flags: int) -> Iterator[tuple[int, bytes]]:
    """What libjvm has loaded from its file with these permissions, last first: code is early."""
    for segment in reversed(vm.libjvm.segments):
        if segment.type == elf.PT_LOAD and segment.flags & mask == flags:
            start = vm.libjvm.bias + segment.vaddr
            yield start, vm.target.read(start, segment.filesz)
