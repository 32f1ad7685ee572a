"""`leaks`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.patterns import source_type
from sa.render.histo import footnotes
from sa.render.text import Line, Styled, number, shown_of, size, table

if TYPE_CHECKING:
    from sa.heap.leak_results import Holder, Leaks, LoaderGroup, RetainedByClass, RetainedPart

_PARTS = 5  # of each level under several holders


def as_text(leaks: Leaks, limit: int | None) -> Iterator[Line]:
    yield (
        Styled("Live heap: ", "bold"),
        f"{size(leaks.live_bytes)} in {leaks.live_objects:,} objects",
    )
    shown = leaks.holders[:limit]
    rows = [
        (size(retained), f"{retained / leaks.live_bytes:.1%}", *rest)
        for holder in shown
        for retained, *rest in _rows(holder, limit and min(limit, _PARTS))
    ]
    if rows:
        yield from table((">RETAINED", ">SHARE", ">OBJECTS", "ADDRESS", "HELD BY"), rows)
    else:
        yield "No object and no group of like objects retains 1% of it."
    yield from shown_of(len(shown), len(leaks.holders), "holders")
    if leaks.loaders:
        yield ""
        yield Styled("These class loaders look like a leak; --loaders shows all.", "yellow")
        yield from loaders_text(leaks.loaders, limit)
    yield from footnotes("live", leaks.pause_seconds)


def holder_text(holder: Holder, limit: int | None) -> Iterator[Line]:
    rows = [(size(retained), *rest) for retained, *rest in _rows(holder, limit)]
    return table((">RETAINED", ">OBJECTS", "ADDRESS", "HELD BY"), rows)


def classes_text(classes: list[RetainedByClass], limit: int | None) -> Iterator[Line]:
    rows = [
        (number(each.retained), number(each.instances), number(each.bytes), each.class_name)
        for each in classes[:limit]
    ]
    yield from table((">RETAINED", ">INSTANCES", ">BYTES", "CLASS"), rows)
    yield from shown_of(len(rows), len(classes), "classes")


def loaders_text(groups: list[LoaderGroup], limit: int | None) -> Iterator[Line]:
    rows: list[tuple[str, ...]] = []
    for each in groups[:limit]:
        title = loader_title(each)
        rows.append(
            (
                "?" if each.metaspace is None else size(each.metaspace),
                number(each.instances),
                number(each.classes),
                size(each.retained) if each.retained else "-",
                hex(each.addresses[0]) if each.addresses else "-",
                Styled(title, "yellow") if each.is_suspect else title,
            )
        )
        rows.append((*[""] * 5, f"  {each.held_by}"))
    headings = (">METASPACE", ">LOADERS", ">CLASSES", ">RETAINED", "ADDRESS", "CLASS, AND HELD BY")
    yield from table(headings, rows)
    yield from shown_of(len(rows) // 2, len(groups), "groups")


def loader_title(group: LoaderGroup) -> str:
    copies = f", with {group.example} (loaded {group.copies:,} times)" if group.copies > 1 else ""
    return (group.class_name or "the boot loader") + copies


def holder_line(holder: Holder) -> str:
    line = holder.held_by
    if holder.is_shared:
        line += " (others hold these too)"
    if holder.nested:
        line += f" (and {size(holder.nested)} in other rows)"
    return line


def _rows(holder: Holder, limit: int | None) -> Iterator[tuple[int, str, str, str]]:
    yield holder.retained, number(holder.objects), hex(holder.addresses[0]), holder_line(holder)
    yield from _part_rows(holder.parts or [], limit, "  ")


def _part_rows(
    parts: list[RetainedPart], limit: int | None, indent: str
) -> Iterator[tuple[int, str, str, str]]:
    for part in parts[:limit]:
        name = source_type(part.class_name) if part.class_name[0] == "[" else part.class_name
        label = name if part.instances == 1 else f"{part.instances:,} × {name}"
        if part.member and (part.instances == 1 or part.member[0] != "["):
            label += f" ({'in' if part.instances == 1 else 'the largest in'} {part.member})"
        yield part.retained, number(part.objects), hex(part.address), indent + label
        yield from _part_rows(part.parts or [], limit, indent + "  ")
    if rest := parts[len(parts[:limit]) :]:
        note = Styled(f"{indent}{len(rest):,} more classes; --limit 0 shows all.", "dim")
        yield (
            sum(each.retained for each in rest),
            number(sum(each.objects for each in rest)),
            "",
            note,
        )
