"""Dart functions the way people type and paste them."""

import re
from urllib.parse import unquote

from sa.dart.functions import DartFunction
from sa.errors import NoMatch
from sa.patterns import _glob as glob
from sa.patterns import _tidy as tidy
from sa.patterns import nearest

_FRAME_NUMBER = re.compile(r"#\d+\s+")
_PLACE = re.compile(r"(.*?)(?::(\d+))?(?::\d+)?", re.S)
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
        uri, line = (_PLACE.findall(place) or [("", "")])[0]
        self._typed_name = name.strip().replace("::", ".")
        self._name = glob(self._typed_name or "*")
        self._whole_uri = glob(unquote(uri) or "*")
        self._uri_end = glob(f"*/{unquote(uri).lstrip('/')}")
        self._line = int(line[:10]) if line else None

    def matches(self, function: DartFunction) -> bool:
        return any(map(self._name, _spellings(function))) and any(
            self._whole_uri(uri) or self._uri_end(uri)
            for uri in map(unquote, (function.library, function.script or ""))
        )

    def nearest_to_line(self, matches: list[DartFunction]) -> set[DartFunction]:
        """A line tells closures of one name apart: the last to begin by that line holds it."""
        if self._line is None:
            return set(matches)
        begun = [each.line for each in matches if each.line and each.line <= self._line]
        return {each for each in matches if not begun or each.line == max(begun)}

    def no_match(self, known: list[DartFunction]) -> NoMatch:
        is_qualified = "." in self._typed_name
        by_name = {each.qualified_name if is_qualified else each.name: each for each in known}
        near = ", ".join(str(by_name[name]) for name in nearest(self._typed_name, by_name))
        hint = f"Nearest: {near}" if near else "Try a wider pattern, like '*name*'."
        return NoMatch(f"no function matches '{self.text.strip()}'", hint)


def _spellings(function: DartFunction) -> list[str]:
    names = [function.name, function.qualified_name]
    if ":" in function.name:  # source code and stack traces say `x` and `x=`, not `get:x`, `set:x`
        names += [_ACCESSOR.sub(lambda m: f"{m[1]}=" if m[1] else "", name) for name in names]
    return [*names, function.class_name] if function.class_name else names
