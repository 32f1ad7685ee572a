"""One consistent look at the heap, on which every query about many objects is built."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from sa.errors import Damaged, collect_notices, incomplete_each
from sa.heap.memory import Image, Stream
from sa.heap.parse import Parser
from sa.heap.pause import Pauses
from sa.heap.pointers import pointers_in
from sa.heap.regions import heap_regions, reserved_range
from sa.heap.shapes import Objects, Shapes
from sa.heap.stretches import Stretch, stretches_of
from sa.hotspot.launch import collector_name
from sa.hotspot.layouts.handles import Storage, find_storages
from sa.hotspot.vm import HotSpot
from sa.progress import report_progress

if TYPE_CHECKING:
    from sa.heap.graph import Graph
    from sa.heap.trace import Trace

T = TypeVar("T")
_ATTEMPTS = 4
_MAX_WARNINGS = 10
_LONG_JOB = 256 << 20  # bytes of heap
# These leave dead objects and stale copies about, and can only be walked from the roots.
_TRACED = ("ZGC", "Shenandoah")


class Scope(StrEnum):
    """Which objects a walk gives."""

    ALL = "all"  # that are not yet collected
    REACHABLE = "reachable"  # weakly too
    LIVE = "live"  # that a full collection would keep

    @classmethod
    def of(cls, live: bool) -> "Scope":
        return cls.LIVE if live else cls.ALL


class Heap:
    """The heap at one moment. It must be made while the VM stands still.

    With `storages` it also takes the roots and an image, and then it outlasts the pause.
    """

    def __init__(
        self, vm: HotSpot, scope: Scope, storages: list[Storage] | None, with_parked: bool
    ) -> None:
        self.vm = vm
        self.scope = scope
        self.is_traced = scope != Scope.ALL
        self.shapes = Shapes(vm)
        self.regions = heap_regions(vm)
        self._lost = 0
        self.is_streamed = vm.target.is_live and storages is None
        if self.is_streamed:
            self._used = [region for region in self.regions if region.top > region.start]
            self._parser = Parser(self.shapes, Stream(vm.target))
        else:
            self.image = Image(vm.target, self.regions)
            self._used = self.image.regions
            self._parser = Parser(self.shapes, self.image)
        self._stretches = [] if self.is_traced else stretches_of(vm, self._used)
        if storages is not None:
            from sa.heap.roots import Roots

            self.pointers = pointers_in(vm, self.image)
            self.roots = Roots(self.shapes, self.image, storages, with_parked)

    def objects(
        self, job: str = "Reading the heap", always_report: bool = False
    ) -> Iterator[Objects]:
        """In order of address. Fillers and other kinds without a name are among them."""
        stretches = self._marked_stretches() if self.is_traced else self._stretches
        total, done = sum(each.end - each.start for each in stretches), 0
        reports = always_report or total > _LONG_JOB
        for stretch in stretches:
            for found in self._parser.objects(stretch):
                yield found
                if reports:
                    report_progress(job, done + found.origin - stretch.start, total)
            done += stretch.end - stretch.start
        if reports:
            report_progress(job, total, total)

    def graph(self, with_weak: bool) -> "Graph":
        from sa.heap.graph import Graph

        return Graph(self.shapes, self.image, self.pointers, self.roots, with_weak)

    def trace(self, with_weak: bool, goal: int | None = None) -> "Trace":
        """Mark what the roots lead to. With a `goal`, stop there and remember the way."""
        from sa.heap.trace import Trace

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
        problems = [
            f"{len(gap):,} bytes at {gap.start:#x} are missing: they do not hold sound objects"
            for gap in self._parser.gaps
        ]
        if lost := self._lost:
            problems.append(f"{lost:,} references lead to no sound object, so objects are missing")
        return problems

    def holds(self, address: int) -> bool:
        """Whether the object at an address is one of `objects`."""
        place = self.image.place(address)
        return place >= 0 and (not self.is_traced or self._marking.is_marked(place))

    @cached_property
    def _marking(self) -> "Trace":
        return self.trace(with_weak=self.scope == Scope.REACHABLE)

    def _marked_stretches(self) -> list[Stretch]:
        trace = self._marking
        return [Stretch(each.start, each.top, each.top, trace.marks(each)) for each in self._used]


def read_heap(
    vm: HotSpot,
    use: Callable[[Heap], T],
    scope: Scope = Scope.ALL,
    with_roots: bool = False,
    in_pause: Callable[[Heap], None] = lambda heap: None,
    holds_pause: bool = False,
) -> tuple[T, float]:
    """What `use` makes of the heap, and for how many seconds the VM was paused.

    A live VM that was caught at a bad moment is let go and read again. `use` runs once the VM
    runs again, unless the heap is streamed or `holds_pause` says that `use` reads the VM itself.
    """
    if scope == Scope.ALL and collector_name(vm) in _TRACED:
        scope = Scope.REACHABLE
    needs_roots = with_roots or scope != Scope.ALL
    pauses = Pauses(vm)
    attempts_left = _ATTEMPTS if vm.target.is_running else 1
    while True:
        attempts_left -= 1
        storages = _prepare_roots(vm) if needs_roots else None
        try:
            with collect_notices() as notices, ExitStack() as pause:
                pause.enter_context(pauses.at_rest())
                heap = Heap(vm, scope, storages, with_parked=with_roots)
                if attempts_left and needs_roots and heap.roots.has_broken_stack:
                    continue
                in_pause(heap)
                if not (heap.is_streamed or holds_pause):
                    pause.close()
                result = use(heap)
        except Damaged:
            if not attempts_left:
                raise
            continue
        if not (problems := heap.problems()) or not attempts_left:
            break
        del heap, result  # before the next copy is made
    for notice in notices:
        warnings.warn(notice, stacklevel=2)
    incomplete_each(problems, "parts of the heap are missing", _MAX_WARNINGS)
    return result, pauses.seconds


def _prepare_roots(vm: HotSpot) -> list[Storage]:
    """Do ahead of the pause what need not be in it. Decoded code is remembered."""
    from sa.heap.roots import stacks_with_references

    if vm.target.is_live:
        with collect_notices(), suppress(Damaged):
            stacks_with_references(vm, with_parked=False)
    return find_storages(vm, reserved_range(vm))
