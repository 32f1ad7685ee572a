"""What the two ways of reading a heap share: a walk over its objects, and trying again."""

from collections.abc import Callable, Iterator
from contextlib import closing
from enum import StrEnum
from functools import partial
from typing import NamedTuple, TypeVar

from sa.errors import Damaged, incomplete_each
from sa.gc.collector import Region
from sa.gc.registry import collector_of
from sa.heap.memory import Words
from sa.heap.parse import Parser
from sa.heap.shapes import Objects, Shapes
from sa.heap.stretches import Stretch
from sa.hotspot.vm import HotSpot
from sa.progress import report_progress
from sa.target.limits import tightest_shared_limit
from sa.target.steady import until_steady

T = TypeVar("T")
_ATTEMPTS = 4
_BETWEEN_MOMENTS = 0.1  # seconds; a thread that was caught at a bad one may be waiting for a core
_MAX_WARNINGS = 10
_WORTH_A_THREAD = 64 << 20  # bytes of heap
_ROOM_FOR_A_SCOUT = 256 << 20  # bytes, of which its blocks take about a tenth
_LONG_JOB = 256 << 20  # bytes of heap


class HeapScope(StrEnum):
    """Which objects a walk gives."""

    ALL = "all"  # that are not yet collected
    REACHABLE = "reachable"  # weakly too
    LIVE = "live"  # that a full collection would keep

    @classmethod
    def of(cls, vm: HotSpot, live: bool) -> "HeapScope":
        if live:
            return cls.LIVE
        return cls.REACHABLE if collector_of(vm).moves_concurrently else cls.ALL


class HeapView(NamedTuple):
    """The objects of the heap at one moment."""

    vm: HotSpot
    scope: HeapScope
    shapes: Shapes
    regions: list[Region]
    stretches: list[Stretch]
    parser: Parser

    @classmethod
    def of(
        cls,
        scope: HeapScope,
        shapes: Shapes,
        regions: list[Region],
        stretches: list[Stretch],
        words: Words,
    ) -> "HeapView":
        return cls(shapes.vm, scope, shapes, regions, stretches, Parser(shapes, words))

    def objects(
        self, job: str = "Reading the heap", always_report: bool = False, may_scout: bool = True
    ) -> Iterator[Objects]:
        """The objects, in order of address.

        Fillers and other kinds without a name are among them. A job that has its own use for
        a second core turns `may_scout` off.
        """
        total, done = sum(each.end - each.start for each in self.stretches), 0
        reports = always_report or total > _LONG_JOB
        is_alone = not may_scout or total < _WORTH_A_THREAD or not self._can_scout()
        with closing(self.parser.scout(self.stretches)) as scout:
            for stretch in self.stretches:
                for found in self.parser.objects(stretch, None if is_alone else scout):
                    yield found
                    if reports:
                        report_progress(job, done + found.origin - stretch.start, total)
                done += stretch.end - stretch.start
        if reports:
            report_progress(job, total, total)

    def _can_scout(self) -> bool:
        """Whether another thread may read ahead.

        None may in a pause, whose own thread the tracer watches, or where memory is short.
        """
        if any(each.has_free_chunks for each in self.stretches):  # which a scout does not know
            return False
        target = self.shapes.vm.target
        limit = tightest_shared_limit(target.pid) if target.is_live and target.pid else None
        return not target.is_paused and not (limit and limit.free < _ROOM_FOR_A_SCOUT)

    def problems(self) -> list[str]:
        """What could not be read so far."""
        gaps = sorted(set(self.parser.gaps), key=lambda gap: (-len(gap), gap.start))
        problems = [
            f"{len(gap):,} bytes at {gap.start:#x} are missing: they do not hold sound objects"
            for gap in gaps
        ]
        if len(gaps) > 1:
            lost = self.share(sum(map(len, gaps)))
            problems.insert(0, f"{lost} are missing, in {len(gaps):,} places")
        return problems

    @property
    def used(self) -> int:
        return sum(each.top - each.start for each in self.regions)

    def share(self, size: int) -> str:
        return f"{size:,} of the {self.used:,} bytes in use ({size / max(self.used, 1):.1%})"


def read_until_sound(vm: HotSpot, attempt: Callable[[bool], tuple[T, list[str]]]) -> T:
    """The result of the first attempt that has no problems, or else that of the last.

    A live VM that was caught at a bad moment is let go and read again. `attempt` is told whether
    it is the last.
    """

    def early() -> tuple[T, list[str]]:
        result, problems = attempt(False)
        if problems:
            del result  # before the next is made
            raise Damaged(problems[0])
        return result, []

    last = partial(attempt, True)
    if vm.target.is_running:
        result, problems = until_steady(
            vm.target, early, attempts=_ATTEMPTS - 1, interval=_BETWEEN_MOMENTS, otherwise=last
        )
    else:
        result, problems = until_steady(vm.target, last, attempts=1)
    incomplete_each(problems, "parts of the heap are missing", _MAX_WARNINGS)
    return result
