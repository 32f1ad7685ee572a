"""The part of a thread's allocation buffer that holds no objects yet."""

from typing import NamedTuple

from sa.hotspot.layouts import feature_release
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

_PREFETCH_RESERVE = (
    "ThreadLocalAllocBuffer::_reserve_for_allocation_prefetch",
    "Abstract_VM_Version::_reserve_for_allocation_prefetch",
)


class Tlab(NamedTuple):
    start: int
    top: int
    end: int  # with the reserve that the VM keeps beyond the end that it records


def tlab_of(vm: HotSpot, thread: int) -> Tlab:
    ctype = vm.types["ThreadLocalAllocBuffer"]
    at = thread + vm.types["JavaThread"]["_tlab"].offset
    start, top, end = (vm.target.word(at + ctype[x].offset) for x in ("_start", "_top", "_end"))
    # Heap sampling lowers the recorded end, and keeps the true one in the next word.
    if ctype["_desired_size"].offset == ctype["_end"].offset + 16:
        end = vm.target.word(at + ctype["_end"].offset + 8)
    return Tlab(start, top, end + _reserve(vm))


@per_vm
def _reserve(vm: HotSpot) -> int:
    """Room for a filler's header, and for prefetches that run past the last object."""
    has_none = feature_release(vm) >= 27 and not vm.types.find(*_PREFETCH_RESERVE)
    prefetch = 0 if has_none else vm.static(*_PREFETCH_RESERVE)
    if vm.types.find(exported := "CollectedHeap::_lab_alignment_reserve"):
        filler = vm.static(exported)
    elif feature_release(vm) > 11:  # these VMs can fill with a bare object
        filler = 2 if vm.flags.number("ObjectAlignmentInBytes") == 8 else 0
    else:
        filler = 2 if vm.flags.get("UseCompressedClassPointers") else 3
    alignment = vm.flags.number("ObjectAlignmentInBytes")
    return -(-8 * max(prefetch, filler) // alignment) * alignment
