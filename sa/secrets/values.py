"""The values that a VM was started with, so that they are known where the program repeats them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.launch import java_command, vm_arguments
from sa.hotspot.vm import HotSpot
from sa.secrets import rules
from sa.target import elf
from sa.target.base import Target
from sa.target.memory import Span

_MAX_START_STRINGS = 8 << 20
# A shorter value would be found by chance, which is worth it only for what is called a password.
_LEAST, _LEAST_PASSWORD = 8, 4
_VARIABLE = re.compile(r"(\w[\w.-]*)=(.*)", re.DOTALL)
_USUAL_NAME = re.compile(r"_|.*(PATH|HOME|DIR)|(OLD)?PWD|SHELL|TERM|LANG|LC_\w+")
_USUAL_VALUE = re.compile(r"[/.].*|[\w-]+\.UTF-8|xterm.*", re.DOTALL)
_FIELD = re.compile(r"""[^\s:;,=&@?/|"'(){}\[\]<>]+""")
_WORD_WITH_DIGIT = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)[^\W_]+")
_PASSWORD = re.compile(
    r"""(?:pass|pwd|secret|token|key|pin)\w{0,20}["']?[=: ] ?["']?([^\s;,&"']+)"""
    r"|://[^\s:/@]*:([^\s/]+)@",
    re.IGNORECASE,
)


def start_strings(target: Target) -> Span:
    """Where the kernel put the arguments and the environment: at the top of the first stack."""
    vector = elf.parse_tags(target.auxv)
    start, end = vector.get(elf.AT_RANDOM, 0), vector.get(elf.AT_EXECFN, 0)
    return (start, end) if 0 < end - start < _MAX_START_STRINGS else (0, 0)


class KnownValues:
    """Values and their parts, such as the password in a URL."""

    def __init__(self, settings: Iterable[tuple[str, str]]) -> None:
        """Each setting is a name, such as "DB_URL=" or "-Dtoken=", and its value."""
        parts = {part for name, value in settings for part in _parts(name, value)}
        self._by_start: dict[str, list[str]] = defaultdict(list)
        for part in parts:
            if part.strip("* "):  # a snapshot's values are masks already
                self._by_start[part[:_LEAST_PASSWORD]].append(part)

    def __iter__(self) -> Iterator[str]:
        return (part for parts in self._by_start.values() for part in parts)

    def find(self, text: str) -> Iterator[rules.Range]:
        for at in range(len(text) - _LEAST_PASSWORD + 1):
            for part in self._by_start.get(text[at : at + _LEAST_PASSWORD], ()):
                if text.startswith(part, at):
                    yield at, at + len(part)

    def find_cut(self, name: str) -> Iterator[rules.Range]:
        """What is left of values in a name that lacks its end, or its middle where ".." stands."""
        head, _, tail = name.rstrip("\ufffd").partition("..")
        for at in range(len(head) - _LEAST_PASSWORD + 1):
            if any(part.startswith(head[at:]) for part in self):
                yield at, len(head)
        for end in range(_LEAST_PASSWORD, len(tail) + 1):
            if any(part.endswith(tail[:end]) for part in self):
                yield len(head) + 2, len(head) + 2 + end


def known_values(vm: HotSpot) -> KnownValues:
    settings: list[tuple[str, str]] = []
    with suppress(Damaged):
        settings += _environment(vm.target)
    with suppress(Damaged):
        for option in vm_arguments(vm):
            settings += [(option[:at], option[at:]) for at, _ in rules.option_value(option)]
    with suppress(Damaged):
        command = java_command(vm) or ""
        settings += [("", command[at:]) for at, _ in rules.program_arguments(command)]
    return KnownValues(settings)


def _environment(target: Target) -> Iterator[tuple[str, str]]:
    start, end = start_strings(target)
    for entry in target.read(start, end - start).decode(errors="replace").split("\0"):
        if variable := _VARIABLE.fullmatch(entry):
            name, value = variable.groups()
            if value.lstrip().startswith(("-D", "-X")):  # options, as in JAVA_OPTS
                for option in value.split():
                    yield from ((option[:at], option[at:]) for at, _ in rules.option_value(option))
            elif not (_USUAL_NAME.fullmatch(name) and _USUAL_VALUE.fullmatch(value)):
                yield f"{name}=", value


def _parts(name: str, value: str) -> Iterator[str]:
    parts = [value, *value.split(), *_FIELD.findall(value), *_WORD_WITH_DIGIT.findall(value)]
    yield from (part for part in parts if len(part) >= _LEAST)
    passwords = map("".join, _PASSWORD.findall(name + value))
    yield from (part for part in passwords if len(part) >= _LEAST_PASSWORD)
