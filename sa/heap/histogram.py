"""How many objects of each class there are, and how full the heap is."""

from typing import Any, Literal, NamedTuple

from sa.gc.collector import Region
from sa.gc.registry import collector_name
from sa.heap.census import Census, take_census
from sa.heap.pause import Pauses
from sa.heap.tally import ClassUsage
from sa.heap.view import HeapScope
from sa.hotspot.vm import HotSpot
from sa.schema import SHOWN, Key, json_form

Counted = Literal["all", "reachable", "live"]


class Space(NamedTuple):
    """A generation, or all the regions of one kind."""

    name: str
    used: int
    committed: int
    regions: int


@json_form(
    gc=None,
    spaces=None,
    max_size=None,
    regions=None,
    pause_seconds=Key(via=lambda seconds: round(seconds, 4)),
    total=SHOWN,
    heap=SHOWN,
)
class Histogram(NamedTuple):
    """Instances and bytes by class, and how full the heap is."""

    classes: list[ClassUsage]  # most bytes first
    counted: Counted  # with "live", only the objects that a full collection would keep
    gc: str
    spaces: list[Space]
    max_size: int
    pause_seconds: float
    regions: list[Region]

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

    @property
    def total(self) -> dict[str, int]:
        return {"instances": self.instances, "bytes": self.bytes}

    @property
    def heap(self) -> dict[str, Any]:
        sizes = {"used": self.used, "committed": self.committed, "max": self.max_size}
        return {"gc": self.gc, **sizes, "spaces": self.spaces}


def histogram(vm: HotSpot, live: bool) -> Histogram:
    pauses = Pauses(vm)
    census = take_census(vm, live)
    return histogram_of(vm, census, HeapScope.of(vm, live), pauses.seconds)


def histogram_of(vm: HotSpot, census: Census, scope: HeapScope, seconds: float) -> Histogram:
    return Histogram(
        sorted(census.classes, key=lambda each: (-each.bytes, each.name)),
        scope.value,
        collector_name(vm),
        _spaces(census.regions, census.in_free_chunks),
        vm.flags.number("MaxHeapSize"),
        seconds,
        census.regions,
    )


def _spaces(regions: list[Region], in_free_chunks: int) -> list[Space]:
    spaces: dict[str, Space] = {}
    for each in regions:
        name, used, committed, count = spaces.get(each.kind) or Space(each.kind, 0, 0, 0)
        used += each.top - each.start - in_free_chunks * each.has_free_chunks
        spaces[name] = Space(name, used, committed + each.end - each.start, count + each.parts)
    return sorted(spaces.values(), key=lambda space: (space.name == "free", space.name))
