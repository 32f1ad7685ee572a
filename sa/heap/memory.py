"""The heap's bytes as arrays of words: a window at a time, or all at once."""

import mmap
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate
from typing import Protocol

import numpy as np

from sa.errors import SaError, Unreadable
from sa.gc.collector import Region
from sa.heap.shapes import Ints
from sa.heap.spool import MAX_IN_MEMORY, Spool, used_size
from sa.target.base import Target

_MAX_RESIDENT = 96 << 20
_BLOCK_BITS = 18  # to read one word of a file may make this many resident, a huge page of them
_MAX_TABLE = 1 << 18  # entries
_BLOCKS_AT_ONCE, _PLACES_AT_ONCE = 48, 1 << 16


# Once it has freed a block this large, glibc keeps the memory of smaller ones. Until then it gives
# it back, and each step of a walk has to fault in its arrays anew. These pages are never touched.
np.empty(16 << 20, np.uint8)


class Words(Protocol):
    def window(self, address: int, size: int) -> Ints:
        """Part of one region. It is good until the next call."""

    def block(self, address: int, size: int) -> Ints:
        """Part of regions that follow one another without a gap. Any thread may keep it."""


class HeapStream:
    """A paused process or a core, read through one small buffer."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._buffer = np.empty(0, np.int64)

    def window(self, address: int, size: int) -> Ints:
        if size > self._buffer.nbytes:
            self._buffer = np.empty(size // 8, np.int64)
        return self._read(address, self._buffer[: size // 8])

    def block(self, address: int, size: int) -> Ints:
        return self._read(address, np.empty(size // 8, np.int64))

    def _read(self, address: int, words: Ints) -> Ints:
        self._target.read_into(address, words.data.cast("B"))
        return words


class _RegionIndex:
    """A count, for any address, of the regions that start at or below it."""

    def __init__(self, starts: list[int]) -> None:
        self._starts, self._table = np.array(starts, np.int64), None
        # Regions are aligned, so a table by the upper bits of an address mostly saves the search.
        self._shift = min((each & -each).bit_length() for each in starts) - 1
        self._first = (starts[0] >> self._shift) - 1
        if (count := (starts[-1] >> self._shift) - self._first + 1) <= _MAX_TABLE:
            entries = (self._first + np.arange(count)) << self._shift
            self._table = self._starts.searchsorted(entries, "right")

    def of(self, addresses: Ints) -> Ints:
        if self._table is None:
            return self._starts.searchsorted(addresses, "right")
        return self._table.take((addresses >> self._shift) - self._first, mode="clip")


class HeapImage:
    """Every region in one array: the core file itself, or a copy that outlasts the pause.

    The regions are those of `held_regions`. An object's place is the index of its first word in
    `words`.
    """

    def __init__(self, target: Target, regions: list[Region], spool: Spool | None = None) -> None:
        self._file: mmap.mmap | None = None
        self.allowance = 0  # bytes of a file that may be resident, beyond the usual
        self._discard: Callable[[int], None] = lambda size: None
        self.regions = regions
        if not self.regions:
            remedy = "Give a full core: a snapshot or a truncated core leaves the heap out."
            raise SaError(f"{target.name} holds no part of the Java heap", remedy)
        self._starts = [region.start for region in self.regions]
        in_core = not target.is_live and self._find_in_core(target)
        self._places = in_core or self._copy(target, spool)
        self._index = _RegionIndex(self._starts)
        # By the index of a region, which is 0 for what lies below them all.
        self._tops = np.array([-1 << 63, *(region.top for region in self.regions)], np.int64)
        self._shifts = np.append(0, np.array(self._places) - (np.array(self._starts) >> 3))
        self._first_places, self._first_addresses = np.array(
            sorted(zip(self._places, self._starts, strict=True)), np.int64
        ).T
        self._is_large = self._file is not None and self.words.nbytes > _MAX_RESIDENT
        self._resident_limit = _resident_files() + _MAX_RESIDENT if self._is_large else 0

    def window(self, address: int, size: int) -> Ints:
        if (place := self.place(address)) < 0:
            raise Unreadable(address, size, "the core does not hold that memory")
        self.trim()
        return self.words[place : place + size // 8]

    def block(self, address: int, size: int) -> Ints:
        if self.place(address + size - 8) != self.place(address) + size // 8 - 1:
            raise Unreadable(address, size, "the core does not hold that memory in one piece")
        return self.window(address, size)

    def place(self, address: int) -> int:
        """The index of an address among the image's words; -1 where no object can be."""
        index = bisect_right(self._starts, address) - 1
        if index < 0 or address >= self.regions[index].top or address & 7:
            return -1
        return self._places[index] + (address - self._starts[index] >> 3)

    def places(self, addresses: Ints) -> Ints:
        """The index of each address among the image's words; -1 where no object can be."""
        index = self._index.of(addresses)
        places: Ints = (addresses >> 3) + self._shifts.take(index)
        places[(addresses >= self._tops.take(index)) | (addresses & 7 != 0)] = -1
        return places

    def addresses(self, places: Ints) -> Ints:
        index = self._first_places.searchsorted(places, "right") - 1
        shifts = self._first_addresses - 8 * self._first_places
        addresses: Ints = 8 * places + shifts.take(index)
        return addresses

    def batches(self, places: Ints) -> Iterator[Ints]:
        """Sorted places, in parts that each make only so much of a file resident."""
        for first in range(0, len(places), _PLACES_AT_ONCE):
            part = places[first : first + _PLACES_AT_ONCE]
            cuts = np.flatnonzero(np.diff(part >> _BLOCK_BITS)) + 1 if self._is_large else part[:0]
            for batch in np.split(part, cuts[_BLOCKS_AT_ONCE - 1 :: _BLOCKS_AT_ONCE]):
                yield batch
                self.trim()

    def trim(self) -> None:
        """Hand the pages of a file back before they add up. They stay in the system's cache."""
        if self._is_large and _resident_files() > self._resident_limit + self.allowance:
            self.release()

    def release(self) -> None:
        """Hand the pages back now, before a step that needs little heap and much memory."""
        if self._file and self._is_large:
            self._file.madvise(mmap.MADV_DONTNEED)
            self._resident_limit = _resident_files() + _MAX_RESIDENT

    def discard_before(self, place: int) -> None:
        """Free the start of a copy. To read there afterwards may end the process."""
        self._discard(8 * place)

    def _find_in_core(self, target: Target) -> list[int] | None:
        """The places of the regions, if each lies in one piece in one mapped file."""
        file = target.view(self._starts[0], 8).obj
        if not isinstance(file, mmap.mmap):
            return None
        origin = _pointer(memoryview(file))
        offsets = []
        for region in self.regions:
            views = {at: target.view(at, 8) for at, _ in target.held(region.start, region.top)}
            shifts = {_pointer(view) - origin - at for at, view in views.items()}
            if len(shifts) > 1 or any(view.obj is not file for view in views.values()):
                return None
            offsets.append(region.start + shifts.pop())
        first = min(offsets)
        if any((offset - first) % 8 for offset in offsets):
            return None
        ends = (at + each.top - each.start for at, each in zip(offsets, self.regions, strict=True))
        self._file = file
        self.words: Ints = np.frombuffer(file, np.int64, (max(ends) - first) // 8, first)
        return [(offset - first) // 8 for offset in offsets]

    def _copy(self, target: Target, spool: Spool | None) -> list[int]:
        spool = spool or Spool(size := used_size(self.regions), is_file=size > MAX_IN_MEMORY)
        self.words, self._file, self._discard = spool.fill(target, self.regions)
        sizes = [(region.top - region.start) // 8 for region in self.regions]
        return [0, *accumulate(sizes[:-1])]


def _resident_files() -> int:
    """How many bytes of files this process has resident."""
    return int(os.pread(_own_statistics(os.getpid()), 128, 0).split()[2]) * mmap.PAGESIZE


@cache
def _own_statistics(pid: int) -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)


def _pointer(view: memoryview) -> int:
    return int(np.frombuffer(view, np.uint8, 1).__array_interface__["data"][0])
