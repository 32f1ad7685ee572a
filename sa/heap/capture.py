"""A copy of the heap with its roots, for a job that follows references once the VM runs again."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sa.errors import Damaged
from sa.gc.registry import collector_of
from sa.graph.objects import ObjectGraph
from sa.graph.roots import RootKind, Roots
from sa.heap.chunks import Chunks
from sa.heap.class_ties import ClassTies
from sa.heap.edges import EdgeReader, Wanted
from sa.heap.frozen import FrozenVm
from sa.heap.graphing import BYTES_PER_OBJECT, graph_of
from sa.heap.memory import HeapImage
from sa.heap.pause import Pauses
from sa.heap.pointers import pointers_in
from sa.heap.room import Output, Room
from sa.heap.root_copy import RootCopy, RootSurvey, Stacks
from sa.heap.shapes import Ints, Shapes
from sa.heap.spool import Spool
from sa.heap.stretches import Stretch, allocation_buffers, held_regions, stretches_of
from sa.heap.thread_roots import CodeTies, RootThread, ThreadRoots
from sa.heap.trace import Trace
from sa.heap.view import HeapScope, HeapView, read_until_sound
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject
from sa.stacks.results import JavaFrame
from sa.stacks.sites import module_of

T = TypeVar("T")
# They are mostly a second way to what is held anyway, and would then hide the real holder.
_LAST_RESORTS = (RootKind.CODE, RootKind.HANDLE)


class HeapCopy:
    """All that is read while the VM stands still."""

    def __init__(
        self,
        vm: HotSpot,
        scope: HeapScope,
        room: Room,
        spool: Spool | None,
        survey: RootSurvey,
        stacks: Stacks,
    ) -> None:
        collector = collector_of(vm)
        self.shapes = Shapes(vm)
        self.regions = collector.regions()
        used = held_regions(vm, self.regions)
        self.image = HeapImage(vm.target, used, room.refit(spool, used))
        buffers = allocation_buffers(vm)
        self.stretches = stretches_of(vm, used, buffers) if scope == HeapScope.ALL else []
        self.pointers = pointers_in(vm, self.image, buffers)
        self.roots = RootCopy(self.shapes, self.pointers, survey, stacks)
        self.frozen = FrozenVm(vm, self.image, self.pointers) if vm.target.is_live else vm
        self.are_in_place = collector.watch() if vm.target.is_live else lambda: True


class CapturedHeap:
    """The heap and its roots at one moment. `JavaObject(heap.vm, address)` is as it was then."""

    def __init__(self, scope: HeapScope, room: Room, survey: RootSurvey, copy: HeapCopy) -> None:
        self.scope, self.room, self._copy = scope, room, copy
        self.vm, self.shapes = copy.frozen, copy.shapes
        self.image, self.pointers = copy.image, copy.pointers
        self.classes = ClassTies(self.vm, self.shapes, self.pointers, copy.roots)
        code = None
        if sites := survey.sites:
            code = CodeTies(sites, self.shapes, self.classes, copy.roots, copy.are_in_place)
        self._code = code
        self._threads = ThreadRoots(self.vm, self.shapes, self.pointers, copy.roots, code)
        self.threads: list[RootThread] = self._threads.threads  # without parked virtual ones
        self.roots = self._all_roots()
        self.chunks = Chunks(self.shapes, self.image, self.pointers, code)
        self.reader = EdgeReader(self.shapes, self.image, self.pointers, self.classes, self.chunks)
        self._lost = 0
        self._later_cost = 0  # bytes for each marked object

    @cached_property
    def view(self) -> HeapView:
        """The objects in its scope."""
        is_all = self.scope == HeapScope.ALL
        return self._view(self._copy.stretches) if is_all else self._view_of_marked()

    def _view_of_marked(self) -> HeapView:
        marks, regions = self._marking[0].marks, self.image.regions
        return self._view([Stretch(it.start, it.top, it.top, marks(it)) for it in regions])

    def _view(self, stretches: list[Stretch]) -> HeapView:
        view = HeapView.of(self.scope, self.shapes, self._copy.regions, stretches, self.image)
        return view._replace(vm=self.vm)

    def graph(self, to_lasting_classes: bool = True) -> ObjectGraph:
        """The graph of the live objects in that scope, or else of all that are reachable.

        The edges from objects to classes that are roots anyway may be left out.
        """
        self._later_cost = BYTES_PER_OBJECT
        return self._graph_of(*self._marking, to_lasting_classes)

    def graph_towards(self, address: int, with_weak: bool) -> ObjectGraph | None:
        """Enough of the graph to hold the shortest paths to an object; None if there is no path."""
        goal, lost = self.image.place(address), self._lost
        trace, roots = self._trace(with_weak, goal)
        if not trace.is_marked(goal):
            return None
        self._lost = lost  # damage elsewhere did not hide the way
        graph = self._graph_of(trace, roots)
        return graph if with_weak else graph.strong()

    def are_in_scope(self, addresses: Ints) -> NDArray[np.bool_]:
        """Whether the objects at these addresses are in its scope."""
        if self.scope == HeapScope.ALL:
            return self.image.places(addresses) >= 0
        return self._marking[0].are_marked(addresses)

    @property
    def roots_in_scope(self) -> Roots:
        """The roots, without the constants and the VM's handles that hold nothing on their own."""
        if self.scope != HeapScope.ALL:
            return self._marking[1]
        return self.roots.select(~self.roots.are(*_LAST_RESORTS))

    def problems(self) -> list[str]:
        """What could not be read so far."""
        problems = self._threads.problems + (self.view.problems() if "view" in vars(self) else [])
        if lost := self._lost:
            what = "1 reference leads" if lost == 1 else f"{lost:,} references lead"
            problems.append(
                f"{what} to no sound object, so what only such objects hold is missing: that may"
                f" be all that was not reached, which is {self._unreached()}"
            )
        return problems

    def _unreached(self) -> str:
        """The size of what was not reached. Garbage cannot be told from what damage hides."""
        view = self._view_of_marked()
        reached = sum(8 * int(found.sizes.sum()) for found in view.objects())
        return view.share(view.used - reached)

    def check_stacks(self) -> None:
        """Raises `Damaged` unless each stack was decoded whole, and from its own code."""
        if not self._threads.is_code_intact(self.shapes.vm):
            raise Damaged("compiled code was freed before its frames were decoded")
        if problems := self._threads.problems:
            raise Damaged(problems[0])

    def frame_text(self, frame: JavaFrame) -> str:
        """A frame of one of its threads, as in a stack trace."""
        with suppress(Damaged):
            if self._code and (mirror := int(self.classes.mirrors[self._code.kind_of(frame)])):
                frame = frame._replace(module=module_of(JavaObject(self.vm, mirror)))
        return str(frame)

    def _all_roots(self) -> Roots:
        pointers, copy = self.pointers, self._copy.roots
        tables = [self.classes.roots, self._threads.roots]
        tables += (Roots.of(kind, pointers.outside(words)) for kind, words in copy.globals)
        for kind, words in copy.variables:
            addresses = pointers.outside(words)
            tables.append(Roots.of(kind, addresses[pointers.are_objects(self.shapes, addresses)]))
        roots = Roots.joined(tables)
        return roots.select(roots.objects != 0)

    def _graph_of(self, trace: Trace, roots: Roots, to_lasting_classes: bool = True) -> ObjectGraph:
        wanted = Wanted(weak_referents=True, lasting_classes=to_lasting_classes)
        return graph_of(self.reader, self.classes, trace.bits, roots, self.room, wanted)

    @cached_property
    def _marking(self) -> tuple[Trace, Roots]:
        return self._trace(with_weak=self.scope != HeapScope.LIVE)

    def _trace(self, with_weak: bool, goal: int | None = None) -> tuple[Trace, Roots]:
        """Mark what the roots lead to, and give those of them that count."""
        trace = Trace(self.reader, with_weak, self._later_cost)
        roots = self.roots if with_weak else self.roots.select(~self.roots.are(RootKind.WEAK))
        counts = ~roots.are(*_LAST_RESORTS)
        # A wrong guess leads to dead objects, whose references may dangle without any damage.
        # A search for the shortest path must start from all roots at once.
        trace.run(roots.objects[counts & (~roots.are_guesses | (goal is not None))], goal)
        self._lost = max(self._lost, trace.lost + len(self.reader.damaged))
        if goal is None or not trace.is_marked(goal):
            is_false = np.zeros_like(counts)
            is_false[roots.are_guesses] = trace.are_inside(roots.objects[roots.are_guesses])
            roots, counts = roots.select(~is_false), counts[~is_false]
            trace.run_on_guesses(roots.objects[counts], goal, self._are_objects)
            counts |= ~trace.are_marked(roots.objects)
            trace.run(roots.objects[counts], goal)
        return trace, roots.select(counts)

    def _are_objects(self, addresses: Ints) -> NDArray[np.bool_]:
        return self.pointers.are_objects(self.shapes, addresses)


