"""Method names the way people type and paste them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Protocol, TypeVar

from sa.errors import NoMatch

_PRIMITIVES = {
    "B": "byte", "C": "char", "D": "double", "F": "float", "I": "int",
    "J": "long", "S": "short", "Z": "boolean", "V": "void",
}  # fmt: skip
_TYPE = r"\[*(?:[BCDFIJSZ]|L[^;]+;)"
_PARAMETERS = re.compile(rf"\(((?:{_TYPE})*)\)")
# The others are compiled when they are used, which in most runs is never.
_DESCRIPTOR = rf"\((?:{_TYPE})*\)(?:{_TYPE}|V)"
_FRAME_PLACE = (
    r"\((?:.*:\d+|[^()]*(?:\.[a-z]\w*|Native Method|Unknown Source[^()]*)|(?:[^()]*/)?<\w+>)\)"
)
# What a stack trace puts before the class: "app//", "java.base/", "loader/module@1.0/".
_FRAME_ORIGIN = r"^(?:[^/]*/)?[^/]*/(?=[^/]*\.[^/]*(?:/(?:0x)?[0-9a-f]+\.[^/]*)?$)"
_HIDDEN_SUFFIX = r"(?:[/+](?:0x)?[0-9a-f]+)?"
_MAX_LENGTH = 4096
_QUOTES = " \t\r\n'\"`‘’“”"
# What may stand right before a whole class name, and after a method's name if no bracket does.
_BEFORE_CLASS = rf"(?:\A[{_QUOTES}]*|\s|//|[.@][^/\s]*/)\Z"
_AFTER_NAME = rf"[{_QUOTES}]*\Z|\s+(?:@ ?\d|at (?:bci|line) \d|\((?:OSR|line \d+|\d+ bytes)\))"
_ESCAPE = r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}|0010[0-9a-f]{4}))"

Matcher = Callable[[str], object]


class _Overload(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def signature(self) -> str: ...


M = TypeVar("M", bound=_Overload)


class MethodPattern:
    """`String.charAt`, `java.lang.String::charAt`, `java/lang/String.charAt(I)C`, `com.acme.*`,
    `String.charAt(int)`, a class or a method alone, or a frame from a stack trace.

    A class matches with or without its package, and `*` stands for any text.

    A name may hold spaces, brackets or `#`, so no grammar can tell where it ends. The text is
    therefore read in two ways: parsed, and compared literally with the names that the VM has.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._spellings = _spellings(text)
        line = re.search(r":(\d{1,9})\)[^()]*\Z", text)
        self.line = int(line[1]) if line else None  # of a pasted frame; it tells overloads apart
        self._signature: Matcher = _anything
        name, bracket, rest = tidy(text[:_MAX_LENGTH]).partition("(")
        # What comes before the name is a frame's "at", a log's columns or a declaration's types.
        # But Kotlin, Scala and Groovy allow spaces inside a method's name.
        spaced = re.search(r"\S*[.:#]\S* .*", name)
        last = (name.split() or [""])[-1]
        name = spaced[0] if spaced and not re.search(r"[.:#]", last) else last
        if bracket and not re.match(_FRAME_PLACE, bracket + rest):
            self._signature = _signature_matcher(bracket + rest)
        self._name = _without_origin(name)
        self._readings = [
            (_class_matcher(holder), _anything if method == "*" else glob(method))
            for holder, method in _readings(self._name)
        ]

    def for_class(self, class_name: str) -> Matcher | None:
        """A quick test for the method names that may match in this class, or None if none can."""
        if class_name in self._spellings:
            return _anything
        parsed, rests = self._parsed(class_name), self._after_class(class_name)
        if not rests:
            return parsed
        return lambda name: (parsed and parsed(name)) or any(it.startswith(name) for it in rests)

    def select(self, class_name: str, methods: Sequence[M]) -> list[M]:
        """Those of one class that match. `f() works` is not also taken for `f()`."""
        if class_name in self._spellings:
            return list(methods)
        rests = self._after_class(class_name)
        literal = [it for it in methods if rests and _is_spelled(rests, it.name, it.signature)]
        # A star alone is rather a wildcard than the name of an operator.
        longest = max((len(each.name) for each in literal if each.name != "*"), default=0)
        if longest:
            return [each for each in literal if len(each.name) == longest]
        if not (parsed := self._parsed(class_name)):
            return literal
        return [
            each
            for each in methods
            if (parsed(each.name) and self._signature(each.signature)) or each in literal
        ]

    def matches(self, class_name: str, name: str, signature: str) -> bool:
        parsed = self._parsed(class_name)
        if class_name in self._spellings or (
            parsed and parsed(name) and self._signature(signature)
        ):
            return True
        return _is_spelled(self._after_class(class_name), name, signature)

    def _parsed(self, class_name: str) -> Matcher | None:
        class_name = _normal(class_name)
        tests = [method for holder, method in self._readings if holder(class_name)]
        if not tests:
            return None
        if _anything in tests:
            return _anything
        return lambda name: any(test(_normal(name)) for test in tests)

    def _after_class(self, class_name: str) -> list[str]:
        """What follows wherever the text names this class, in full or without its package."""
        simple = _simple(class_name)
        return [
            rest
            for text in self._spellings
            if simple in text
            for name in {class_name, simple}
            for rest in _after(name, text)
        ]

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
    spellings = _spellings(text)
    test = _class_matcher(_without_origin(tidy(bare_class_name(text[:_MAX_LENGTH]))))
    return lambda name: name in spellings or test(_normal(name)) or _simple(name) in spellings


