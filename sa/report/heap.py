"""The parts of a report that come from the heap, all from one reading of it."""

from typing import NamedTuple

from sa.heap.census import census_of, take_census
from sa.heap.histogram import Histogram, histogram_of
from sa.heap.leak_results import Leaks
from sa.heap.pause import Pauses
from sa.heap.view import HeapScope
from sa.hotspot.vm import HotSpot
from sa.stacks.results import ObjectRef


class HeapParts(NamedTuple):
    """What one reading of the heap gave."""

    histogram: Histogram
    owned_locks: dict[int, list[ObjectRef]] | None
    leaks: Leaks | None = None


def counted_heap(vm: HotSpot) -> HeapParts:
    pauses = Pauses(vm)
    census = take_census(vm, live=False, with_locks=True)
    histogram = histogram_of(vm, census, HeapScope.of(vm, False), pauses.seconds)
    return HeapParts(histogram, census.owned_locks)


def retained_heap(vm: HotSpot) -> HeapParts:
    """The holders need a copy of the heap, in which the live objects are then counted too."""
    from sa.heap.capture import CapturedHeap, capture_heap
    from sa.heap.leaks import leaks_in, retention_of  # it loads scipy

    def read(heap: CapturedHeap) -> HeapParts:
        census = census_of(heap.view, with_locks=True)
        histogram = histogram_of(vm, census, heap.scope, 0.0)
        return HeapParts(histogram, census.owned_locks, leaks_in(heap, retention_of(heap)))

    parts, seconds = capture_heap(vm, read, HeapScope.LIVE, prefers_disk=True)
    return parts._replace(leaks=parts.leaks and parts.leaks._replace(pause_seconds=seconds))
