"""How many objects of each class there are, and how full the heap is."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sa.gc.collector import Region
from sa.gc.registry import collector_name
from sa.heap.view import HeapView
from sa.heap.walk import walk_heap
from sa.hotspot.vm import HotSpot


class ClassUsage(NamedTuple):
    name: str  # as `Class.getName()` gives it
    instances: int
    bytes: int
    address: int  # of the Klass, which tells apart classes of one name


class Space(NamedTuple):
    """A generation, or all the regions of one kind."""

    name: str
    used: int
    committed: int
    regions: int


@dataclass(frozen=True)
class Histogram:
    classes: list[ClassUsage]  # most bytes first
    counted: str  # "all" objects, the "reachable" ones, or the "live" ones that a collection keeps
    gc: str
    spaces: list[Space]
    max_size: int
    pause_seconds: float
    regions: list[Region] = field(repr=False)

    def __iter__(self) -> Iterator[ClassUsage]:
        return iter(self.classes)

    @property
    def instances(self) -> int:
        return sum(each.instances for each in self.classes)

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.classes)

    @property
    def used(self) -> int:
        return sum(space.used for space in self.spaces)

    @property
    def committed(self) -> int:
        return sum(space.committed for space in self.spaces)


def histogram(vm: HotSpot, live: bool) -> Histogram:
    counted, pause = walk_heap(vm, _count, live)
    return replace(counted, pause_seconds=pause)


def _count(heap: HeapView) -> Histogram:
    shapes = heap.shapes
    counts, words = np.zeros(shapes.room, np.int64), np.zeros(shapes.room, np.int64)
    for found in heap.objects():
        np.add.at(counts, found.kinds, 1)
        np.add.at(words, found.kinds, found.sizes)
    classes = [
        ClassUsage(shapes.name(kind), int(counts[kind]), 8 * int(words[kind]), klass.address)
        for kind, klass in shapes.classes.items()
        if kind in shapes.names and counts[kind]
    ]
    classes.sort(key=lambda each: (-each.bytes, each.name))
    spaces, limit = _spaces(heap.regions, 8 * int(words[0])), heap.vm.flags.number("MaxHeapSize")
    return Histogram(
        classes, heap.scope.value, collector_name(heap.vm), spaces, limit, 0, heap.regions
    )


def _spaces(regions: list[Region], in_free_chunks: int) -> list[Space]:
    spaces: dict[str, Space] = {}
    for each in regions:
        name, used, committed, count = spaces.get(each.kind) or Space(each.kind, 0, 0, 0)
        used += each.top - each.start - in_free_chunks * each.has_free_chunks
        spaces[name] = Space(name, used, committed + each.end - each.start, count + each.parts)
    return sorted(spaces.values(), key=lambda space: (space.name == "free", space.name))
