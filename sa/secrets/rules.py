"""Which characters of the VM's own texts may be secret. Each rule gives their ranges."""

import re
from collections.abc import Iterable, Iterator

Range = tuple[int, int]

_NAMES_CODE = re.compile(
    r"-XX:\w+=-?[\d.]+[kmgtKMGT]?"
    r"|-XX:(Compile(Command|Only)|\w+(Mode|Heuristics)|NativeMemoryTracking)=.*"
    r"|--(add-\w+|enable-native-access|illegal-access|sun-misc-unsafe-memory-access)=.*",
    re.DOTALL,
)
_NAMES_FILES = re.compile(
    r"-XX:\w+(File|Path)=.*|-Xlog:.*|--(module-path|patch-module)=.*", re.DOTALL
)
_VALUE = re.compile(r"(?:-Xrun[^:]*:|[^=]*=)(.+)", re.DOTALL)
# The VM cuts an event off at a fixed length, so what follows the message may be missing.
_THROWN = re.compile(
    r"Exception <a '[^']*'[^:>]*: (.*?)"
    r"(?:> \(0x[0-9a-f]+\)\s+thrown (?:at )?\[[^\]\s]*, line \d+\]\s*)?",
    re.DOTALL,
)
_FAILED_LIBRARY = re.compile(r"Loading shared library (.* failed, .*|.{200,})", re.DOTALL)
_SOUGHT_LIBRARY = re.compile(r"Attempting to load shared library (.*)", re.DOTALL)
_SOUGHT_CLASS = re.compile(r"[Ll]oading class (.*?)(?: done)?\s*", re.DOTALL)
# The first is what -XX:AbortVMOnException says, and the second is Throwable.toString().
_IN_FATAL_ERROR = re.compile(
    r"(?:\bSaw [^\s:]+|\w[./][\w$]*(?:Exception|Error|Throwable)): (.*?)(?:, aborting)?\s*\Z",
    re.DOTALL,
)


def mask(text: str, ranges: Iterable[Range]) -> str:
    """With an asterisk for each character in these ranges."""
    for start, end in ranges:
        text = text[:start] + "*" * (end - start) + text[end:]
    return text


def names_code(option: str) -> bool:
    """Whether an option's value is a number, a keyword, or the name of a method or module."""
    return _NAMES_CODE.fullmatch(option) is not None


def option_value(option: str) -> Iterator[Range]:
    """Any value that is not known to be harmless is free text, as that of OnError is."""
    if not (names_code(option) or _NAMES_FILES.fullmatch(option)):
        yield from _group(_VALUE.fullmatch(option))


def program_arguments(command: str) -> Iterator[Range]:
    """The VM joins the arguments by spaces, so only the first word is surely none of them."""
    if 0 < (start := command.find(" ") + 1) < len(command):
        yield start, len(command)


def event_message(event: str) -> Iterator[Range]:
    """An exception's message, or the library that an UnsatisfiedLinkError would name."""
    for pattern in (_THROWN, _FAILED_LIBRARY, _SOUGHT_LIBRARY):
        yield from _group(pattern.fullmatch(event))


def sought_class(event: str) -> Iterator[Range]:
    """The name that was looked up. If there is no such class, it is an exception's message."""
    return _group(_SOUGHT_CLASS.fullmatch(event))


def message_in_fatal_error(message: str) -> Iterator[Range]:
    return _group(_IN_FATAL_ERROR.search(message))


def _group(found: re.Match[str] | None) -> Iterator[Range]:
    if found and found[1]:
        yield found.span(1)
