"""What the tables leave out about the code cache: a heap's name and history, and stubs' names."""

import re
import struct
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot

_HEAP_NAMES = ("CodeHeap '", "CodeCache")
_HEAP_TAIL = struct.Struct("<Q5i")  # name, kind; counts of blobs, nmethods, adapters, times full
_MAX_STUBS = 10_000
_DECORATED_STUB = re.compile(r"Stub Generator (\w+)_stub|(\w+)_stub \(stub gen\)")


class HeapDetails(NamedTuple):
    name: str
    full_count: int | None


def heap_details(vm: HotSpot, heap: int) -> HeapDetails:
    """The name is the one word of the struct that points to such a text. The counts follow it."""
    if vm.types.find("CodeCache::_heap"):  # JDK 8 has one heap, and counts in a static
        count = vm.libjvm.symbols.address_of("_ZN9CodeCache19_codemem_full_countE")
        return HeapDetails("CodeCache", count and vm.target.i32(count))
    ctype = vm.types["CodeHeap"]
    data = vm.target.read(heap, ctype.size)
    for at in range(ctype["_log2_segment_size"].offset + 8, len(data) - _HEAP_TAIL.size + 1, 8):
        pointer, _, blobs, nmethods, adapters, full = _HEAP_TAIL.unpack_from(data, at)
        with suppress(Damaged):
            if (name := vm.target.c_string(pointer, 4096)).startswith(_HEAP_NAMES):
                is_sound = min(blobs, nmethods, adapters, full) >= 0
                return HeapDetails(name, full if is_sound else None)
    return HeapDetails(f"CodeHeap at {heap:#x}", None)


def stub_ranges(vm: HotSpot) -> list[tuple[range, int]]:
    """Where each generated stub lies, and the address of its name. This takes `.symtab`."""
    head = vm.libjvm.symbols.address_of("_ZN12StubCodeDesc5_listE")
    stubs: list[tuple[range, int]] = []
    at = head and vm.target.word(head)
    while at and len(stubs) < _MAX_STUBS:
        at, _, name, *bounds = vm.target.array(at, "Q", 6)
        # JDK 8 has a serial number before the bounds.
        begin, end = bounds[:2] if 0 <= bounds[1] - bounds[0] < 1 << 24 else bounds[1:]
        stubs.append((range(begin, end if end - begin < 1 << 24 else begin), name))
    return stubs


def plain_stub_name(name: str) -> str:
    """A stub's name without what JDK 26 and 27 add, as in "call_stub_stub (stub gen)"."""
    decorated = _DECORATED_STUB.fullmatch(name)
    return (decorated[1] or decorated[2]) if decorated else name
