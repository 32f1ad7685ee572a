"""Counting the objects of each class, if possible while the VM runs.

Between collections an object keeps its address, class and size. So a short pause notes where the
objects end, and they are read afterwards: first the young ones, which last until the next
collection, then the old ones, which outlast the young collections too. The counts are those of the
moment of the pause. If a collection comes too soon again and again, the VM is held for the reading.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from sa.errors import Damaged
from sa.gc.collector import Region
from sa.gc.moving import await_rest, undisturbed
from sa.gc.registry import collector_of
from sa.heap.memory import HeapStream
from sa.heap.pause import Pauses
from sa.heap.shapes import Shapes
from sa.heap.stretches import Buffer, allocation_buffers, stretches_of
from sa.heap.tally import ClassUsage, Tally
from sa.heap.view import HeapScope, HeapView
from sa.heap.walk import walk_heap
from sa.hotspot.vm import HotSpot
from sa.target.steady import until_steady

if TYPE_CHECKING:
    from sa.stacks.results import ObjectRef

_YOUNG_ATTEMPTS = 4  # one that fails leaves eden nearly empty for the next
_OLD_ATTEMPTS = 2


class Census(NamedTuple):
    """The heap at one moment."""

    classes: list[ClassUsage]
    regions: list[Region]
    in_free_chunks: int  # bytes
    owned_locks: "dict[int, list[ObjectRef]] | None"  # on request, by the id of the owner

    @classmethod
    def of(cls, tally: Tally, regions: list[Region]) -> "Census":
        locks = dict(tally.locks.by_owner) if tally.locks else None
        return cls(tally.classes(), regions, tally.in_free_chunks, locks)


def census_of(view: HeapView, with_locks: bool) -> Census:
    (tally := Tally(view.shapes, with_locks)).add(view)
    return Census.of(tally, view.regions)


def take_census(vm: HotSpot, live: bool, with_locks: bool = False) -> Census:
    def held() -> Census:
        return walk_heap(vm, partial(census_of, with_locks=with_locks), live)[0]

    def running() -> Census:
        return _RunningCount(vm, with_locks).take()

    if live or not vm.target.is_running or collector_of(vm).old_epoch() is None:
        return held()
    return until_steady(vm.target, running, attempts=_OLD_ATTEMPTS, otherwise=held)


class _Young(NamedTuple):
    """The young objects of one moment, and what is needed to add the old ones."""

    tally: Tally
    regions: list[Region]
    is_old_untouched: Callable[[], bool]


class _RunningCount:
    """One attempt to count while the VM runs. It raises `Damaged` if a collection spoils it."""

    def __init__(self, vm: HotSpot, with_locks: bool) -> None:
        self._with_locks = with_locks
        self._vm, self._collector = vm, collector_of(vm)
        self._old_epoch = self._collector.old_epoch()
        self._shapes = Shapes(vm)

    def take(self) -> Census:
        vm = self._vm
        running, held = partial(self._young, is_held=False), partial(self._young, is_held=True)
        tally, regions, is_untouched = until_steady(
            vm.target, running, attempts=_YOUNG_ATTEMPTS, otherwise=held
        )

        def is_in_place() -> bool:
            is_at_rest = await_rest(vm)
            return is_at_rest and self._collector.old_epoch() == self._old_epoch and is_untouched()

        _require(is_in_place)
        self._add(tally, [each for each in regions if each.kind == "old"], [], is_in_place)
        self._shapes.name_latecomers()
        census = Census.of(tally, regions)
        _require(partial(undisturbed, vm, is_in_place, may_pause=False))
        return census

    def _young(self, is_held: bool) -> _Young:
        collector, tally = self._collector, Tally(self._shapes, self._with_locks)
        with Pauses(self._vm).at_rest():
            regions, buffers = collector.regions(), allocation_buffers(self._vm)
            is_in_place, is_old_untouched = collector.watch(), collector.watch_old(regions)
            young = [each for each in regions if each.kind != "old"]
            if is_held:
                self._add(tally, young, buffers, is_in_place)
        if not is_held:
            self._add(tally, young, buffers, is_in_place)
            _require(is_in_place)
        return _Young(tally, regions, is_old_untouched)

    def _add(
        self,
        tally: Tally,
        regions: list[Region],
        buffers: list[Buffer],
        is_in_place: Callable[[], bool],
    ) -> None:
        used = [each for each in regions if each.top > each.start]
        stretches = stretches_of(self._vm, used, buffers)
        view = HeapView.of(
            HeapScope.ALL, self._shapes, used, stretches, HeapStream(self._vm.target)
        )
        tally.add(view, partial(_require, is_in_place))
        if problems := view.problems():
            raise Damaged(problems[0])


def _require(is_in_place: Callable[[], bool]) -> None:
    if not is_in_place():
        raise Damaged("a collection moved the objects that were being counted")
