"""Lines, tables and colour. Text from the target never reaches a terminal as control codes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, Self
from unicodedata import combining, east_asian_width

from sa.patterns import parameter_list
from sa.units import size as size

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}
# Controls but the tab, line and paragraph separators, direction overrides, and lone surrogates.
_UNSAFE = "[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_SAFE_ASCII = b"\t" + bytes(range(0x20, 0x7F))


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
    drawn = list(map(_coloured, lines)) if colour else _plain(lines)
    return "\n".join([*drawn, ""])


def _plain(lines: Iterable[Line]) -> list[str]:
    texts = [line if isinstance(line, str) else "".join(line) for line in lines]
    # To check all the ASCII lines at once is several times faster than to check each.
    if "".join(filter(str.isascii, texts)).encode().translate(None, _SAFE_ASCII):
        return list(map(safe, texts))
    return [text if text.isascii() else safe(text) for text in texts]


def _coloured(line: Line) -> str:
    return "".join(
        f"\x1b[{_CODES[piece.style]}m{safe(piece)}\x1b[0m"
        if isinstance(piece, Styled)
        else safe(piece)
        for piece in _pieces(line)
    )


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
