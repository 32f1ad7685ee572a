"""Marking what the roots lead to, a level of objects at a time."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sa.gc.collector import Region
from sa.heap.ahead import drawn_ahead
from sa.heap.chains import follow_chains
from sa.heap.edges import EdgeReader, Wanted
from sa.heap.shapes import Ints, sparse_zeros
from sa.heap.stretches import Bitmap
from sa.progress import report_progress

_NARROW = 16  # for fewer objects than this, plain Python is faster than numpy
_NARROW_STEPS = 32
_THIN = 1024  # for fewer than this, numpy's time goes into its calls
_WORTH_A_THREAD = 1 << 17  # objects in a level
_MAX_LEVEL = 1 << 20  # objects that wait in a list; more wait in a bitmap
_BITMAP_STEP = 1 << 16  # bytes of that bitmap that are taken up at once
# What things cost, in units of one narrow step.
_LEVEL_COST, _LEAP_COST, _FIRST_LEAP_COST = 100, 3000, 30_000
_LEAP_SHARE = 0.25  # of the slow work, that leaps may cost while they achieve nothing
_LONG_JOB = 1 << 16  # objects
_USUAL_WORDS = 4  # of an object
_JOB = "Following references"


class Trace:
    """A marking of the objects that some roots lead to.

    `bits` has one for each word of the image. `lost` counts the references into no region.
    If the job goes on to take `later_cost` bytes for each marked object, the marking spends those
    on keeping the image resident: otherwise each level maps the same pages again.
    """

    def __init__(self, reader: EdgeReader, with_weak: bool, later_cost: int = 0) -> None:
        self._reader, self._image, self._later_cost = reader, reader.image, later_cost
        self._wanted = Wanted(with_weak, lasting_classes=False)
        size = len(self._image.words) // 64 * 8 + 8
        self.bits: NDArray[np.uint8] = sparse_zeros(size, np.uint8)
        self._waiting = sparse_zeros(size, np.uint8)  # marked, and not yet followed
        self._waiting_count = self._cursor = self._visited = 0
        self._bytes = self.bits.data
        self._credit: float = -_FIRST_LEAP_COST
        self._leaps = 0
        self.lost = 0

    def run(self, addresses: Ints, goal: int | None = None) -> None:
        """Mark all that these lead to, or at least every shortest path to the place `goal`."""
        level = self._mark(addresses)
        while len(level) or len(level := self._take_waiting()):
            # Only while it goes level by level is everything nearer than the goal marked.
            if goal is not None and not self._leaps and self.is_marked(goal):
                break
            if len(level) < _THIN and self._credit >= 0:
                level = self._leap(level)
            if len(level) >= _NARROW:
                self._credit += _LEAP_SHARE * _LEVEL_COST * (len(level) < _THIN)
                self._image.allowance = self._later_cost * self._marked(len(level))
                level = self._wide(level, may_defer=goal is None)
            else:
                level = self._narrow(level.tolist())
            if self._visited >= _LONG_JOB and len(level) >= _NARROW:
                self._report(len(level))
        self._image.allowance = 0
        if self._visited >= _LONG_JOB:
            report_progress(_JOB, 1, 1)

    def run_on_guesses(
        self, addresses: Ints, goal: int | None, are_objects: Callable[[Ints], NDArray[np.bool_]]
    ) -> None:
        """`run` for roots that may be dead or half made, whose references may dangle."""
        if self.are_marked(addresses).all():
            return
        sure = self.bits.copy()
        self.run(addresses, goal)
        for first in range(0, len(sure), _BITMAP_STEP):
            part = slice(first, first + _BITMAP_STEP)
            if (new := self.bits[part] ^ sure[part]).any():
                places = 8 * first + np.flatnonzero(np.unpackbits(new, bitorder="little"))
                false = places[~are_objects(self._image.addresses(places))]
                np.subtract.at(self.bits, false >> 3, _bit(false))

    def is_marked(self, place: int) -> bool:
        return bool(self._bytes[place >> 3] >> (place & 7) & 1)

    def are_marked(self, addresses: Ints) -> NDArray[np.bool_]:
        places = self._image.places(addresses)
        found: NDArray[np.bool_] = self.bits.take(places >> 3) & _bit(places) != 0
        return found & (places >= 0)

    def are_inside(self, addresses: Ints) -> list[bool]:
        """Which addresses lie within a marked object, whose content may look like a header."""
        places = np.where(self.are_marked(addresses), -1, self._image.places(addresses))
        return list(map(cache(self._is_inside), places.tolist()))

    def marks(self, region: Region) -> Bitmap:
        return Bitmap(self.bits, region.start - 8 * self._image.place(region.start), 8)

    def _is_inside(self, place: int) -> bool:
        shapes, words, marks = self._reader.shapes, self._image.words, Bitmap(self.bits, 0, 8)
        for end in range(place, 0, -_BITMAP_STEP):
            first = max(end - _BITMAP_STEP, 0)
            if len(last := first + marks.starts(8 * first, 8 * end)[-1:]):
                return bool(last + shapes.sizes(words, last, shapes.kinds(words, last)) > place)
        return False

    def _marked(self, pending: int) -> int:
        return self._visited + pending + self._waiting_count

    def _report(self, pending: int) -> None:
        """Tell how many objects are marked, of a total that is a guess."""
        marked, usual = self._marked(pending), len(self._image.words) // _USUAL_WORDS
        report_progress(_JOB, marked, max(usual, marked + marked // 8 + 1))

    def _wide(self, level: Ints, may_defer: bool) -> Ints:
        found, count = [level[:0]], 0
        targets = self._targets(level)
        for addresses in drawn_ahead(targets, 2) if len(level) >= _WORTH_A_THREAD else targets:
            new = self._mark(addresses)
            # While many wait, all do: a sweep in order reads each page once, for many objects.
            if may_defer and (self._waiting_count or count + len(new) > _MAX_LEVEL):
                np.add.at(self._waiting, new >> 3, _bit(new))
                self._waiting_count += len(new)
            else:
                found.append(new)
                count += len(new)
            if len(level) >= _LONG_JOB:
                self._report(len(level) + count)
        self._visited += len(level)
        following = np.concatenate(found)
        following.sort()
        return following

    def _targets(self, level: Ints) -> Iterator[Ints]:
        for batch in self._image.batches(level):
            for edges in self._reader.edges(batch, self._wanted):
                yield edges.addresses
                self._image.trim()

    def _take_waiting(self) -> Ints:
        """The next in order of place, round and round; all of them once they fit a list."""
        wanted = self._waiting_count if self._waiting_count <= _MAX_LEVEL else _MAX_LEVEL // 4
        left, taken = self._waiting_count - wanted, [np.zeros(0, np.int64)]
        while self._waiting_count > left:
            first = self._cursor if self._cursor < len(self._waiting) else 0
            self._cursor = first + _BITMAP_STEP
            part = self._waiting[first : self._cursor]
            if len(used := np.flatnonzero(part != 0)):
                bits = np.unpackbits(part.take(used), bitorder="little")
                found = np.flatnonzero(bits.view(np.bool_))
                part[:] = 0
                self._waiting_count -= len(found)
                taken.append((used + first).take(found >> 3) << 3 | found & 7)
        return np.sort(np.concatenate(taken), kind="stable")  # which is quick on two sorted runs

    def _narrow(self, level: list[int]) -> Ints:
        """Go on for some levels, if they stay narrow."""
        bits, targets_of, place_of = self._bytes, self._reader.targets, self._image.place
        wanted, steps = self._wanted, 0
        put_off: list[int] = []
        while 0 < len(level) < _NARROW and steps < _NARROW_STEPS and not put_off:
            following = []
            for parent in level:
                if (targets := targets_of(parent, wanted)) is None:
                    put_off.append(parent)
                    continue
                for place in map(place_of, filter(None, targets)):
                    if place < 0:
                        self.lost += 1
                    elif not bits[place >> 3] & (bit := 1 << (place & 7)):
                        bits[place >> 3] |= bit
                        following.append(place)
            steps += len(level)
            level = following
        self._credit += _LEAP_SHARE * (steps + _LEVEL_COST * bool(put_off))
        self._visited += steps
        self._image.trim()
        if put_off:
            level += self._wide(np.array(sorted(put_off), np.int64), may_defer=False).tolist()
        return np.array(sorted(level), np.int64)

    def _leap(self, level: Ints) -> Ints:
        """Follow at once all that lies near one of a few objects, as along a linked list."""
        self._leaps += 1
        chains = follow_chains(self._reader, self._wanted, level, level[self._leaps % len(level)])
        new = chains.reached.compress(
            self.bits.take(chains.reached >> 3) & _bit(chains.reached) == 0
        )
        np.add.at(self.bits, new >> 3, _bit(new))
        saved = len(new) * min(1, _LEVEL_COST / len(level))
        self._credit = min(self._credit + saved - _LEAP_COST, _FIRST_LEAP_COST)
        self._visited += len(new)
        self._report(len(level))
        return np.sort(np.concatenate([chains.untouched, self._mark(chains.exits)]))

    def _mark(self, addresses: Ints) -> Ints:
        """Mark the objects at these addresses, and give the places of those that were not yet."""
        addresses = np.sort(addresses)
        is_first = addresses != 0
        is_first[1:] &= addresses[1:] != addresses[:-1]
        places: Ints = self._image.places(addresses.compress(is_first))
        self.lost += int(np.count_nonzero(places < 0))
        bits = _bit(places)
        is_new = (self.bits.take(places >> 3) & bits == 0) & (places >= 0)
        places = places.compress(is_new)
        np.add.at(self.bits, places >> 3, bits.compress(is_new))
        return places


def _bit(places: Ints) -> NDArray[np.uint8]:
    return np.uint8(1) << (places & 7).astype(np.uint8)
