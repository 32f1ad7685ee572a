"""The machine code of functions, and the edge counters that it increments."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sa.dart.heap import Heap
from sa.dart.layout import HEAP_TAG
from sa.dart.records import Array, DartCode, Instructions
from sa.types import Image

# The array of counters is loaded from the object pool, and the small integer 1 added to an element.
_INCREMENT = re.compile(
    rb"\x49\x8b(?:\x47(.)|\x87(....))"  # mov rax, [r15 + slot]
    rb"(\x48\x83(?:\x40(.)|\x80(....))\x02)",  # add qword ptr [rax + element], 2
    re.S,
)


class CodeBody(NamedTuple):
    """The instructions of one Code object."""

    address: int
    code: bytes


class Increment(NamedTuple):
    """An instruction that adds to an edge counter."""

    offset: int  # in its code
    pool_slot: int  # from which it took the array
    edge: int


def code_bodies(heap: Heap, codes: Iterable[int]) -> dict[int, CodeBody]:
    """By the pointer of each Code."""
    pointers = heap.follow(DartCode, codes, DartCode.instructions)
    widths = {heap.class_id(Instructions): 1}
    shift = heap.vm.types.constant("Instructions::kSizeShift")
    start = Instructions.offset_of(heap.vm, Instructions.data) - HEAP_TAG
    bodies = {
        pointer: CodeBody(pointer + start, data)
        for pointer, _, data in heap.contents(Instructions, pointers.values(), widths, shift)
    }
    return {code: bodies[body] for code, body in pointers.items() if body in bodies}


def increments(vm: Image, code: bytes) -> Iterator[Increment]:
    first = Array.offset_of(vm, Array.data) - HEAP_TAG
    for found in _INCREMENT.finditer(code):
        slot, element = (int.from_bytes(found[n] or found[n + 1], "little") for n in (1, 4))
        yield Increment(found.start(3), slot, (element - first) // 8)
