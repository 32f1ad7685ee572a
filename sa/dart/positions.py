"""From machine code and deopt ids to places in the source, and from there to lines."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sa.dart.heap import Heap
from sa.dart.records import Code, PcDescriptors, Script, TypedData

_ELEMENT_WIDTHS = {"_Uint16List": 2, "_Uint32List": 4}
_KIND_MASK = 7
_CACHED_CALLS = (1, 2)  # the kinds of an instance call and of a static call in unoptimized code
_LEB128 = re.compile(rb"[\x80-\xff]{0,9}[\0-\x7f]")


class Source(NamedTuple):
    url: str | None
    line_starts: memoryview | tuple[()] = ()

    def line_of(self, position: int) -> int | None:
        """Negative positions belong to code that the compiler made up."""
        return bisect_right(self.line_starts, position) or None


class Descriptor(NamedTuple):
    pc_offset: int  # for a call, of the instruction after it
    deopt_id: int
    position: int
    is_cached_call: bool


def sources(heap: Heap, scripts: Iterable[int]) -> dict[int, Source]:
    rows = heap.load(Script, scripts, Script.url, Script.line_starts)
    urls = heap.strings(url for url, _ in rows.values())
    lists = heap.class_ids(starts for _, starts in rows.values())
    names = heap.class_names(lists.values())
    widths = {
        each: _ELEMENT_WIDTHS[name] for each, name in names.items() if name in _ELEMENT_WIDTHS
    }
    tables = {
        pointer: memoryview(data).cast("H") if width == 2 else memoryview(data).cast("I")
        for pointer, width, data in heap.contents(TypedData, lists, widths)
    }
    return {
        script: Source(urls.get(url), tables.get(starts, ()))
        for script, (url, starts) in rows.items()
    }


def descriptor_tables(heap: Heap, codes: Iterable[int]) -> dict[int, bytes]:
    """The encoded PC descriptors of each Code."""
    tables = heap.follow(Code, codes, Code.pc_descriptors)
    widths = {heap.class_id(PcDescriptors): 1}
    found = heap.contents(PcDescriptors, tables.values(), widths, shift=0)
    data = {pointer: encoded for pointer, _, encoded in found}
    return {code: data.get(table, b"") for code, table in tables.items()}


def decode_descriptors(encoded: bytes) -> Iterator[Descriptor]:
    """Four signed LEB128 numbers each: a kind, then three differences from the one before."""
    numbers = map(_signed, _LEB128.findall(encoded))
    pc_offset = deopt_id = position = 0
    for kind, pc_step, id_step, position_step in zip(*[numbers] * 4, strict=False):
        pc_offset += pc_step
        deopt_id += id_step
        position = (position + position_step + (1 << 31)) % (1 << 32) - (1 << 31)
        yield Descriptor(pc_offset, deopt_id, position, kind & _KIND_MASK in _CACHED_CALLS)


def _signed(groups: bytes) -> int:
    value = groups[-1] - (groups[-1] & 0x40) * 2
    for group in groups[-2::-1]:
        value = value << 7 | group & 0x7F
    return value
