"""Scattered pieces of memory in one buffer."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sa.errors import Unreadable
from sa.snapshot.spans import Numbers, Spans, index_in, merged, sized, spans_of, within, without
from sa.target.base import Target
from sa.target.memory import PAGE, Span

Rows = NDArray[np.uint8]
_LARGE = 1 << 16  # from this size on, a span is read by itself and straight into the buffer
_STEP = 16 << 20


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
        lost: list[Span] = []
        window, low = b"", 0
        offsets, reaches = pieces.offsets.tolist(), _reaches(spans).tolist()
        for (start, end), at, reach in zip(spans.tolist(), offsets, reaches, strict=True):
            if end > low + len(window) and end - start < _LARGE:
                low = start
                window = bytes(source.surroundings(start, min(reach - start, _LARGE)))
            if end <= low + len(window):
                pieces.view[at : at + end - start] = window[start - low : end - low]
            else:
                lost += _fill(source, start, pieces.view[at : at + end - start])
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
        return self.view[at : at + size]

    def fill(self, rows: Rows, addresses: Numbers, wanted: Numbers) -> Numbers:
        """Put into the `wanted` rows what is at their addresses, and give those that it lacks."""
        size = rows.shape[1]
        index = index_in(self.spans, addresses[wanted], size)
        found, index, left = wanted[index >= 0], index[index >= 0], wanted[index < 0]
        if len(found):
            offsets = self.offsets[index] + addresses[found] - self.spans[index, 0]
            rows[found] = sliding_window_view(self.data, size)[offsets]
        return left

    def take_from(self, other: "Pieces", spans: Spans) -> None:
        """Copy what the other has of these spans, all of which this one has."""
        shared = within(spans, other.spans)
        starts, sizes = shared[:, 0], (shared[:, 1] - shared[:, 0]).tolist()
        ours, theirs = self.offsets_of(starts).tolist(), other.offsets_of(starts).tolist()
        into, out_of = self.view, other.view
        for to, at, size in zip(ours, theirs, sizes, strict=True):
            into[to : to + size] = out_of[at : at + size]

    @cached_property
    def _index(self) -> tuple[list[int], list[int], list[int]]:
        return self.spans[:, 0].tolist(), self.spans[:, 1].tolist(), self.offsets.tolist()


def _reaches(spans: Spans) -> Numbers:
    """For each span, where its close neighbours end. One read serves them all."""
    runs = merged(spans, gap=PAGE - 1)
    return runs[:, 1].take(index_in(runs, spans[:, 0]))


def _fill(source: Target, address: int, buffer: memoryview) -> Iterator[Span]:
    """Read what can be read, and give the rest."""
    for at in range(0, len(buffer), _STEP):
        start, part = address + at, buffer[at : at + _STEP]
        try:
            source.read_into(start, part)
        except Unreadable:
            yield from _fill_by_pages(source, start, part)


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
