"""A copy of the heap with its roots, for a job that follows references once the VM runs again."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TypeVar

from sa.errors import Damaged, collect_notices
from sa.gc.registry import collector_of
from sa.heap.graph import Graph
from sa.heap.memory import Image
from sa.heap.pause import Pauses
from sa.heap.pointers import pointers_in
from sa.heap.roots import Roots, stacks_with_references
from sa.heap.shapes import Shapes
from sa.heap.stretches import Stretch, stretches_of
from sa.heap.trace import Trace
from sa.heap.view import HeapView, Scope, read_until_sound
from sa.hotspot.layouts.handles import Storage, find_storages
from sa.hotspot.vm import HotSpot

T = TypeVar("T")


class CapturedHeap:
    """The heap and its roots at one moment. It is made in a pause, and outlasts it."""

    def __init__(
        self, vm: HotSpot, scope: Scope, storages: list[Storage], with_parked: bool
    ) -> None:
        self.vm = vm
        self.scope = scope
        self.shapes = Shapes(vm)
        self.regions = collector_of(vm).regions()
        self.image = Image(vm.target, self.regions)
        self._stretches = stretches_of(vm, self.image.regions) if scope == Scope.ALL else None
        self.pointers = pointers_in(vm, self.image)
        self.roots = Roots(self.shapes, self.image, storages, with_parked)
        self._lost = 0

    @cached_property
    def view(self) -> HeapView:
        """The objects in its scope."""
        if (stretches := self._stretches) is None:
            marks, regions = self._marking.marks, self.image.regions
            stretches = [Stretch(each.start, each.top, each.top, marks(each)) for each in regions]
        return HeapView.of(self.scope, self.shapes, self.regions, stretches, self.image)

    def graph(self, with_weak: bool) -> Graph:
        return Graph(self.shapes, self.image, self.pointers, self.roots, with_weak)

    def trace(self, with_weak: bool, goal: int | None = None) -> Trace:
        """Mark what the roots lead to. With a `goal`, stop there and remember the way."""
        graph, roots = self.graph(with_weak), self.roots.select(with_weak)
        trace = Trace(graph, self.image, keep_parents=goal is not None)
        if goal is not None:
            trace.run((root.address for root in roots), goal)
            if not trace.is_marked(goal):  # damage may hide the way
                self._lost = len(graph.damaged) + trace.lost
            return trace
        # A wrong guess leads to dead objects, whose references may dangle without any damage.
        guesses = [root.address for root in roots if self.roots.is_guess(root)]
        trace.run(root.address for root in roots if not self.roots.is_guess(root))
        self._lost += len(graph.damaged) + trace.lost
        trace.run(guesses)
        return trace

    def problems(self) -> list[str]:
        """What could not be read so far."""
        problems = self.view.problems() if "view" in vars(self) else []
        if lost := self._lost:
            problems.append(f"{lost:,} references lead to no sound object, so objects are missing")
        return problems

    def holds(self, address: int) -> bool:
        """Whether the object at an address is in its scope."""
        place = self.image.place(address)
        return place >= 0 and (self.scope == Scope.ALL or self._marking.is_marked(place))

    @cached_property
    def _marking(self) -> Trace:
        return self.trace(with_weak=self.scope == Scope.REACHABLE)


def capture_heap(
    vm: HotSpot,
    use: Callable[[CapturedHeap], T],
    scope: Scope,
    with_parked: bool = True,
    in_pause: Callable[[CapturedHeap], None] = lambda heap: None,
    holds_pause: bool = False,
) -> tuple[T, float]:
    """What `use` makes of a copy of the heap, and for how many seconds the VM was paused."""
    pauses = Pauses(vm)

    def attempt(is_last: bool) -> tuple[T, list[str]]:
        storages = _prepare_roots(vm)
        with ExitStack() as pause:
            pause.enter_context(pauses.at_rest())
            heap = CapturedHeap(vm, scope, storages, with_parked)
            if heap.roots.has_broken_stack and not is_last:
                raise Damaged("a stack cannot be walked at this moment")
            in_pause(heap)
            if not holds_pause:
                pause.close()
            return use(heap), heap.problems()

    return read_until_sound(vm, attempt), pauses.seconds


def _prepare_roots(vm: HotSpot) -> list[Storage]:
    """Do ahead of the pause what need not be in it. Decoded code is remembered."""
    if vm.target.is_live:
        with collect_notices(), suppress(Damaged):
            stacks_with_references(vm, with_parked=False)
    return find_storages(vm, collector_of(vm).reserved)
