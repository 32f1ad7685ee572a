"""Reading the heap through a small window, for a job that needs each object once and no roots."""

from collections.abc import Callable
from typing import TypeVar

from sa.gc.registry import collector_of
from sa.heap.memory import HeapImage, HeapStream
from sa.heap.pause import Pauses
from sa.heap.shapes import Shapes
from sa.heap.stretches import held_regions, stretches_of
from sa.heap.view import HeapScope, HeapView, read_until_sound
from sa.hotspot.vm import HotSpot

T = TypeVar("T")


def stream_heap(vm: HotSpot, use: Callable[[HeapView], T]) -> tuple[T, float]:
    """What `use` makes of all objects while the VM stands still, and for how many seconds."""
    pauses = Pauses(vm)

    def attempt(is_last: bool) -> tuple[T, list[str]]:
        with pauses.at_rest():
            view = _view(vm)
            return use(view), view.problems()

    return read_until_sound(vm, attempt), pauses.seconds


def _view(vm: HotSpot) -> HeapView:
    shapes, regions = Shapes(vm), collector_of(vm).regions()
    used = held_regions(vm, regions)
    words = HeapStream(vm.target) if vm.target.is_live else HeapImage(vm.target, used)
    return HeapView.of(HeapScope.ALL, shapes, regions, stretches_of(vm, used), words)
