"""`props` and `perf`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.text import Line, Styled

if TYPE_CHECKING:
    from sa.runtime.perf import PerfCounter

# As in a .properties file, so that each stays on its line and reads back the same.
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_NAME_ESCAPES = _ESCAPES | str.maketrans({"=": "\\=", ":": "\\:", " ": "\\ "})


def properties_text(properties: dict[str, str]) -> Iterator[Line]:
    for name, value in properties.items():
        yield Styled(name.translate(_NAME_ESCAPES), "bold"), "=", value.translate(_ESCAPES)


def counters_text(counters: list[PerfCounter]) -> Iterator[Line]:
    for name, value, unit, _ in counters:
        shown = f'"{value}"' if isinstance(value, str) else str(value)
        yield Styled(name, "bold"), "=", shown, Styled(f" {unit}" if unit else "", "dim")
