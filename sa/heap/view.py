"""What the two ways of reading a heap share: a walk over its objects, and trying again."""

import warnings
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import NamedTuple, TypeVar

from sa.errors import Damaged, collect_notices, incomplete_each
from sa.heap.memory import Words
from sa.heap.parse import Parser
from sa.heap.regions import Region
from sa.heap.shapes import Objects, Shapes
from sa.heap.stretches import Stretch
from sa.hotspot.launch import collector_name
from sa.hotspot.vm import HotSpot
from sa.progress import report_progress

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
    def of(cls, vm: HotSpot, live: bool) -> "Scope":
        if live:
            return cls.LIVE
        return cls.REACHABLE if collector_name(vm) in _TRACED else cls.ALL


class HeapView(NamedTuple):
    """The objects of the heap at one moment."""

    vm: HotSpot
    scope: Scope
    shapes: Shapes
    regions: list[Region]
    stretches: list[Stretch]
    parser: Parser

    @classmethod
    def of(
        cls,
        scope: Scope,
        shapes: Shapes,
        regions: list[Region],
        stretches: list[Stretch],
        words: Words,
    ) -> "HeapView":
        return cls(shapes.vm, scope, shapes, regions, stretches, Parser(shapes, words))

    def objects(
        self, job: str = "Reading the heap", always_report: bool = False
    ) -> Iterator[Objects]:
        """In order of address. Fillers and other kinds without a name are among them."""
        total, done = sum(each.end - each.start for each in self.stretches), 0
        reports = always_report or total > _LONG_JOB
        for stretch in self.stretches:
            for found in self.parser.objects(stretch):
                yield found
                if reports:
                    report_progress(job, done + found.origin - stretch.start, total)
            done += stretch.end - stretch.start
        if reports:
            report_progress(job, total, total)

    def problems(self) -> list[str]:
        """What could not be read so far."""
        return [
            f"{len(gap):,} bytes at {gap.start:#x} are missing: they do not hold sound objects"
            for gap in self.parser.gaps
        ]


def read_until_sound(vm: HotSpot, attempt: Callable[[bool], tuple[T, list[str]]]) -> T:
    """The result of the first attempt that has no problems, or else that of the last.

    A live VM that was caught at a bad moment is let go and read again. `attempt` is told whether
    it is the last.
    """
    attempts_left = _ATTEMPTS if vm.target.is_running else 1
    while True:
        attempts_left -= 1
        try:
            with collect_notices() as notices:
                result, problems = attempt(not attempts_left)
        except Damaged:
            if not attempts_left:
                raise
            continue
        if not problems or not attempts_left:
            break
        del result  # before the next is made
    for notice in notices:
        warnings.warn(notice, stacklevel=2)
    incomplete_each(problems, "parts of the heap are missing", _MAX_WARNINGS)
    return result
