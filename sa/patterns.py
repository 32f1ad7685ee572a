"""Method names the way people type and paste them."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from sa.errors import NoMatch

_PRIMITIVES = {
    "B": "byte", "C": "char", "D": "double", "F": "float", "I": "int",
    "J": "long", "S": "short", "Z": "boolean", "V": "void",
}  # fmt: skip
_TYPE = r"\[*(?:[BCDFIJSZ]|L[^;]+;)"
_DESCRIPTOR = re.compile(rf"\((?:{_TYPE})*\)(?:{_TYPE}|V)")
_FRAME_PLACE = re.compile(r"\((?:[^():]*\.\w+(?::(\d+))?|Native Method|Unknown Source.*)\)")
# What a stack trace puts before the class: "app//", "java.base/", "loader/module@1.0/".
_FRAME_ORIGIN = re.compile(r"^(?:[^/]*/)?[^/]*/(?=[^/]*\.[^/]*(?:/(?:0x)?[0-9a-f]+\.[^/]*)?$)")
_HIDDEN_SUFFIX = r"(?:[/+](?:0x)?[0-9a-f]+)?"
_MAX_LENGTH = 4096

Matcher = Callable[[str], object]


class MethodPattern:
    """`String.charAt`, `java.lang.String::charAt`, `java/lang/String.charAt(I)C`, `com.acme.*`,
    `String.charAt(int)`, a class or a method alone, or a frame from a stack trace.

    A class matches with or without its package, and `*` stands for any text.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.line: int | None = None  # of a pasted frame; it tells overloads apart
        self._signature: Matcher = _anything
        name, bracket, rest = tidy(text[:_MAX_LENGTH]).partition("(")
        # What comes before the name is a frame's "at", a log's columns or a declaration's types.
        # But Kotlin, Scala and Groovy allow spaces inside a method's name.
        spaced = re.search(r"\S*[.:#]\S* .*", name)
        last = (name.split() or [""])[-1]
        name = spaced[0] if spaced and not re.search(r"[.:#]", last) else last
        if place := _FRAME_PLACE.match(bracket + rest):
            self.line = int(place[1]) if place[1] else None
        elif bracket:
            self._signature = _signature_matcher(bracket + rest)
        self._name = _without_origin(name)
        self._readings = [(_class_matcher(c), glob(m)) for c, m in _readings(self._name)]

    def for_class(self, class_name: str) -> Matcher | None:
        """A test for the method names that match in this class, or None if none can."""
        class_name = _normal(class_name)
        tests = [method for holder, method in self._readings if holder(class_name)]
        if not tests:
            return None
        return lambda name: any(test(_normal(name)) for test in tests)

    def accepts_signature(self, signature: str) -> bool:
        return bool(self._signature(signature))

    def matches(self, class_name: str, name: str, signature: str) -> bool:
        test = self.for_class(class_name)
        return bool(test and test(name) and self._signature(signature))

    def no_match(self, known: Iterable[tuple[str, str, str]], what: str = "method") -> NoMatch:
        """The error for a pattern that matches none of `known` (class, name, signature)."""
        by_name: dict[str, list[str]] = {}
        qualified = re.search(r"[.:#]", self._name)
        for class_name, name, signature in known:
            short = f"{_simple(class_name)}.{name}" if qualified else name
            by_name.setdefault(short, []).append(f"{class_name}.{name}{signature}")
        typed = ".".join(re.split(r"::|[./#]", self._name)[-2:])
        near = [full for short in nearest(typed, by_name) for full in by_name[short][:3]]
        hint = f"Nearest: {', '.join(near[:6])}" if near else "Try a wider pattern, like '*Name*'."
        return NoMatch(f"no {what} matches '{self.text.strip()}'", hint)


def class_matcher(text: str) -> Matcher:
    """A test for dotted class names, for what takes a class where others take a method."""
    test = _class_matcher(_without_origin(tidy(text[:_MAX_LENGTH]).removesuffix(".class")))
    return lambda name: test(_normal(name))


