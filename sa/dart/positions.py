"""From machine code and deopt ids to places in the source, and from there to lines."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sa.dart.heap import Heap
from sa.dart.records import DartCode, PcDescriptors, Script, TypedData
from sa.target.batch import Integers

_ELEMENT_WIDTHS = {"_Uint16List": 2, "_Uint32List": 4}
_KIND_MASK = 7
_INSTANCE_CALL, _STATIC_CALL = 1, 2
_CONTINUED = bytes(range(0x80, 0x100))


class DartSource(NamedTuple):
    url: str | None
    line_starts: memoryview | tuple[()] = ()

    def line_of(self, position: int) -> int | None:
        """Negative positions belong to code that the compiler made up."""
        return bisect_right(self.line_starts, position) or None


class CachedCall(NamedTuple):
    """A call with an inline cache, in unoptimized code."""

    pc_offset: int  # of the instruction after it
    deopt_id: int
    position: int


def sources(heap: Heap, scripts: Iterable[int]) -> dict[int, DartSource]:
    rows = heap.load(Script, scripts, Script.url, Script.line_starts)
    urls = heap.strings(url for url, _ in rows.values())
    lists = heap.class_ids(starts for _, starts in rows.values())
    names = heap.class_names(set(lists.values()))
    widths = {
        each: _ELEMENT_WIDTHS[name] for each, name in names.items() if name in _ELEMENT_WIDTHS
    }
    tables = {
        pointer: memoryview(data).cast("H") if width == 2 else memoryview(data).cast("I")
        for pointer, width, data in heap.contents(TypedData, lists, widths)
    }
    return {
        script: DartSource(urls.get(url), tables.get(starts, ()))
        for script, (url, starts) in rows.items()
    }


def descriptor_tables(heap: Heap, codes: Iterable[int]) -> dict[int, bytes]:
    """The encoded PC descriptors of each Code."""
    tables = heap.follow(DartCode, codes, DartCode.pc_descriptors)
    widths = {heap.class_id(PcDescriptors): 1}
    found = heap.contents(PcDescriptors, tables.values(), widths, shift=0)
    data = {pointer: encoded for pointer, _, encoded in found}
    return {code: data.get(table, b"") for code, table in tables.items()}


def decode_calls(encoded: bytes) -> list[CachedCall]:
    """The calls among PC descriptors.

    A descriptor is four signed LEB128 numbers: a kind, then three differences from the one before.
    """
    numbers = _signed_leb128(encoded)
    rows = numbers[: len(numbers) & -4].reshape(-1, 4)
    kinds = rows[:, 0] & _KIND_MASK
    sums = rows[:, 1:].cumsum(axis=0).astype(np.int32)  # positions wrap around
    return list(
        map(CachedCall._make, sums[(kinds == _INSTANCE_CALL) | (kinds == _STATIC_CALL)].tolist())
    )


def _signed_leb128(encoded: bytes) -> Integers:
    groups = np.frombuffer(encoded.rstrip(_CONTINUED), np.uint8).astype(np.int64)
    is_last = groups < 0x80
    firsts = np.flatnonzero(np.roll(is_last, 1))
    places = np.arange(len(groups)) - firsts[is_last.cumsum() - is_last]
    digits = np.where(is_last, groups - (groups & 0x40) * 2, groups & 0x7F)
    return np.add.reduceat(digits << 7 * places, firsts)
