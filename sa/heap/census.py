"""Counting the objects of each class, if possible while the VM runs.

Between collections an object keeps its address, class and size. So a short pause notes where the
objects end, and they are read afterwards: first the young ones, which last until the next
collection, then the old ones, which outlast the young collections too. The counts are those of the
moment of the pause. If a collection comes too soon again and again, the VM is held for the reading.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.gc.collector import Region
from sa.gc.moving import await_rest, undisturbed
from sa.gc.registry import collector_of
from sa.heap.memory import Stream
from sa.heap.pause import Pauses
from sa.heap.shapes import Ints, Shapes
from sa.heap.stretches import Buffer, allocation_buffers, stretches_of
from sa.heap.view import HeapView, Scope
from sa.heap.walk import walk_heap
from sa.hotspot.vm import HotSpot
from sa.schema import json_form
from sa.target.steady import until_steady

_YOUNG_ATTEMPTS = 4  # one that fails leaves eden nearly empty for the next
_OLD_ATTEMPTS = 2
_MOVED = "a collection moved the objects that were being counted"


@json_form(address=None)
class ClassUsage(NamedTuple):
    """The objects of one class."""

    name: str  # as `Class.getName()` gives it
    instances: int
    bytes: int
    address: int  # of the Klass, which tells apart classes of one name


class Census(NamedTuple):
    """The heap at one moment."""

    classes: list[ClassUsage]
    regions: list[Region]
    in_free_chunks: int  # bytes


class _Tally:
    """Instances and words by kind."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self._counts: Ints = np.zeros(shapes.room, np.int64)
        self._words: Ints = np.zeros(shapes.room, np.int64)

    def add(self, view: HeapView, is_in_place: Callable[[], bool] = lambda: True) -> "_Tally":
        for found in view.objects():
            np.add.at(self._counts, found.kinds, 1)
            np.add.at(self._words, found.kinds, found.sizes)
            if not is_in_place():
                raise Damaged(_MOVED)
        for kind, size in view.parser.strangers:
            self._counts[kind] += 1
            self._words[kind] += size
        return self

    def census(self, regions: list[Region]) -> Census:
        shapes, counts, words = self._shapes, self._counts, self._words
        classes = [
            ClassUsage(shapes.name(kind), int(counts[kind]), 8 * int(words[kind]), klass.address)
            for kind, klass in shapes.classes.items()
            if kind in shapes.names and counts[kind]
        ]
        return Census(classes, regions, 8 * int(words[0]))


def take_census(vm: HotSpot, live: bool) -> Census:
    def count(view: HeapView) -> Census:
        return _Tally(view.shapes).add(view).census(view.regions)

    def held() -> Census:
        return walk_heap(vm, count, live)[0]

    if live or not vm.target.is_running or collector_of(vm).old_epoch() is None:
        return held()
    running = partial(_while_running, vm)
    return until_steady(vm.target, running, attempts=_OLD_ATTEMPTS, otherwise=held)


def _while_running(vm: HotSpot) -> Census:
    collector = collector_of(vm)
    epoch, shapes = collector.old_epoch(), Shapes(vm)

    def count(
        tally: _Tally, regions: list[Region], buffers: list[Buffer], check: Callable[[], bool]
    ) -> _Tally:
        used = [each for each in regions if each.top > each.start]
        stretches = stretches_of(vm, used, buffers)
        view = HeapView.of(Scope.ALL, shapes, used, stretches, Stream(vm.target))
        tally.add(view, check)
        if problems := view.problems():
            raise Damaged(problems[0])
        return tally

    def count_young(is_held: bool) -> tuple[_Tally, list[Region], Callable[[], bool]]:
        with Pauses(vm).at_rest():
            regions, buffers, watch = collector.regions(), allocation_buffers(vm), collector.watch()
            watch_old = collector.watch_old(regions)
            young = [each for each in regions if each.kind != "old"]
            if is_held:
                return count(_Tally(shapes), young, buffers, watch), regions, watch_old
        tally = count(_Tally(shapes), young, buffers, watch)
        if not watch():
            raise Damaged(_MOVED)
        return tally, regions, watch_old

    tally, regions, watch_old = until_steady(
        vm.target,
        partial(count_young, False),
        attempts=_YOUNG_ATTEMPTS,
        otherwise=partial(count_young, True),
    )

    def is_old_in_place() -> bool:
        return await_rest(vm) and collector.old_epoch() == epoch and watch_old()

    count(tally, [each for each in regions if each.kind == "old"], [], is_old_in_place)
    shapes.name_latecomers()
    census = tally.census(regions)
    if not undisturbed(vm, is_old_in_place):
        raise Damaged(_MOVED)
    return census
