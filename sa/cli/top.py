import os
import shutil
import sys
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from sa.cli import options
from sa.cli.session import write_stdout
from sa.cli.verb import verb_without
from sa.errors import Incomplete, TargetGone, collect_notices, incomplete, notice
from sa.jvm import Jvm
from sa.render import top as render
from sa.render.cells import clip
from sa.render.json import json_line
from sa.render.text import to_text
from sa.render.top_methods import narrowed
from sa.schema import keys_of

if TYPE_CHECKING:
    from sa.top.sampler import Sampler
    from sa.top.samples import Sample

_BATCH_SIZE = (120, 40)


class RateOrder(StrEnum):
    TIME = "time"
    HOT = "hot"
    CALLS = "calls"
    LOOPS = "loops"
    TIER = "tier"
    NAME = "name"


@verb_without("output", "force")
def top(
    vm: Jvm,
    pattern: options.Pattern = None,
    interval: Annotated[
        float, Option("--interval", "-i", min=0.05, max=86400, help="Seconds between refreshes.")
    ] = 1.0,
    count: Annotated[
        int | None, Option("--count", "-c", min=1, help="Stop after this many refreshes.")
    ] = None,
    sort: Annotated[RateOrder, Option(help="The order; hot is calls plus loops.")] = RateOrder.TIME,
    rate: Annotated[
        int, Option(min=0, max=10_000, metavar="HZ", help="Samples a second; 0 takes none.")
    ] = 100,
    limit: Annotated[
        int, Option("--limit", "-n", min=0, help="With --json, this many methods; 0 is all.")
    ] = 0,
    json: Annotated[bool, Option("--json", help="Print one JSON line for each interval.")] = False,
) -> None:
    """Watch time by method, collections, safepoints and the JIT, live. It never pauses the VM.

    Example: sa top 4242 --json --interval 0.5 --count 2
    """
    if interval != interval:
        raise BadParameter("it is not a number", param_hint="--interval")
    sampler = vm.sampler(rate=rate)
    title = f"sa top   {vm.target.pid} {vm.main or ''}   JDK {vm.version}, {vm.gc}"
    board = render.Dashboard(title, pattern or "", sort.value)
    feed = _Feed(sampler, count)

    def as_json(sample: "Sample") -> bytes:
        keys = keys_of(narrowed(sample, pattern or "", sort.value, limit))
        status = {"complete": not feed.problems, "warnings": feed.problems}
        return json_line(keys | {"note": render.UNCOUNTED} | status)

    def frame() -> str:
        width, height = shutil.get_terminal_size(_BATCH_SIZE)
        rows = (clip(row, width) for row in board.rows(width, height - 4))
        return to_text([*("".join(row).rstrip() for row in rows), ""])

    with suppress(KeyboardInterrupt), sampler:
        if not json and _has_terminal():
            from sa.cli.top_screen import Screen

            Screen(vm, sampler, board).run(interval, feed.take)
            if feed.has_ended:  # so that the last view does not vanish unseen
                write_stdout(frame())
            return
        while sample := feed.take(after=interval):
            board.add(sample)
            if not write_stdout(as_json(sample) if json else frame()):
                return


class _Feed:
    """Samples until the count is reached or the process ends."""

    def __init__(self, sampler: "Sampler", count: int | None) -> None:
        self._sampler = sampler
        self._left = -1 if count is None else count
        self._told: set[str] = set()
        self.problems: list[str] = []  # of the last sample
        self.has_ended = False

    def take(self, after: float = 0.0) -> "Sample | None":
        self.has_ended = self._left == 0
        if self.has_ended:
            return None
        self._left -= 1
        self._sampler.wait(self._sampler.time_left(after))
        try:
            with collect_notices() as notices:
                sample = self._sampler.sample()
        except TargetGone:
            notice("the process has exited")
            self.has_ended = True
            return None
        self.problems = [str(each) for each in notices if isinstance(each, Incomplete)]
        for problem in set(self.problems) - self._told:
            incomplete(problem)
        self._told.update(self.problems)
        return sample


def _has_terminal() -> bool:
    return sys.stdout.isatty() and sys.stdin.isatty() and os.environ.get("TERM", "dumb") != "dumb"
