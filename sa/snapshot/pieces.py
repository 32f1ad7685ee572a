"""Scattered pieces of memory in one buffer."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sa.errors import Unreadable
from sa.snapshot.spans import (
    Numbers,
    Spans,
    aligned,
    in_parts,
    index_in,
    merged,
    sized,
    spans_of,
    steps,
    within,
    without,
)
from sa.target.base import Target
from sa.target.memory import PAGE, Span

Rows = NDArray[np.uint8]
_LINE = 256  # bytes
_STEP = 1 << 20  # small enough to stay in the processor's cache


class Pieces:
    """The bytes of some merged spans, one after another. They are zeros at first."""

    def __init__(self, spans: Spans) -> None:
        sizes = spans[:, 1] - spans[:, 0]
        self.spans = spans
        self.offsets = np.cumsum(sizes) - sizes
        self.data = np.zeros(int(sizes.sum()), np.uint8)
        self.view = self.data.data

    @classmethod
    def of(cls, parts: Sequence[tuple[int, bytes]]) -> "Pieces":
        """From addresses and their bytes. Where they overlap, the first counts."""
        parts = [part for part in parts if part[0] > 0 and part[1]]
        spans = spans_of((start, start + len(data)) for start, data in parts)
        pieces = cls(merged(spans))
        offsets = pieces.offsets_of(spans[:, 0]).tolist()
        for at, (_, data) in zip(reversed(offsets), reversed(parts), strict=True):
            pieces.view[at : at + len(data)] = data
        return pieces

    @classmethod
    def read(cls, source: Target, spans: Spans) -> "Pieces":
        """As much of some merged spans as the source has."""
        pieces = cls(spans)
        places = np.column_stack((spans[:, 0], spans[:, 1] - spans[:, 0]))
        lost: list[Span] = []
        for index in source.gather(places.ravel().data, pieces.view) if len(spans) else ():
            (start, size), at = places[index].tolist(), int(pieces.offsets[index])
            lost += _fill_by_pages(source, start, pieces.view[at : at + size])
        if lost:
            left = without(spans, merged(spans_of(lost)))
            pieces.spans, pieces.offsets = left, pieces.offsets_of(left[:, 0])
        return pieces

    def offsets_of(self, addresses: Numbers) -> Numbers:
        """In the buffer. It must hold these addresses."""
        index = index_in(self.spans, addresses)
        offsets: Numbers = self.offsets[index] + addresses - self.spans[index, 0]
        return offsets

    def at(self, address: int, size: int) -> memoryview | None:
        starts, ends, offsets = self._index
        index = bisect_right(starts, address) - 1
        if index < 0 or address + size > ends[index]:
            return None
        at = offsets[index] + address - starts[index]
        return self._bytes(at, size)

    def fill(self, rows: Rows, addresses: Numbers, wanted: Numbers) -> Numbers:
        """Put into the `wanted` rows what is at their addresses, and give those that it lacks."""
        size = rows.shape[1]
        index = index_in(self.spans, addresses[wanted], size)
        found, index, left = wanted[index >= 0], index[index >= 0], wanted[index < 0]
        if len(found):
            offsets = self.offsets[index] + addresses[found] - self.spans[index, 0]
            rows[found] = self._rows(offsets, size)
        return left

    def take_from(self, other: "Pieces", spans: Spans) -> None:
        """Copy what the other has of these spans, all of which this one has."""
        shared = within(spans, other.spans)
        other = other.unpacked(shared)
        starts, sizes = shared[:, 0], (shared[:, 1] - shared[:, 0]).tolist()
        ours, theirs = self.offsets_of(starts).tolist(), other.offsets_of(starts).tolist()
        into, out_of = self.view, other.view
        for to, at, size in zip(ours, theirs, sizes, strict=True):
            into[to : to + size] = out_of[at : at + size]

    def unpacked(self, spans: Spans) -> "Pieces":
        """Pieces that have these of its spans in their buffer."""
        return self

    def _bytes(self, offset: int, size: int) -> memoryview:
        return self.view[offset : offset + size]

    def _rows(self, offsets: Numbers, size: int) -> Rows:
        return sliding_window_view(self.data, size)[offsets]

    @cached_property
    def _index(self) -> tuple[list[int], list[int], list[int]]:
        return self.spans[:, 0].tolist(), self.spans[:, 1].tolist(), self.offsets.tolist()


class SparsePieces(Pieces):
    """Whole pages, of which only the lines that are not all zeros take room.

    Most of metaspace is zeros when there are many loaders, for each has its own chunks.
    """

    def __init__(self, source: Target, pages: Spans) -> None:
        """Copy the pages that can be read whole. The parts of others are left in `rest`."""
        super().__init__(pages)  # the buffer takes no memory until it is written
        store = self.data = np.zeros(len(self.data) + _LINE, np.uint8)
        self.view, self._lines = store.data, store.reshape(-1, _LINE)
        self._places = np.zeros(len(self._lines), np.int32)  # by line; line 0 is the zeros
        self.rest: list[Pieces] = []
        used, done, torn = 1, 0, []
        for step in in_parts(pages, _STEP):
            part = Pieces.read(source, step)
            lines = part.data.reshape(-1, _LINE)
            filled = np.flatnonzero(np.bitwise_or.reduce(lines.view(np.uint64), axis=1))
            lines.take(filled, axis=0, out=self._lines[used : used + len(filled)], mode="clip")
            self._places[done + filled] = used + np.arange(len(filled))
            used, done = used + len(filled), done + len(lines)
            if part.spans is not step:
                torn.append(lost := aligned(without(step, part.spans), PAGE))
                if len(left := within(part.spans, lost)):
                    self.rest.append(Pieces(left))
                    self.rest[-1].take_from(part, left)
        whole = without(pages, merged(*torn))
        self.spans, self.offsets = whole, self.offsets_of(whole[:, 0])

    def unpacked(self, spans: Spans) -> Pieces:
        pieces = Pieces(lines := aligned(spans, _LINE))
        wanted = steps(self.offsets_of(lines[:, 0]) // _LINE, (lines[:, 1] - lines[:, 0]) // _LINE)
        self._lines.take(self._places[wanted], 0, pieces.data.reshape(-1, _LINE), "clip")
        return pieces

    def _bytes(self, offset: int, size: int) -> memoryview:
        line, skip = divmod(offset, _LINE)
        if skip + size <= _LINE:
            return super()._bytes(self._places.item(line) * _LINE + skip, size)
        lines = self._places[line : (offset + size - 1) // _LINE + 1]
        return self._lines[lines].ravel().data[skip : skip + size]

    def _rows(self, offsets: Numbers, size: int) -> Rows:
        lines, skips = np.divmod(offsets, _LINE)
        if size <= _LINE and not (skips + size > _LINE).any():
            return super()._rows(self._places[lines].astype(np.int64) * _LINE + skips, size)
        return np.array([self._bytes(offset, size) for offset in offsets.tolist()], np.uint8)


def _fill_by_pages(source: Target, address: int, buffer: memoryview) -> Iterator[Span]:
    """A core may hold any part. Where it holds none, a mapped file may have whole pages."""
    end = address + len(buffer)
    pages = sized(np.arange(address & -PAGE, end, PAGE), PAGE)
    whole, held = spans_of([(address, end)]), merged(spans_of(source.held(address, end)))
    parts = np.concatenate((within(pages, held), without(within(pages, whole), held)))
    for start, stop in parts.tolist():
        try:
            buffer[start - address : stop - address] = source.read(start, stop - start)
        except Unreadable:
            yield start, stop
