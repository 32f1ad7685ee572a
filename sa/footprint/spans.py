"""Sets of addresses, which may have millions of pieces."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sa.target.batch import Integers

Flags = NDArray[np.bool_]
_TOP = (1 << 63) - 1


class Spans:
    """`edges` rise strictly: the first piece's start, its end, the second's start, and so on."""

    def __init__(self, edges: Integers) -> None:
        self.edges = edges

    @classmethod
    def of(cls, ranges: Iterable[range]) -> "Spans":
        """They may overlap, and come in any order."""
        pairs = [(it.start, it.stop) for it in ranges if 0 <= it.start < it.stop <= _TOP]
        return cls.between(*np.array(pairs, np.int64).reshape(-1, 2).T)

    @classmethod
    def between(cls, starts: Integers, ends: Integers) -> "Spans":
        """Like `of`. No piece is empty."""
        if not len(starts):
            return cls(np.zeros(0, np.int64))
        order = np.argsort(starts, kind="stable")
        starts, reach = starts[order], np.maximum.accumulate(ends[order])
        is_apart = starts[1:] > reach[:-1]
        firsts, lasts = np.append(True, is_apart), np.append(is_apart, True)
        return cls(np.column_stack([starts[firsts], reach[lasts]]).ravel())

    @classmethod
    def of_pages(cls, start: int, page_size: int, is_in: Flags) -> "Spans":
        changes = np.flatnonzero(np.diff(is_in, prepend=False, append=False))
        return cls(start + page_size * changes)

    @classmethod
    def union(cls, parts: Iterable["Spans"]) -> "Spans":
        edges = np.concatenate([np.zeros(0, np.int64), *(part.edges for part in parts)])
        return cls.between(edges[::2], edges[1::2])

    def __iter__(self) -> Iterator[range]:
        return map(range, self.edges[::2].tolist(), self.edges[1::2].tolist())

    def __and__(self, other: "Spans") -> "Spans":
        return self._combine(other, np.logical_and)

    def __or__(self, other: "Spans") -> "Spans":
        return self._combine(other, np.logical_or)

    def __sub__(self, other: "Spans") -> "Spans":
        return self._combine(other, np.greater)

    @property
    def size(self) -> int:
        return int(self._running_sizes[-1])

    def size_within(self, other: "Spans") -> int:
        """`(self & other).size`, in a time that depends on `other` alone."""
        if not len(self.edges):
            return 0
        index = np.maximum(np.searchsorted(self.edges, other.edges, "right") - 1, 0)
        inside = np.maximum(other.edges - self.edges[index], 0) * (index % 2 == 0)
        below = self._running_sizes[(index + 1) // 2] + inside
        return int((below[1::2] - below[::2]).sum())

    def holds(self, addresses: Integers) -> Flags:
        return np.asarray(np.searchsorted(self.edges, addresses, "right") % 2 == 1)

    def end_of_piece(self, addresses: Integers) -> Integers:
        """For addresses that it holds."""
        return np.asarray(self.edges[np.searchsorted(self.edges, addresses, "right")])

    @cached_property
    def _running_sizes(self) -> Integers:
        return np.append(0, np.cumsum(self.edges[1::2] - self.edges[::2]))

    def _combine(self, other: "Spans", keeps: Callable[[Flags, Flags], Flags]) -> "Spans":
        points = np.sort(np.concatenate([self.edges, other.edges]), kind="stable")
        is_in = keeps(self.holds(points), other.holds(points))
        return Spans(points[np.diff(is_in, prepend=False)])
