"""Finding the objects of a region, a window of words at a time.

Each word that names a class is a candidate. The true objects are those that follow one another
from the region's start, so an array whose content looks like headers is stepped over.
"""

from collections.abc import Iterator

import numpy as np

from sa.errors import Damaged
from sa.gc import cms
from sa.heap.memory import Words
from sa.heap.shapes import Ints, Objects, Shapes
from sa.heap.stretches import Bitmap, Stretch
from sa.hotspot.layouts.marks import LOCK_BITS, UNLOCKED

_WINDOW = 512 << 10  # bytes; with what is derived from it, it stays in the processor's cache
_MARGIN = 512  # what gives an object's size lies within this many bytes of its start


class Parser:
    """`gaps` collects the ranges in which no objects could be made out."""

    def __init__(self, shapes: Shapes, memory: Words) -> None:
        self._shapes = shapes
        self._memory = memory
        self.gaps: list[range] = []
        self.strangers: list[tuple[int, int]] = []  # the kind and size of those stepped over

    def objects(self, stretch: Stretch) -> Iterator[Objects]:
        address = stretch.start
        while address < stretch.end:
            end = min(address + _WINDOW, stretch.end)
            try:
                if stretch.marks:
                    found = self._marked(stretch, stretch.marks, address, end)
                else:
                    found, end = self._chained(stretch, address, end)
                if found and len(found.starts):
                    yield found
            except Damaged:
                self._lose(stretch, address, end)
            address = end

    def _window(self, stretch: Stretch, address: int, end: int) -> Ints:
        return self._memory.window(address, min(end + _MARGIN, stretch.top) - address)

    def _marked(self, stretch: Stretch, marks: Bitmap, address: int, end: int) -> Objects | None:
        starts = marks.starts(address, end)
        if not len(starts):
            return None
        words = self._window(stretch, address, end)
        kinds = self._shapes.kinds(words, starts)
        found = Objects(address, starts, kinds, self._shapes.sizes(words, starts, kinds))
        room = np.append(starts[1:], (stretch.top - address) // 8) - starts
        is_sound = (kinds != 0) & (found.sizes <= room)
        if is_sound.all():
            return found
        damaged = found.addresses[~is_sound]
        self._lose(stretch, int(damaged[0]), int(damaged[-1]) + 8)
        return found.select(is_sound)

    def _chained(self, stretch: Stretch, address: int, end: int) -> tuple[Objects, int]:
        """The objects that start in the window, and the address after the last."""
        words, count = self._window(stretch, address, end), (end - address) // 8
        starts, kinds = self._shapes.candidates(words, count)
        found = Objects(address, starts, kinds, self._shapes.sizes(words, starts, kinds))
        if stretch.has_free_chunks:
            found, ends = self._with_free_chunks(words, count, found)
        else:
            ends = starts + found.sizes
        chain = Chain(found.starts, ends)
        limit = (stretch.end - address) // 8
        position = 0
        while position < count:
            reached = chain.follow(position, limit)
            if reached == position:
                reached += self._stranger_size(words, position)
            if not position < reached <= limit:
                reached = _next_plausible(words, found.starts, position, count)
                self._lose(stretch, address + 8 * position, address + 8 * reached)
                if address + 8 * position >= stretch.unfinished_from:
                    reached = limit
            position = reached
        return chain.keep(found), address + 8 * position

    def _stranger_size(self, words: Ints, position: int) -> int:
        start = np.array([position])
        kind = self._shapes.kinds(words, start)
        size = int(self._shapes.sizes(words, start, kind)[0])
        if kind[0]:
            self.strangers.append((int(kind[0]), size))
        return size

    def _with_free_chunks(self, words: Ints, count: int, found: Objects) -> tuple[Objects, Ints]:
        """Add CMS's free chunks as kind 0. There, nothing is smaller than a free chunk."""
        model = self._shapes.model
        if model.compressed_oops:
            free = np.flatnonzero(words[:count] & cms.FREE_MASK == cms.FREE)
            sizes = words[free] >> cms.SIZE_SHIFT
        else:
            free = np.flatnonzero(words[1 : count + 1] & 1)
            sizes = words[free]
        fits = (sizes >= cms.MIN_CHUNK_WORDS) & (sizes < 1 << 40)
        free, sizes = free[fits], sizes[fits]
        both = Objects(
            found.origin,
            np.concatenate([free, found.starts]),
            np.concatenate([np.zeros_like(free), found.kinds]),
            np.concatenate([sizes, found.sizes]),
        )
        found = both.select(np.unique(both.starts, return_index=True)[1])
        least = -(-8 * cms.MIN_CHUNK_WORDS // model.alignment) * model.alignment // 8
        return found, found.starts + np.maximum(found.sizes, least)

    def _lose(self, stretch: Stretch, start: int, end: int) -> None:
        if start >= stretch.unfinished_from:
            return
        if self.gaps and stretch.start <= self.gaps[-1].start <= start <= self.gaps[-1].stop:
            start = self.gaps.pop().start
        self.gaps.append(range(start, end))


class Chain:
    """Candidates come in runs, in which each ends where the next starts. Only runs cost a step."""

    def __init__(self, starts: Ints, ends: Ints) -> None:
        self._starts, self._ends = starts, ends
        self._kept: list[int] = []  # the first candidate of a run, the one after its last, ...
        lasts = np.flatnonzero(ends[:-1] != starts[1:])
        self._lasts = lasts = np.append(lasts, len(starts) - 1) if len(starts) else lasts
        nexts = np.searchsorted(starts, ends[lasts])
        lands = starts.take(nexts, mode="clip") == ends[lasts]
        next_runs = np.where(lands, np.searchsorted(lasts, nexts), -1)
        self._steps = ((lasts + 1).tolist(), nexts.tolist(), next_runs.tolist())

    def follow(self, position: int, limit: int) -> int:
        """Keep the objects from `position` on, and give the position at which they stop."""
        first = int(self._starts.searchsorted(position))
        if first == len(self._starts) or self._starts[first] != position:
            return position
        stops, nexts, next_runs = self._steps
        run = int(self._lasts.searchsorted(first))
        while run >= 0:
            self._kept += (first, stops[run])
            first, run = nexts[run], next_runs[run]
        last = self._kept[-1] - 1
        if self._ends[last] <= limit:
            return int(self._ends[last])
        self._kept[-1] = last
        return int(self._starts[last])

    def keep(self, found: Objects) -> Objects:
        if self._kept == [0, len(found.starts)]:
            return found
        lengths = np.diff([0, *self._kept, len(found.starts)])
        return found.select(np.repeat(np.arange(len(lengths)) % 2 == 1, lengths))


def _next_plausible(words: Ints, starts: Ints, position: int, count: int) -> int:
    """Where to take up the chain again after damage."""
    for start in starts[starts.searchsorted(position, "right") :]:
        if words[start] & LOCK_BITS == UNLOCKED:
            return int(start)
    return count