def bare_class_name(typed: str) -> str:
    """Without what `Class.toString()`, a descriptor, source code or a file puts around a name."""
    name = re.sub(r"^(?:class|interface)\s+|<.*>$", "", unquoted(typed))
    return (
        name[1:-1] if name.startswith("L") and name.endswith(";") else name.removesuffix(".class")
    )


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
    parameters = _PARAMETERS.match(signature)
    return re.findall(_TYPE, parameters[1]) if parameters else []


@lru_cache(1 << 14)
def parameter_list(signature: str) -> str:
    """The parameters as `sa` shows them: "(Ljava/lang/String;I)V" gives "(String, int)"."""
    return f"({', '.join(map(_simple_type, parameter_types(signature)))})"


@lru_cache(1 << 14)
def _simple_type(descriptor: str) -> str:
    return _simple(source_type(descriptor))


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
    return re.sub("[\ufeff\u200b-\u200f]", "", _normal(text)).strip(_QUOTES + wrappers)


def tidy(text: str) -> str:
    """A pasted name, without a compiler log's trimmings."""
    return re.sub(r"(\s+@\s+\d+)?\s+\(\d+ bytes\).*|\s+(?=\()", "", unquoted(text))


def _spellings(text: str) -> set[str]:
    """The text as it is, trimmed, and without the escapes that stand for unprintable letters."""
    unescaped = re.sub(_ESCAPE, lambda found: chr(int(found[1] or found[2] or found[3], 16)), text)
    unescaped = unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return {form for each in (text, unescaped) for form in (each, each.strip(), unquoted(each))}


def _after(class_name: str, text: str) -> Iterator[str]:
    for separator in (".", "::", "#"):
        at = -1
        while (at := text.find(class_name + separator, at + 1)) >= 0:
            if re.search(_BEFORE_CLASS, text[max(at - 200, 0) : at]):
                yield text[at + len(class_name) + len(separator) :]


def _is_spelled(rests: list[str], name: str, signature: str) -> bool:
    """Whether one of the texts is this name, followed by nothing or by what fits the method."""
    return any(
        re.match(_AFTER_NAME, tail)
        or tail.startswith(signature if re.match(_DESCRIPTOR, tail) else parameter_list(signature))
        or re.match(_FRAME_PLACE, tail)
        for rest in rests
        if rest.startswith(name)
        for tail in [rest[len(name) :]]
    )


def _without_origin(name: str) -> str:
    """Drop a module or loader before a dotted name, but not the package of `java/lang/Foo.bar`."""
    origin = re.match(_FRAME_ORIGIN, name)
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
    if exact := re.match(_DESCRIPTOR, text.replace(".", "/")):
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
