"""`top`: the screen that the samples fill."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from sa.render.cells import Row, fit, fit_name, rate
from sa.render.namesakes import Namesakes
from sa.render.text import Styled, size
from sa.render.top_methods import ORDERS, MethodRow, matching, method_rows
from sa.render.top_times import time_rows

if TYPE_CHECKING:
    from sa.top.samples import CodeUse, Deoptimization, NewCode, Sample

UNCOUNTED = "Tier 4 code is not counted, nor is tier 1: a quiet method may be the hottest."
_SAMPLED = "Tier 4 code is not counted, nor is tier 1: it has its time, but no calls or loops."
_HISTORY = 200
_WIDE = 110  # columns from which the panels stand side by side
_TALL = 30  # rows from which blank ones are worth their room
_ROOM_FOR_LOADER = 84  # columns
_BAR = 10
_Panel = tuple[str, Callable[[int], Iterator[Row]]]  # a title, and the rows for a width


class Dashboard:
    """The latest sample, and the compilations and deoptimizations of the earlier ones."""

    def __init__(self, title: str, wanted: str, order: str) -> None:
        self._title = title
        self.wanted = wanted
        self.order = order
        self._sample: Sample | None = None
        self._methods: list[MethodRow] = []
        self._compilations: deque[tuple[float, NewCode]] = deque(maxlen=_HISTORY)
        self._deoptimizations: deque[tuple[float, Deoptimization]] = deque(maxlen=_HISTORY)

    def add(self, sample: Sample, keep_methods: bool = False) -> None:
        if not (keep_methods and self._sample):
            self._methods = method_rows(sample)
        self._sample = sample
        self._compilations.extendleft((sample.time, it) for it in sample.compilations)
        self._deoptimizations.extendleft((sample.time, it) for it in sample.deoptimizations)

    @property
    def methods(self) -> list[MethodRow]:
        return sorted(matching(self._methods, self.wanted), key=ORDERS[self.order])

    def rows(self, width: int, height: int, selected: int | None = None) -> list[Row]:
        """The whole screen. The table scrolls so that its row `selected` shows."""
        if (sample := self._sample) is None:
            return [self._title_row(width), [], _note("Measuring…", "dim")]
        head = [self._title_row(width), *time_rows(sample)]
        head += [_code_cache_row(sample, width), _queue_row(sample), []]
        panels = self._panels(sample, width, (height - len(head)) * 9 // 20)
        panels = [[], *panels] if height > _TALL else panels
        room = max(height - len(head) - len(panels) - 2, 1)
        text, style = (_SAMPLED, "dim") if sample.sampled else (UNCOUNTED, "yellow")
        note = _note(text if width >= len(text) else text.split(":")[0], style)
        return [*head, *self._table(width, room, selected), note, *panels]

    def _title_row(self, width: int) -> Row:
        if self._sample is None:
            return [Styled(fit(f" {self._title}", width), "reverse")]
        cpu = sum(thread.cpu for thread in self._sample.threads)
        right = f"  CPU {cpu:.0%}  {_clock(self._sample.time)} "
        return [Styled(fit(f" {self._title}", width - len(right)) + right, "reverse")]

    def _table(self, width: int, room: int, selected: int | None) -> Iterator[Row]:
        methods = self.methods
        first = max((selected or 0) - room + 1, 0)
        shown = methods[first : first + room]
        names = Namesakes(each.method for each in methods)
        order = "calls + loops" if self.order == "hot" else self.order
        about = f"{len(methods):,} active{self.wanted and f' matching {self.wanted!r}'}"
        yield [
            Styled("  SELF  TOTAL   CALLS/s   LOOPS/s  TIER  METHOD", "bold"),
            Styled(f"  {about}, by {order}", "dim"),
        ]
        for number, each in enumerate(shown, first):
            calls, loops = (rate(n, each.is_lower_bound) for n in (each.calls, each.loops))
            own, total = (f"{it:.1%}" if it else "-" for it in (each.own, each.total))
            row = [f"{own:>6} {total:>6} {calls:>9} {loops:>9}     ", _tier(each.tier), "  "]
            loader = names.suffix(each.method) if width >= _ROOM_FOR_LOADER else ""
            row += [*fit_name(each.method, width - 41 - len(loader)), Styled(loader, "dim")]
            yield [Styled("".join(row), "reverse")] if number == selected else row
        if not shown:
            yield [Styled("  No Java code ran in this interval.", "dim")]
        yield from ([] for _ in range(room - max(len(shown), 1)))

    def _panels(self, sample: Sample, width: int, height: int) -> list[Row]:
        panels: tuple[_Panel, ...] = (
            (f"COMPILED  {len(sample.compilations) / sample.seconds:,.0f}/s", self._compiled),
            ("DEOPTIMIZED", self._deoptimized),
            ("BUSY THREADS", lambda room: _threads(sample, room)),
        )
        if width < _WIDE:
            return [row for panel in panels for row in _panel(*panel, width, height // 3)]
        half = width // 2
        left = _panel(*panels[0], half - 2, height)
        right = _panel(*panels[1], width - half, height - height // 2)
        right += _panel(*panels[2], width - half, height // 2)
        blank = [" " * (half - 2)]
        return [[*(one or blank), "  ", *(other or [])] for one, other in zip_longest(left, right)]

    def _compiled(self, width: int) -> Iterator[Row]:
        for when, code in self._compilations:
            head = [Styled(_clock(when), "dim"), f" {code.id:>6} ", Styled("tier ", "dim")]
            name = _short(
                code.method.class_name, code.method.name, " (OSR)" * code.is_osr, width - 23
            )
            yield [*head, _tier(code.tier), " ", name]

    def _deoptimized(self, width: int) -> Iterator[Row]:
        for when, each in self._deoptimizations:
            reason = (each.reason or "code discarded") + f" ×{each.times}" * (each.times > 1)
            head = [Styled(_clock(when), "dim"), " ", Styled(fit(reason, 16), "red"), " "]
            bci = "" if each.bci is None else f" @ {each.bci}"
            yield [*head, _short(each.method.class_name, each.method.name, bci, width - 26)]


def _short(class_name: str, name: str, suffix: str, width: int) -> str:
    """Without the package. Where it is still too long, the class gives way to the method."""
    holder, rest = class_name.rpartition(".")[2], f".{name}{suffix}"
    return fit(fit(holder, max(width - len(rest), 8)).rstrip() + rest, width)


def _panel(title: str, rows: Callable[[int], Iterator[Row]], width: int, height: int) -> list[Row]:
    if height < 2:
        return []
    body = [row for row, _ in zip(rows(width), range(height - 1), strict=False)]
    body = body or [_note(fit("none", width), "dim")]
    heading: Row = [Styled(f"{title} ", "bold"), Styled("─" * (width - len(title) - 1), "dim")]
    return [heading, *body, *[[" " * width]] * (height - 1 - len(body))]


def _threads(sample: Sample, width: int) -> Iterator[Row]:
    for each in sample.threads:
        yield [f"{each.cpu:4.0%} ", *_bar(each.cpu, "green"), " ", fit(each.name, width - _BAR - 6)]


def _code_cache_row(sample: Sample, width: int) -> Row:
    heaps: Sequence[CodeUse] = sample.code_cache
    used, reserved = sum(heap.used for heap in heaps), sum(heap.reserved for heap in heaps)
    fullest = max(heap.used / heap.reserved for heap in heaps)
    row = [Styled("Code cache     ", "bold"), *_bar(used / reserved, _alarm(fullest))]
    row.append(f" {size(used)} of {size(reserved)}")
    for heap in heaps if len(heaps) > 1 else ():
        name = heap.name.removeprefix("CodeHeap ").strip("'").removesuffix(" nmethods")
        share = heap.used / heap.reserved
        part = [Styled(f"   {name} ", "dim"), Styled(f"{share:.0%}", _alarm(share))]
        row += part if len("".join(row + part)) <= width else []
    return row


def _queue_row(sample: Sample) -> Row:
    row: list[str] = [Styled("Compile queue  ", "bold")]
    if not sample.queues:
        return [*row, "unknown" if sample.queues is None else "no compiler"]
    row.append("   ".join(f"{name}: {length:,} waiting" for name, length, _ in sample.queues))
    for name, _, compiling in reversed(sample.queues):
        for method in compiling:
            row += [Styled(f"   {name} is on ", "dim"), method.short_name]
    return row


def _note(text: str, style: str) -> Row:
    return [Styled(text, style)]


def _bar(share: float, colour: str) -> Row:
    filled = min(round(share * _BAR + 0.4), _BAR)
    return [Styled("━" * filled, colour), Styled("─" * (_BAR - filled), "dim")]


def _alarm(share: float) -> str:
    return "red" if share > 0.9 else "yellow" if share > 0.75 else "green"


def _tier(tier: int) -> Styled:
    return Styled(str(tier), {0: "dim", 4: "green"}.get(tier, "cyan"))


def _clock(seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(seconds))
