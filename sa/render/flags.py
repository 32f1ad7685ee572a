"""`flags`."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

from sa.hotspot.flags import Flag
from sa.render.text import Line, Styled, table


def as_json(flags: list[Flag]) -> dict[str, Any]:
    rows = [flag._asdict() for flag in flags]
    for row in rows:
        if isinstance(row["value"], float) and not isfinite(row["value"]):
            row["value"] = str(row["value"])  # JSON has no such number
    return {"flags": rows}


def as_text(flags: list[Flag], with_defaults: bool) -> Iterator[Line]:
    shown = [flag for flag in flags if with_defaults or flag.origin != "default"]
    yield from table(("SET BY", "FLAG"), ((flag.origin, flag.option) for flag in shown))
    if len(shown) < len(flags):
        yield Styled(
            f"{len(flags) - len(shown)} flags have their default; --all shows them.", "dim"
        )
