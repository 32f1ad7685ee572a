"""Dart functions the way people type and paste them."""

import re
from functools import cache
from urllib.parse import unquote

from sa.dart.functions import DartFunction
from sa.errors import NoMatch
from sa.patterns import Matcher, glob, nearest, tidy

_FRAME_NUMBER = re.compile(r"#\d+\s+")
_LINE = re.compile(r"(?::(\d+))?(?::\d+)?\Z")
_URI = re.compile(r"(?:dart|package|file):[^:].*|.*\.dart(?::\d+){0,2}", re.S)
_ACCESSOR = re.compile(r"\b(?:get|init):|\bset:([^.]*)")


class FunctionPattern:
    """`area`, `Circle.area`, `Circle`, `package:shapes/*`, `shapes.dart`, or a stack trace's frame
    such as `#0 Circle.area (package:shapes/shapes.dart:10:5)`. `*` stands for any text.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        typed = tidy(text)
        if number := _FRAME_NUMBER.match(typed):
            typed = typed[number.end() :]
        name, _, place = typed.removesuffix(")").partition("(")
        if _URI.fullmatch(typed) and ".dart" not in place:
            name, place = "", typed
        if name.startswith("new "):
            name = name[4:] if "." in name else f"{name[4:]}.new"
        uri, line = _LINE.split(place, maxsplit=1)[:2]
        self._typed_name = name.strip().replace("::", ".")
        self._name = glob(self._typed_name or "*")
        self._whole_uri = glob(unquote(uri) or "*")
        self._uri_end = glob(f"*/{unquote(uri).lstrip('/')}")
        self._line = int(line[:10]) if line else 0

    def select(self, functions: list[DartFunction]) -> list[int]:
        """The indexes of those that match."""
        found = self._select(functions, self._name)
        # A stack trace says `List.add` for `_GrowableList.add`, but its line leaves no doubt.
        if not found and self._line and "." in self._typed_name:
            return self._select(functions, glob(f"_*.{self._typed_name.partition('.')[2]}"))
        return found

    def no_match(self, known: list[DartFunction]) -> NoMatch:
        is_qualified = "." in self._typed_name
        by_name = {each.qualified_name if is_qualified else each.name: each for each in known}
        near = ", ".join(str(by_name[name]) for name in nearest(self._typed_name, by_name))
        hint = f"Nearest: {near}" if near else "Try a wider pattern, like '*name*'."
        return NoMatch(f"no function matches '{self.text.strip()}'", hint)

    def _select(self, functions: list[DartFunction], name: Matcher) -> list[int]:
        is_in_place = cache(self._is_in_place)
        lines = {
            index: each.line
            for index, each in enumerate(functions)
            if is_in_place(each.library, each.script) and any(map(name, _spellings(each)))
        }
        # A line tells closures of one name apart: the last to begin by that line holds it.
        last = max((line for line in lines.values() if line and line <= self._line), default=None)
        return [index for index, line in lines.items() if last in (None, line)]

    def _is_in_place(self, library: str, script: str | None) -> bool:
        uris = map(unquote, (library, script or ""))
        return any(self._whole_uri(uri) or self._uri_end(uri) for uri in uris)


def _spellings(function: DartFunction) -> list[str]:
    names = [function.name, function.qualified_name]
    if ":" in function.name:  # source code and stack traces say `x` and `x=`, not `get:x`, `set:x`
        names += [_ACCESSOR.sub(lambda m: f"{m[1]}=" if m[1] else "", name) for name in names]
    return [*names, function.class_name] if function.class_name else names
