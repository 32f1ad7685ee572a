"""Finding the objects of a region, a window of words at a time.

Each word that names a class is a candidate. The true objects are those that follow one another
from the region's start, so an array whose content looks like headers is stepped over.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from sa.errors import Damaged
from sa.gc import cms
from sa.heap.memory import Words
from sa.heap.resume import Sequels
from sa.heap.scout import Scout
from sa.heap.shapes import MARGIN, Ints, Objects, Shapes
from sa.heap.stretches import Bitmap, Stretch

_WINDOW = 512 << 10  # bytes; with what is derived from it, it stays in the processor's cache


class Parser:
    """A finder of objects. `gaps` collects the ranges in which none could be made out."""

    def __init__(self, shapes: Shapes, memory: Words) -> None:
        self._shapes = shapes
        self._memory = memory
        self.gaps: list[range] = []
        self.strangers: list[tuple[int, int]] = []  # the kind and size of those stepped over

    def scout(self, stretches: list[Stretch]) -> Scout:
        return Scout(self._shapes, self._memory, stretches)

    def objects(self, stretch: Stretch, scout: Scout | None = None) -> Iterator[Objects]:
        address = stretch.start
        while address < stretch.end:
            end = min(address + _WINDOW, stretch.end)
            try:
                scouted = None
                if scout and (block := scout.block_at(address)):
                    end = min(stretch.end, block.end)  # fewer calls leave the GIL to the scout
                    scouted = block.part(address, end)
                if stretch.marks:
                    found = self._marked(stretch, stretch.marks, address, end, scouted)
                else:
                    found, end = self._chained(stretch, address, end, scouted)
                if found and len(found.starts):
                    yield found
            except Damaged:
                self._lose(stretch, address, end)
            address = end

    def _window(self, stretch: Stretch, address: int, end: int) -> Ints:
        return self._memory.window(address, min(end + MARGIN, stretch.top) - address)

    def _marked(
        self, stretch: Stretch, marks: Bitmap, address: int, end: int, found: Objects | None
    ) -> Objects | None:
        starts = found.starts if found else marks.starts(address, end)
        if not len(starts):
            return None
        if not (found and found.kinds.min()):  # a scout does not look into unknown classes
            words = self._window(stretch, address, end)
            kinds = self._shapes.kinds(words, starts)
            found = Objects(address, starts, kinds, self._shapes.sizes(words, starts, kinds))
        ends, limit = starts + found.sizes, (stretch.top - address) // 8
        if found.kinds.min() and ends[-1] <= limit and (ends[:-1] <= starts[1:]).all():
            return found
        room = np.append(starts[1:], limit) - starts
        is_sound = (found.kinds != 0) & (found.sizes <= room)
        if not is_sound[-1]:  # it may reach to the next marked object, in whatever window that is
            later = range(end, stretch.end, _WINDOW)
            nexts = (at + 8 * marks.starts(at, min(at + _WINDOW, stretch.end)) for at in later)
            last = stretch.top if stretch.end == stretch.start + 8 else stretch.end  # humongous
            room[-1] = (next((int(it[0]) for it in nexts if len(it)), last) - address) // 8
            room[-1] -= starts[-1]
        lost = zip(found.addresses[~is_sound].tolist(), room[~is_sound].tolist(), strict=True)
        for start, size in lost:
            self._lose(stretch, start, start + 8 * size)
        return found.select(is_sound)

    def _chained(
        self, stretch: Stretch, address: int, end: int, scouted: Objects | None
    ) -> tuple[Objects, int]:
        """The objects that start in the window, and the address after the last."""
        words: Ints | None = None  # with a scout, only what is unusual makes them needed
        if scouted:
            found, ends = scouted, scouted.starts + scouted.sizes
        else:
            words, found, ends = self._candidates(stretch, address, end)
        count, limit = (end - address) // 8, (stretch.end - address) // 8
        chain, position = Chain(found.starts, ends), 0
        sequels: Sequels | None = None
        while position < count:
            reached = chain.follow(position, limit)
            if reached != position:
                position = reached
                continue
            if words is None:
                words = self._window(stretch, address, end)
            reached += self._stranger_size(words, position, limit)
            if reached == position:
                sequels = sequels or Sequels(words, found.starts, ends, count, limit)
                array = self._array_before(chain, found, position)
                if array is not None and (inside := sequels.next_proven(array, position)):
                    chain.drop_last()  # its length is wrong, for it holds objects
                    position, reached = array, inside
                elif address + 8 * position < stretch.unfinished_from:
                    reached = sequels.next_likely(position) or count
                elif not (reached := _run_to_the_end(sequels, found, ends, position, count, limit)):
                    position = limit  # it is the last, and under construction
                    break
                self._lose(stretch, address + 8 * position, address + 8 * reached)
            position = reached
        following = address + 8 * position
        if position < limit and (array := self._array_before(chain, found, position)) is not None:
            start = address + 8 * array
            if inside := self._swallowed(stretch, start, following):
                chain.drop_last()
                self._lose(stretch, start, following := inside)
        return chain.keep(found), following

    def _candidates(self, stretch: Stretch, address: int, end: int) -> tuple[Ints, Objects, Ints]:
        """The words of a window, what looks like objects there, and where each of those ends."""
        words, count = self._window(stretch, address, end), (end - address) // 8
        starts, kinds = self._shapes.candidates(words, count)
        found = Objects(address, starts, kinds, self._shapes.sizes(words, starts, kinds))
        if stretch.has_free_chunks:
            return words, *self._with_free_chunks(words, count, found)
        return words, found, starts + found.sizes

    def _array_before(self, chain: "Chain", found: Objects, position: int) -> int | None:
        """The start of the object that ends at a position, if it is an array that is shown."""
        if (last := chain.last_ending_at(position)) is None:
            return None
        is_array = self._shapes.names.get(int(found.kinds[last]), "").startswith("[")
        return int(found.starts[last]) if is_array else None

    def _swallowed(self, stretch: Stretch, start: int, end: int) -> int | None:
        """The first object inside an array, if no object follows that array."""
        with suppress(Damaged):
            words = self._window(stretch, end, end)
            if stretch.has_free_chunks or self._shapes.kinds(words, np.zeros(1, np.int64))[0]:
                return None
            for address in range(start + 8, end, _WINDOW):
                stop = min(address + _WINDOW, stretch.end)
                words, found, ends = self._candidates(stretch, address, stop)
                count, limit = (stop - address) // 8, (stretch.end - address) // 8
                sequels = Sequels(words, found.starts, ends, count, limit)
                if inside := sequels.next_proven(-1, (end - address) // 8):
                    return address + 8 * inside
        return None

    def _stranger_size(self, words: Ints, position: int, limit: int) -> int:
        start = np.array([position])
        kind = self._shapes.kinds(words, start)
        size = int(self._shapes.sizes(words, start, kind)[0])
        if not kind[0] or position + size > limit:
            return 0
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
        if self.gaps and stretch.start <= self.gaps[-1].start <= start <= self.gaps[-1].stop:
            start = self.gaps.pop().start
        self.gaps.append(range(start, end))


class Chain:
    """The true objects among the candidates of a window.

    Candidates come in runs, in which each ends where the next starts. Only runs cost a step.
    """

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

    def last_ending_at(self, position: int) -> int | None:
        """The index of the candidate that was kept last, if it ends there."""
        is_kept = self._kept and self._kept[-1] > self._kept[-2]
        return (
            self._kept[-1] - 1 if is_kept and self._ends[self._kept[-1] - 1] == position else None
        )

    def drop_last(self) -> None:
        self._kept[-1] -= 1

    def keep(self, found: Objects) -> Objects:
        if self._kept == [0, len(found.starts)]:
            return found
        lengths = np.diff([0, *self._kept, len(found.starts)])
        return found.select(np.repeat(np.arange(len(lengths)) % 2 == 1, lengths))


def _run_to_the_end(
    sequels: Sequels, found: Objects, ends: Ints, position: int, count: int, limit: int
) -> int:
    """The start of objects that fill the window after a position, or 0.

    What an unfinished object leaves of older ones stops short of that.
    """
    start = sequels.next_proven(position, count) or 0
    fills = start and Chain(found.starts, ends).follow(start, limit) >= count
    return start if fills else 0
