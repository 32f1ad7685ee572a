"""`diff`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from sa.render.namesakes import Namesakes
from sa.render.profiles import trap_name
from sa.render.text import Line, Styled, number, shown_of, size, table

if TYPE_CHECKING:
    from sa.diff.results import (
        ClassGrowth,
        DeoptChange,
        Diff,
        FindingChange,
        FlagChange,
        MethodChange,
        ReceiverChange,
        UnmovedThread,
    )

T = TypeVar("T")
_NAMES_OF_A_GROUP = 4
_JDK = ("java.", "jdk.", "sun.")


def as_text(diff: Diff, limit: int) -> Iterator[Line]:
    unchanged: list[str] = []

    def section(
        title: str,
        what: str,
        rows: Sequence[T] | None,
        draw: Callable[[Sequence[T]], Iterable[Line]],
    ) -> Iterator[Line]:
        if rows:
            shown = rows[: limit or None]
            yield from ("", Styled(title, "cyan"), *draw(shown))
            yield from shown_of(len(shown), len(rows), what)
        elif rows is not None:
            unchanged.append(title.lower())

    lists = (diff.methods, diff.receivers, diff.deopts)
    page = _Tables(Namesakes(each.method for rows in lists for each in rows or ()))
    yield Styled(_title(diff), "bold")
    yield from section("Changed flags", "flags", diff.flags, page.flags)
    yield from section("Findings that came or went", "findings", diff.findings, page.findings)
    yield from section("Classes that grew", "classes", diff.classes, page.classes)
    groups = None if diff.threads is None else _groups(diff.threads)
    yield from section("Threads that did not move", "stacks", groups, page.threads)
    yield from section("Changed deoptimizations", "methods", diff.deopts, page.deopts)
    yield from section("Changed receivers", "sites", diff.receivers, page.receivers)
    title = "Changed tiers and counts" if diff.is_same_vm else "Changed tiers"
    yield from section(title, "methods", diff.methods, page.methods)
    if unchanged:
        yield from ("", f"There are no {', no '.join(unchanged)}.")
    if diff.left_out:
        yield from ("", Styled("Not compared", "cyan"))
        yield from (f"{part}: {reason}" for part, reason in diff.left_out)


def _title(diff: Diff) -> str:
    if not diff.is_same_vm:
        return f"From {diff.before} to {diff.after}, which are two VMs"
    span = "" if diff.seconds is None else f", {diff.seconds:,.1f} s later"
    return f"From {diff.before} to {'itself' if diff.before == diff.after else diff.after}{span}"


def _groups(threads: list[UnmovedThread]) -> list[list[UnmovedThread]]:
    """Those at one place together. Threads that wait in the JDK's own code alone come last."""
    groups: dict[object, list[UnmovedThread]] = {}
    for each in threads:
        place = tuple((frame.method, frame.line) for frame in each.frames)
        groups.setdefault((each.state, each.held_by, place), []).append(each)
    return sorted(
        groups.values(), key=lambda group: not group[0].held_by and _own_frame(group[0]) is None
    )


def _own_frame(thread: UnmovedThread) -> object:
    return next((each for each in thread.frames if not each.class_name.startswith(_JDK)), None)


def _seen(classes: tuple[str, ...], has_others: bool) -> str:
    return ", ".join(classes) + " and others" * has_others


class _Tables:
    def __init__(self, names: Namesakes) -> None:
        self._label = names.label

    def flags(self, rows: Sequence[FlagChange]) -> Iterator[Line]:
        def value(it: object) -> str:
            return str(it).lower() if isinstance(it, bool) else "-" if it in (None, "") else str(it)

        cells = ((name, value(before), value(after)) for name, before, after in rows)
        return table(("FLAG", "BEFORE", "AFTER"), cells)

    def findings(self, rows: Sequence[FindingChange]) -> Iterator[Line]:
        for change, finding in rows:
            place = self._label(finding.method) if finding.method else "the whole VM"
            line = f", line {finding.line}" if finding.line else ""
            yield (
                Styled(change, "red" if change == "came" else "green"),
                f"  {finding.kind}  {place}{line}",
            )
            yield f"      {finding.message}"

    def classes(self, rows: Sequence[ClassGrowth]) -> Iterator[Line]:
        cells = ((f"{each.instances:+,}", f"+{size(each.bytes)}", each.name) for each in rows)
        return table((">INSTANCES", ">BYTES", "CLASS"), cells)

    def threads(self, groups: Sequence[list[UnmovedThread]]) -> Iterator[Line]:
        for group in groups:
            first, more = group[0], len(group) - _NAMES_OF_A_GROUP
            names = ", ".join(f'"{each.name}"' for each in group[:_NAMES_OF_A_GROUP])
            holder = f', for a lock that "{first.held_by}" holds' if first.held_by else ""
            yield (
                Styled(names, "bold"),
                f" and {more:,} more" * (more > 0),
                f"  {first.state}{holder}",
            )
            yield f"      at {_own_frame(first) or first.frames[0]}"

    def deopts(self, rows: Sequence[DeoptChange]) -> Iterator[Line]:
        def traps(change: DeoptChange) -> str:
            found = (
                trap_name(it) + f" at line {it.line}" * bool(it.line) for it in change.new_traps
            )
            return f"  new traps: {', '.join(found)}" if change.new_traps else ""

        cells = (
            (f"{it.discards_before:,} → {it.discards_after:,}", self._label(it.method) + traps(it))
            for it in rows
        )
        return table((">DISCARDS", "METHOD"), cells)

    def receivers(self, rows: Sequence[ReceiverChange]) -> Iterator[Line]:
        for it in rows:
            yield f"{self._label(it.method)}, {f'line {it.line}' if it.line else f'bci {it.bci}'}"
            yield f"      {_seen(it.before, it.had_others)} → {_seen(it.after, it.has_others)}"

    def methods(self, rows: Sequence[MethodChange]) -> Iterator[Line]:
        def tier(it: MethodChange) -> str:
            return f"{it.tier_before} → " * (it.tier_before != it.tier_after) + str(it.tier_after)

        if rows[0].invocation_count is None:
            return table((">TIER", "METHOD"), ((tier(it), self._label(it.method)) for it in rows))
        cells = (
            (
                tier(it),
                number(it.invocation_count, it.is_lower_bound),
                number(it.backedge_count, it.is_lower_bound),
                self._label(it.method),
            )
            for it in rows
        )
        return table((">TIER", ">MORE CALLS", ">MORE LOOPS", "METHOD"), cells)