def capture_heap(
    vm: HotSpot,
    use: Callable[[CapturedHeap], T],
    scope: HeapScope,
    in_pause: Callable[[Shapes], None] = lambda shapes: None,
    output: Output | None = None,
    prefers_disk: bool = False,
    beforehand: Callable[[], None] = lambda: None,
) -> tuple[T, float]:
    """What `use` makes of a copy of the heap, and for how many seconds the VM was paused.

    `in_pause` may note what else must be of the same moment. Both run again if the copy turns out
    to be of a bad one. `output` is what `use` will write, for which there must be room too.
    `beforehand` runs ahead of the pause, while room is made for the copy.
    """
    vm.target.expect_pause()
    pauses, room = (
        Pauses(vm),
        Room(vm.target.pid if vm.target.is_live else None, output, prefers_disk),
    )

    def attempt(is_last: bool) -> tuple[T, list[str]]:
        spool = room.prepare(vm)
        beforehand()
        survey, heap = RootSurvey.of(vm), None
        if spool:
            spool.await_warmth()
        suitable: list[Stacks] = []

        def suits() -> bool:
            if (stacks := Stacks.of(vm, survey.sites)).are_whole:
                suitable.append(stacks)
            return bool(suitable)

        with pauses.at_rest(suits):
            stacks = suitable[0] if suitable else Stacks.of(vm, survey.sites)
            if not (stacks.are_whole or is_last):
                raise Damaged("a stack cannot be walked at this moment")
            copy = HeapCopy(vm, scope, room, spool, survey, stacks)
            in_pause(copy.shapes)
            if is_last:  # then no code can be freed before its frames are decoded
                heap = CapturedHeap(scope, room, survey, copy)
        if not heap:
            heap = CapturedHeap(scope, room, survey, copy)
            heap.check_stacks()
        return use(heap), heap.problems()

    return read_until_sound(vm, attempt), pauses.seconds
