"""The VM's event rings, which no table describes and a stripped libjvm does not name.

They are found by their shape. A ring is a C++ object that a variable of libjvm points to:

    vtable, next ring, a mutex, name, [short name,] int length, int index, int count, records

Each record is a time, a thread, a pointer to its own text, and that text.
"""

import struct
from bisect import bisect_left
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts import refuse
from sa.hotspot.vm import HotSpot
from sa.target import elf
from sa.target.memory import Mapping
from sa.types import per_vm

RECORD_HEAD = struct.Struct("<dQQ")  # time, thread, the address of the text
RING_STATE = struct.Struct("<iii4xQ")  # length, index of the next write, count, records
_RING_HEAD = struct.Struct("<QQ")  # vtable, next ring
_RING_WORDS = 40
_MAX_LENGTH = 1 << 20  # the VM's own limit for LogEventsBufferEntries
_MIN_STRIDE, _MAX_STRIDE = RECORD_HEAD.size + 256, 8192
_MAX_RINGS = 64
_MAX_DATA = 64 << 20


class RingLayout(NamedTuple):
    name_address: int
    state_address: int  # of its RING_STATE
    stride: int  # the size of a record


@per_vm
def ring_layouts(vm: HotSpot) -> list[RingLayout]:
    rings: dict[int, RingLayout] = {}
    seen: set[int] = set()
    objects = _objects_of_libjvm(vm)
    for address, head in zip(objects, vm.target.peek_each(_RING_HEAD, objects), strict=True):
        if head and not _may_begin_ring(vm, *head):
            continue
        # Not every ring has a variable of its own, but each is on the list.
        while address not in seen and len(rings) < _MAX_RINGS and (ring := _ring_at(vm, address)):
            seen.add(address)
            rings[ring.state_address] = ring  # the object before a ring may lead to it too
            address = vm.target.word(address + 8)
    if not rings:
        raise refuse("the event log", "no variable of libjvm points to an event ring")
    return list(rings.values())


def _objects_of_libjvm(vm: HotSpot) -> list[int]:
    """The objects that libjvm's zero-initialized variables point to."""
    libjvm = vm.libjvm
    words: set[int] = set()
    for segment in libjvm.segments:
        if segment.type == elf.PT_LOAD and segment.flags & elf.PF_W:
            size = bounded(segment.memsz - segment.filesz, _MAX_DATA, "the size of libjvm's .bss")
            start = libjvm.bias + segment.vaddr + segment.filesz & -8
            words.update(vm.target.array(start, "Q", size // 8))
    aligned = sorted(word for word in words if word % 8 == 0)
    return [
        word
        for mapping in filter(_may_be_of_malloc, vm.target.mappings)
        for word in aligned[bisect_left(aligned, mapping.start) : bisect_left(aligned, mapping.end)]
    ]


def _is_allocated(vm: HotSpot, word: int) -> bool:
    """Whether it may point to something from malloc."""
    mapping = word % 8 == 0 and vm.target.mapping_at(word)
    return bool(mapping and _may_be_of_malloc(mapping))


def _may_be_of_malloc(mapping: Mapping) -> bool:
    return mapping.permissions.startswith("rw-") and mapping.path[:1] != "/"


def _may_begin_ring(vm: HotSpot, vtable: int, following: int) -> bool:
    is_object = vm.libjvm.base <= vtable < vm.libjvm.end
    return is_object and (not following or _is_allocated(vm, following))


def _ring_at(vm: HotSpot, address: int) -> RingLayout | None:
    libjvm = range(vm.libjvm.base, vm.libjvm.end)
    try:
        if not _may_begin_ring(vm, *_RING_HEAD.unpack(vm.target.read(address, _RING_HEAD.size))):
            return None
        data = vm.target.read(address, 8 * _RING_WORDS)
    except Damaged:
        return None
    words = memoryview(data).cast("Q")
    for at in range(4, _RING_WORDS - 2):
        if words[at - 1] not in libjvm:
            continue
        length, index, count, records = RING_STATE.unpack_from(data, 8 * at)
        is_plausible = 0 <= index < length <= _MAX_LENGTH and 0 <= count <= length
        if is_plausible and (stride := _stride(vm, records, length)):
            name = words[at - 2] if words[at - 2] in libjvm else words[at - 1]
            return RingLayout(name, address + 8 * at, stride)
    return None


def _stride(vm: HotSpot, records: int, length: int) -> int | None:
    """The distance between the first two words that point just past themselves."""
    first = records + RECORD_HEAD.size - 8
    with suppress(Damaged):
        if not _is_allocated(vm, records) or vm.target.word(first) != first + 8:
            return None
        if length == 1:
            return _MIN_STRIDE
        for stride in range(_MIN_STRIDE, _MAX_STRIDE, 8):
            if vm.target.word(first + stride) == first + stride + 8:
                return stride
    return None
