"""Following references from the roots, a level of objects at a time."""

from array import array
from collections.abc import Iterable

import numpy as np

from sa.gc.collector import Region
from sa.heap.graph import Graph
from sa.heap.memory import Image
from sa.heap.shapes import Ints, sparse_zeros
from sa.heap.stretches import Bitmap
from sa.progress import report_progress

_NARROW = 16  # for fewer objects than this, as along a linked list, plain Python is faster
_BATCH = 1 << 16
_PAGE_FAULT = 64  # bytes of the image that a reference makes resident, on average
_JOB = "Following references"
ROOT = -1


class Trace:
    """`lost` counts the references that lead to no region."""

    def __init__(self, graph: Graph, image: Image, keep_parents: bool = False) -> None:
        self._graph, self._image = graph, image
        self._bits = sparse_zeros(len(image.words) // 8 + 1, np.uint8)
        self._bytes = self._bits.data
        self._keeps_parents = keep_parents
        self._children, self._parents = array("q"), array("q")
        self._visited = 0
        self.lost = 0

    def run(self, roots: Iterable[int], goal: int | None = None) -> None:
        """Mark all that the roots lead to, or stop once the object at place `goal` is marked."""
        addresses = np.array(list(roots), np.uint64).view(np.int64)
        pending = [self._mark(np.full(len(addresses), ROOT), addresses)]
        while pending and not (goal is not None and self.is_marked(goal)):
            level = pending.pop()
            # Only shortest paths need whole levels. Going deep first keeps the rest small.
            if len(level) > _BATCH and not self._keeps_parents:
                pending += [level[_BATCH:], level[:_BATCH]]
            elif len(level) >= _NARROW:
                pending.append(self._wide(level))
            elif len(level):
                pending.append(self._narrow(level.tolist()))
        if self._visited >= _BATCH:
            report_progress(_JOB, 1, 1)

    def is_marked(self, place: int) -> bool:
        return bool(self._bytes[place >> 3] >> (place & 7) & 1)

    def marks(self, region: Region) -> Bitmap:
        return Bitmap(self._bits, region.start - 8 * self._image.place(region.start), 8)

    def path_to(self, place: int) -> list[int]:
        """The places from a root's object to this one."""
        children = np.frombuffer(self._children, np.int64)
        order = np.argsort(children)
        children = children[order]
        path = [place]
        while (parent := self._parents[order[children.searchsorted(path[-1])]]) != ROOT:
            path.append(parent)
        return path[::-1]

    def _wide(self, level: Ints) -> Ints:
        found = [level[:0]]
        for first in range(0, len(level), _BATCH):
            batch = level[first : first + _BATCH]
            for parents, addresses in self._graph.edges(batch):
                found.append(self._mark(parents, addresses))
                self._image.touch(_PAGE_FAULT * len(addresses))
            self._visited += len(batch)
            if self._visited >= _BATCH:  # no object is smaller than a word
                report_progress(_JOB, self._visited, len(self._image.words) // 3 + self._visited)
        following = np.concatenate(found)
        following.sort()
        return following

    def _narrow(self, level: list[int]) -> Ints:
        """Go on for as long as the levels stay narrow."""
        bits, targets_of, place_of = self._bytes, self._graph.targets, self._image.place
        while 0 < len(level) < _NARROW:
            following, put_off = [], []
            for parent in level:
                if (targets := targets_of(parent)) is None:
                    put_off.append(parent)
                    continue
                for place in map(place_of, filter(None, targets)):
                    if place < 0:
                        self.lost += 1
                    elif not bits[place >> 3] & (bit := 1 << (place & 7)):
                        bits[place >> 3] |= bit
                        following.append(place)
                        if self._keeps_parents:
                            self._children.append(place)
                            self._parents.append(parent)
            if put_off:
                rest = self._wide(np.array(put_off, np.int64))
                return np.concatenate([np.array(following, np.int64), rest])
            level = following
        return np.array(level, np.int64)

    def _mark(self, parents: Ints, addresses: Ints) -> Ints:
        """Mark the objects at these addresses, and give the places of those that were not yet."""
        if self._keeps_parents:
            addresses, firsts = np.unique(addresses, return_index=True)
            parents = parents[firsts]
        else:
            addresses = np.sort(addresses[addresses != 0])
            addresses = addresses[np.diff(addresses, prepend=0) != 0]
        places: Ints = self._image.places(addresses)
        self.lost += int(np.count_nonzero(addresses[places < 0]))
        bits = np.uint8(1) << (places & 7).astype(np.uint8)
        is_new = (self._bits.take(places >> 3) & bits == 0) & (places >= 0)
        places = places.compress(is_new)
        np.add.at(self._bits, places >> 3, bits[is_new])
        if self._keeps_parents:
            self._children.frombytes(places.tobytes())
            self._parents.frombytes(parents[is_new].tobytes())
        return places