def nearest(typed: str, names: Iterable[str], count: int = 5) -> list[str]:
    """The names most like a mistyped one."""
    from difflib import get_close_matches

    typed = typed.lower()
    pairs = {typed[at : at + 2] for at in range(len(typed) - 1)}
    lowered = {name.lower(): name for name in names}
    # difflib is slow, so it sees only the names that share the most pairs of letters.
    likely = sorted(lowered, key=lambda name: -sum(pair in name for pair in pairs))[:300]
    return [lowered[name] for name in get_close_matches(typed, likely, count, cutoff=0.5)]


def parameter_types(signature: str) -> list[str]:
    """The descriptors of a method's parameters: "(I[J)V" gives ["I", "[J"]."""
    return re.findall(_TYPE, signature.rpartition(")")[0])


def source_type(descriptor: str) -> str:
    """A type as Java source spells it: "[Ljava/lang/String;" gives "java.lang.String[]"."""
    element = descriptor.lstrip("[")
    name = _PRIMITIVES.get(element) or element[1:-1].replace("/", ".")
    return name + "[]" * (len(descriptor) - len(element))


def _anything(text: str) -> bool:
    return True


def _normal(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def _simple(class_name: str) -> str:
    return class_name.rpartition(".")[2]


def unquoted(text: str, wrappers: str = "") -> str:
    """Drop what copying brings along: invisible marks, and quotes or `wrappers` around it."""
    return re.sub("[\ufeff\u200b-\u200f]", "", _normal(text)).strip(" \t\r\n'\"`‘’“”" + wrappers)


def tidy(text: str) -> str:
    """A pasted name, without a compiler log's trimmings."""
    return re.sub(r"(\s+@\s+\d+)?\s+\(\d+ bytes\).*|\s+(?=\()", "", unquoted(text))


def _without_origin(name: str) -> str:
    """Drop a module or loader before a dotted name, but not the package of `java/lang/Foo.bar`."""
    origin = _FRAME_ORIGIN.match(name)
    if not origin or re.match(r"(0x)?[0-9a-f]+\b", name[origin.end() :]):
        return name
    return name[origin.end() :] if re.search(r"[.@]|//", origin[0]) else name


def _readings(name: str) -> list[tuple[str, str]]:
    """The ways to split a name into a class and a method."""
    if explicit := re.fullmatch(r"(.*?)(?:::|#)(.*)", name):
        return [(explicit[1] or "*", explicit[2] or "*")]
    holder, _, method = name.rpartition(".")
    return [(name, "*"), (holder or "*", method or "*")]


def _wildcards(pieces: list[str]) -> str:
    """Join regular expressions by "any text". Atomic groups keep many stars from backtracking."""
    first, *rest = pieces
    return first + "".join(f"(?>.*?{p})" for p in rest[:-1]) + "".join(f".*{p}" for p in rest[-1:])


def glob(text: str) -> Matcher:
    return re.compile(_wildcards([re.escape(piece) for piece in text.split("*")]), re.S).fullmatch


def _class_matcher(text: str) -> Matcher:
    def piece(literal: str) -> str:
        # A typed dot also stands for the `$` of a nested class, except in "Outer.*".
        return "".join(
            ("[./]" if at == len(literal) - 1 else "[./$]") if char in "./+" else re.escape(char)
            for at, char in enumerate(literal)
        )

    body = _wildcards([piece(literal) for literal in text.split("*")])
    outer = "" if text.startswith("*") else "(?:.*[.$])?"
    return re.compile(f"{outer}{body}{_HIDDEN_SUFFIX}", re.S).fullmatch


def _signature_matcher(text: str) -> Matcher:
    if exact := _DESCRIPTOR.match(text.replace(".", "/")):
        return exact[0].__eq__
    inside = text[1:].partition(")")[0]
    if inside.strip() in ("..", "...", "*"):
        return _anything
    if re.fullmatch(f"(?:{_TYPE})+", inside):
        return lambda signature: signature.startswith(f"({inside.replace('.', '/')})")
    while "<" in inside and (erased := re.sub(r"<[^<>]*>", "", inside)) != inside:
        inside = erased
    typed = [part.replace("...", "[] ").removeprefix("final ") for part in inside.split(",")]
    tests = [_class_matcher(part.split()[0]) for part in typed if part.strip()]

    def accepts(signature: str) -> bool:
        types = [source_type(each) for each in parameter_types(signature)]
        return len(types) == len(tests) and all(t(n) for t, n in zip(tests, types, strict=True))

    return accepts
