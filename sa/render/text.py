"""Lines, tables and colour. Text from the target never reaches a terminal as control codes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, Protocol, Self
from unicodedata import combining, east_asian_width

from sa.patterns import parameter_list
from sa.units import size as size

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
# Controls but the tab, line and paragraph separators, direction overrides, and lone surrogates.
_UNSAFE = "[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


class Styled(str):
    """Text that a terminal shows as "bold", "dim", "red", "green", "yellow", "blue" or "cyan"."""

    style: str

    def __new__(cls, text: str, style: str) -> Self:
        styled = super().__new__(cls, text)
        styled.style = style
        return styled


Line = str | Sequence[str]  # one piece, or several with their own styles


class Answer(NamedTuple):
    """A verb's result in both forms. Only the one that is asked for is built."""

    json: Callable[[], object]  # a result, or a dict of results
    text: Callable[[], Iterable[Line] | bytes]  # bytes are a file for a program, written as it is


class Named(Protocol):
    @property
    def class_name(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def signature(self) -> str: ...


def method_label(method: Named) -> str:
    """Such as `java.lang.String.indexOf(String, int)`, which every PATTERN accepts back."""
    return f"{method.class_name}.{method.name}{parameter_list(method.signature)}"


def inline_tree_lines(tree: Iterable[tuple[int, int, Named]]) -> Iterator[Line]:
    return (f"{'  ' * depth}@ {bci} {method_label(method)}" for depth, bci, method in tree)


def safe(text: str) -> str:
    return text if text.isprintable() else re.sub(_UNSAFE, lambda m: f"\\u{ord(m[0]):04x}", text)


def to_text(lines: Iterable[Line], colour: bool = False) -> str:
    def draw(piece: str) -> str:
        if colour and isinstance(piece, Styled):
            return f"\x1b[{_CODES[piece.style]}m{safe(piece)}\x1b[0m"
        return safe(piece)

    once = cache(safe)  # a thread dump has the same few lines many thousand times
    drawn = [
        once(line) if type(line) is str else "".join(map(draw, _pieces(line))) for line in lines
    ]
    return "\n".join([*drawn, ""])


def _pieces(line: Line) -> Sequence[str]:
    return (line,) if isinstance(line, str) else line


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[Line]:
    """Columns as wide as their content. A heading that starts with ">" aligns to the right."""
    head = [Styled(heading.removeprefix(">"), "bold") for heading in headings]
    body = [head, *rows]
    widths = [max(map(width_of, column)) for column in zip(*body, strict=True)]
    for row in body:
        line: list[str] = []
        for heading, width, cell in zip(headings, widths, row, strict=True):
            padding = " " * (width - width_of(cell))
            line += (padding, cell, "  ") if heading.startswith(">") else (cell, padding + "  ")
        yield line[:-1]


def pairs(rows: Iterable[tuple[str, str]]) -> Iterator[Line]:
    """Labels and values, one pair on a line."""
    rows = list(rows)
    width = max((len(label) for label, _ in rows), default=0)
    for label, value in rows:
        yield Styled(label.ljust(width + 2), "bold"), value


def number(value: int | None, at_least: bool = False) -> str:
    """A count; "?" where it is unknown, and with "≥" where it is a lower bound."""
    return "?" if value is None else f"≥{value:,}" if at_least else f"{value:,}"


def shown_of(shown: int, total: int, what: str) -> Iterator[Line]:
    """The note under a table that was cut short."""
    if shown < total:
        yield Styled(f"{shown:,} of {total:,} {what}; --limit 0 shows all.", "dim")


def width_of(text: str) -> int:
    text = safe(text)
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)
