"""`classes` and `dumpclass`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from sa.render.text import Line, Styled, number, shown_of, size, table

if TYPE_CHECKING:
    from sa.classfile.dump import DumpedClass
    from sa.classfile.listing import LoadedClass

_LISTED_FILES = 20


def as_text(classes: list[LoadedClass], limit: int | None) -> Iterator[Line]:
    shown = classes[: limit or None]
    yield from table(
        ("ADDRESS", "STATE", "CLASS  (LOADER)"),
        ((f"{c.address:#x}", c.state or "?", f"{c.name}  ({c.loader or '?'})") for c in shown),
    )
    yield from shown_of(len(shown), len(classes), "classes")


def loaders_text(classes: list[LoadedClass], limit: int | None) -> Iterator[Line]:
    counts = Counter(each.loader for each in classes if each.loader)
    hidden = Counter(each.loader for each in classes if each.is_hidden)
    shown = counts.most_common(limit or None)
    yield from table(
        (">CLASSES", ">HIDDEN", "KIND", "ID", "NAME", "CLASS"),
        (
            (
                number(n),
                number(hidden[it]),
                it.kind,
                hex(it.id),
                it.name or "-",
                it.class_name or "-",
            )
            for it, n in shown
        ),
    )
    yield from shown_of(len(shown), len(counts), "loaders")


def dump_text(dumped: list[DumpedClass], output: Path) -> Iterator[Line]:
    if 0 < len(dumped) <= _LISTED_FILES:
        rows = ((number(each.size), each.path, str(each.loaded.loader or "?")) for each in dumped)
        yield from table((">BYTES", "FILE", "LOADER"), rows)
    what = "1 class" if len(dumped) == 1 else f"{len(dumped):,} classes"
    yield f"Wrote {what} ({size(sum(each.size for each in dumped))}) to {output}"
    if apart := sum(each.path.startswith("loader.") for each in dumped):
        note = f"{apart:,} of them share a name with another, and are below loader.ID folders."
        yield Styled(note, "dim")
