"""A walk over the heap's objects, in the cheaper of the two ways that can give it."""

from collections.abc import Callable
from typing import TypeVar

from sa.heap.stream import stream_heap
from sa.heap.view import HeapScope, HeapView
from sa.hotspot.vm import HotSpot

T = TypeVar("T")


def walk_heap(
    vm: HotSpot, use: Callable[[HeapView], T], live: bool = False, needs_copy: bool = False
) -> tuple[T, float]:
    """What `use` makes of the objects, and for how many seconds the VM was paused.

    In `use`, the view's `vm` has the Java objects as they were in the pause. With `needs_copy`,
    the VM runs meanwhile in any case.
    """
    if (scope := HeapScope.of(vm, live)) == HeapScope.ALL and not needs_copy:
        return stream_heap(vm, use)
    from sa.heap.capture import capture_heap  # with the stack walker, which is slow to load

    return capture_heap(vm, lambda heap: use(heap.view), scope)
