"""Taking out what may be secret: stray text, and the values of environment variables."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress

from sa.errors import Damaged
from sa.target import elf
from sa.target.base import Target
from sa.target.memory import Span

_MAX_START_STRINGS = 8 << 20
_LEAST_VALUE, _LEAST_OPTION_VALUE = 8, 4  # anything shorter would be found by chance
_TEXT = re.compile(rb"[\t\n\r -~]{8,}|(?:[ -~]\0){4,}")  # ASCII, or the same in UTF-16
_VARIABLE = re.compile(rb"([\w.-]+)=(.*)", re.DOTALL)
_OPTION_VALUE = re.compile(rb"""-(?:D|javaagent:|agent\w+:)[^=\s]+=(?:"([^"]*)|'([^']*)|(\S*))""")
_HARMLESS_NAME = re.compile(rb"_|.*(PATH|HOME|DIR)|(OLD)?PWD|SHELL|TERM|LANG|LC_\w+")
_HARMLESS_VALUE = re.compile(rb"[/.].*|[\w-]+\.UTF-8|xterm.*", re.DOTALL)


def start_strings(target: Target) -> Span:
    """Where the kernel put the arguments and the environment: at the top of the first stack."""
    vector = elf.parse_tags(target.auxv)
    start, end = vector.get(elf.AT_RANDOM, 0), vector.get(elf.AT_EXECFN, 0)
    return (start, end) if 0 < end - start < _MAX_START_STRINGS else (0, 0)


def environment_values(target: Target) -> set[bytes]:
    """Those that may be secret. Of a list of options, only what follows -Dname= and the like."""
    start, end = start_strings(target)
    values: set[bytes] = set()
    with suppress(Damaged):
        entries = map(_VARIABLE.fullmatch, target.read(start, end - start).split(b"\0"))
        for name, value in (entry.groups() for entry in entries if entry):
            if name.startswith(b"-"):  # an argument
                continue
            if value.lstrip().startswith(b"-") and not value.startswith(b"-----"):  # not PEM
                found = map(b"".join, _OPTION_VALUE.findall(value))
                values.update(each for each in found if len(each) > _LEAST_OPTION_VALUE)
            elif not (_HARMLESS_NAME.fullmatch(name) and _HARMLESS_VALUE.fullmatch(value)):
                values.update([value] * (len(value) >= _LEAST_VALUE))
    return values


class Excerpt:
    """The recorded bytes, to be cleaned in place."""

    def __init__(self, pieces: Iterable[tuple[int, bytes]]) -> None:
        self.pieces = [(start, bytearray(data)) for start, data in pieces]
        self._starts = [start for start, _ in self.pieces]

    def find(self, wanted: Iterable[bytes], spans: Iterable[Span]) -> list[Span]:
        """Where any of these lie within the spans."""
        texts = sorted(wanted, key=len, reverse=True)
        if not texts:
            return []
        pattern = re.compile(b"|".join(map(re.escape, texts)))
        return [
            (start + found.start(), start + found.end())
            for start, end in spans
            for found in pattern.finditer(self._view(start, end))
        ]

    def mask(self, spans: Iterable[Span]) -> None:
        """Put asterisks in place of all but zero bytes, which leaves UTF-16 as UTF-16."""
        for start, end in spans:
            view = self._view(start, end)
            view[:] = bytes(view).translate(b"\0" + b"*" * 255)

    def blank_text(self, spans: Iterable[Span]) -> None:
        """Zero each whole word of text. No pointer looks like one, nor does a count."""
        for start, end in spans:
            runs = [found.span() for found in _TEXT.finditer(self._view(start, end))]
            self.blank((start + first + 7 & -8, start + last & -8) for first, last in runs)

    def blank(self, spans: Iterable[Span]) -> None:
        for start, end in spans:
            if start < end:
                self._view(start, end)[:] = bytes(end - start)

    def _view(self, start: int, end: int) -> memoryview:
        first, data = self.pieces[bisect_right(self._starts, start) - 1]
        return memoryview(data)[start - first : end - first]


def is_text(word: int) -> bool:
    return _TEXT.fullmatch(word.to_bytes(8, "little")) is not None


def in_both_encodings(values: Iterable[bytes]) -> set[bytes]:
    """As C has them, and as a Java string may."""
    found = set(values)
    for text in [value.decode(errors="replace") for value in found]:
        found |= {text.encode("utf-16-le"), text.encode("latin-1", "replace")}
    return found
