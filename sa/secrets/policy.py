"""The one policy for what is made to be passed on: reports, snapshots, replay files and bundles."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Literal, get_args

from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import Tag
from sa.oops.klass import InstanceKlass, internal_names
from sa.oops.loaders import all_classes
from sa.oops.symbol import symbol_texts
from sa.secrets import rules
from sa.secrets.values import KnownValues, known_values

SecretKind = Literal[
    "system properties",
    "program arguments",
    "free-text options",
    "environment values",
    "exception messages",
    "computed strings",
]

_CUT_NAME_LENGTHS = range(15, 18)  # 15 bytes, of which the last may have become U+FFFD


class Policy:
    """Each method takes a text of the VM and gives what may be passed on, of the same length.

    With `secrets`, that is the text itself.
    """

    def __init__(self, vm: HotSpot, secrets: bool) -> None:
        self._vm = vm
        self.keeps_secrets = secrets
        self._left_out: set[SecretKind] = set()
        self._literals: dict[int, set[str]] = {}

    @property
    def left_out(self) -> tuple[SecretKind, ...]:
        """The kinds that were masked or withheld so far."""
        return tuple(kind for kind in get_args(SecretKind) if kind in self._left_out)

    @cached_property
    def known_values(self) -> KnownValues:
        return known_values(self._vm)

    def allows(self, kind: SecretKind) -> bool:
        """Whether to include something that is secret as a whole. If not, that is noted."""
        if not self.keeps_secrets:
            self._left_out.add(kind)
        return self.keeps_secrets

    def option(self, option: str) -> str:
        """One option of the VM, such as -Dname=value."""
        if rules.names_code(option):
            return option
        kind: SecretKind = "system properties" if option.startswith("-D") else "free-text options"
        return self.name(self._masked(option, rules.option_value(option), kind))

    def command(self, command: str) -> str:
        """The main class or jar, followed by the program's arguments."""
        return self._masked(command, rules.program_arguments(command), "program arguments")

    def event(self, text: str) -> str:
        """An entry of the VM's event log."""
        sought = rules.sought_class(text)
        unknown = ((at, end) for at, end in sought if text[at:end] not in self._class_names)
        return self._masked(text, [*rules.event_message(text), *unknown], "exception messages")

    def fatal_message(self, message: str) -> str:
        """The message of an error that the VM found itself."""
        ranges = rules.message_in_fatal_error(message)
        return self.name(self._masked(message, ranges, "exception messages"))

    def name(self, text: str) -> str:
        """A name that the program chose, as of a thread. It may repeat a value, or part of one."""
        if self.keeps_secrets:
            return text
        return self._masked(text, self.known_values.find(text), "environment values")

    def kernel_name(self, text: str) -> str:
        """A thread's name that may be the kernel's, which is cut short even inside a value."""
        if self.keeps_secrets or len(text.encode(errors="replace")) not in _CUT_NAME_LENGTHS:
            return self.name(text)
        ranges = [*self.known_values.find(text), *self.known_values.find_cut(text)]
        return self._masked(text, ranges, "environment values")

    def quoting(self, sentence: str) -> str:
        """A sentence of `sa` that has the names of sampled threads in double quotes."""
        return re.sub(r'"(.*?)"', lambda it: f'"{self.kernel_name(it[1])}"', self.name(sentence))

    def static_string(self, holder: InstanceKlass, text: str) -> str:
        """The value of a static field. A literal of its class is in the class file anyway."""
        if self.keeps_secrets or not text or text in self._literals_of(holder):
            return text
        self._left_out.add("computed strings")
        return "*" * (len(text.encode("utf-16-le", "surrogatepass")) // 2)  # as Java counts

    def _masked(self, text: str, ranges: Iterable[rules.Range], kind: SecretKind) -> str:
        found = list(ranges)
        return text if not found or self.allows(kind) else rules.mask(text, found)

    def _literals_of(self, holder: InstanceKlass) -> set[str]:
        if holder.address not in self._literals:
            pool = holder.constants
            strings = (index for index, tag in enumerate(pool.tags) if tag == Tag.STRING)
            symbols = [pool.slot(index) & ~1 for index in strings]  # the bit marks a patched one
            self._literals[holder.address] = set(symbol_texts(self._vm, symbols).values())
        return self._literals[holder.address]

    @cached_property
    def _class_names(self) -> set[str]:
        return set(internal_names(self._vm, all_classes(self._vm)).values())
