"""`histo`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.text import Line, Styled, number, shown_of, size, table

if TYPE_CHECKING:
    from sa.heap.histogram import Histogram

COUNTED = {
    "all": "Unreachable objects that are not yet collected are included; --live leaves them out.",
    "reachable": "Only reachable objects are included, weakly reachable ones too.",
    "live": "Only the objects that a full collection would keep are included.",
}


def as_text(histogram: Histogram, limit: int, regions: bool = False) -> Iterator[Line]:
    yield (
        Styled(f"{histogram.gc} heap: ", "bold"),
        f"{size(histogram.used)} used, {size(histogram.committed)} committed, "
        f"{size(histogram.max_size)} at most",
    )
    yield from table(
        (">USED", ">COMMITTED", ">REGIONS", "SPACE"),
        (
            (size(each.used), size(each.committed), number(each.regions), each.name)
            for each in histogram.spaces
        ),
    )
    yield ""
    if regions:
        yield from table(
            ("START", "END", ">USED", "REGION"),
            (
                (f"{each.start:#x}", f"{each.end:#x}", size(each.top - each.start), each.kind)
                for each in histogram.regions
            ),
        )
        yield ""
    shown, total = histogram.classes[: limit or None], histogram.bytes
    rows = [
        (number(each.instances), number(each.bytes), f"{each.bytes / total:.1%}", each.name)
        for each in shown
    ]
    rows.append((number(histogram.instances), number(total), "", Styled("total", "bold")))
    yield from table((">INSTANCES", ">BYTES", ">SHARE", "CLASS"), rows)
    yield from shown_of(len(shown), len(histogram.classes), "classes")
    yield from footnotes(histogram.counted, histogram.pause_seconds)


def footnotes(counted: str, pause_seconds: float) -> Iterator[Line]:
    yield Styled(COUNTED[counted], "dim")
    if pause_seconds:
        yield Styled(f"The VM was paused for {1000 * pause_seconds:,.0f} ms.", "dim")
