"""Whether a VM has thrown an OutOfMemoryError, and of which kind.

No one place records that. The message of a fatal error and the ring of recent exceptions have the
error's text. Two traces outlast the ring: the VM's counters, which need libjvm's symbols, and what
throwing leaves behind in java.nio.Bits.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

from sa.errors import Damaged, Unsupported, withhold_notices
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import Tag
from sa.oops.loaders import boot_class
from sa.oops.metaspace import metaspace_by_loader, metaspace_spans
from sa.oops.method import Method
from sa.runtime.direct_memory import BITS
from sa.runtime.events import recent_events
from sa.schema import json_form

T = TypeVar("T")
OutOfMemoryKind = Literal["heap", "metaspace", "direct", "threads", "native"]

_ERROR = "java/lang/OutOfMemoryError"
_IN_EVENT = re.compile(rf"Exception <a '{_ERROR}'(?:\{{\w*\}})?: ([^>\n]*)")
_IN_FATAL_ERROR = re.compile(r"OutOfMemory encountered: (.*)")
_KINDS: dict[OutOfMemoryKind, str] = {
    "heap": "Java heap space|GC overhead limit",
    "metaspace": "Metaspace|Compressed class space",
    "direct": r"(Cannot reserve \d+ bytes of )?direct buffer memory",
    "threads": "unable to create (new )?native thread",
    "native": "Unable to allocate|Map failed|C heap space",
}
_VERBS: dict[OutOfMemoryKind, list[str]] = {
    "heap": ["leaks"],
    "metaspace": ["leaks", "--loaders"],
    "direct": ["footprint"],
    "threads": ["threads", "--group"],
    "native": ["footprint"],
}
_REPORTED = "_ZZ25report_java_out_of_memoryPKcE22out_of_memory_reported"
_NEARLY_FULL = 0.8


@json_form(next_command="next")
class OutOfMemory(NamedTuple):
    """One kind of OutOfMemoryError that the VM has thrown at some time."""

    kind: OutOfMemoryKind
    message: str | None  # the error's own, if the VM still has it
    next_command: str  # quoted for a shell


def out_of_memory_errors(vm: HotSpot, fatal_message: str | None) -> list[OutOfMemory]:
    """The one that ended the VM first, then the most recent. It may miss an old one."""
    fatal = _IN_FATAL_ERROR.search(fatal_message or "")
    messages = [fatal[1]] if fatal else []
    messages += _if_readable(lambda: _recent_messages(vm))
    found: dict[OutOfMemoryKind, str | None] = {}
    for message in messages:
        if kind := _kind_of(message):
            found.setdefault(kind, message)
    older = _if_readable(lambda: _refused_by_bits(vm))
    if not messages:  # the counters cannot tell one kind beside another
        older += _if_readable(lambda: _counted(vm))
    found |= {kind: None for kind in older if kind not in found}
    target = str(vm.target.pid) if vm.target.is_live else vm.target.name
    return [
        OutOfMemory(kind, message, shlex.join(["sa", verb, target, *options]))
        for kind, message in found.items()
        for verb, *options in [_VERBS[kind]]
    ]


def verb_after(fatal_message: str | None) -> list[str] | None:
    """The verb to run next, with its options, if this error is an OutOfMemoryError."""
    fatal = _IN_FATAL_ERROR.search(fatal_message or "")
    return _VERBS[kind] if fatal and (kind := _kind_of(fatal[1])) else None


def _kind_of(message: str) -> OutOfMemoryKind | None:
    return next((it for it, words in _KINDS.items() if re.match(words, message, re.I)), None)


def _if_readable(read: Callable[[], Iterator[T]]) -> list[T]:
    with suppress(Damaged, Unsupported), withhold_notices():
        return list(read())
    return []


def _recent_messages(vm: HotSpot) -> Iterator[str]:
    matches = (_IN_EVENT.match(event.text) for event in reversed(recent_events(vm)))
    return (match[1] for match in matches if match)


def _refused_by_bits(vm: HotSpot) -> Iterator[OutOfMemoryKind]:
    """Compiled code does not count what it throws, and a CDS archive resolves classes unasked."""
    if not (bits := boot_class(vm, BITS)):
        return
    methods = (Method(vm, address) for address in bits.method_addresses)
    counters = next((each.counters for each in methods if each.name == "reserveMemory"), None)
    pool = bits.constants
    resolved = (pool.class_name(index) for index, tag in enumerate(pool.tags) if tag == Tag.CLASS)
    if (counters and counters.throwout_count) or (
        _ERROR in resolved and any(bits.address in span for span in metaspace_spans(vm))
    ):
        yield "direct"


def _counted(vm: HotSpot) -> Iterator[OutOfMemoryKind]:
    """The counter for the heap has all that the VM itself threw, in old VMs even for metaspace."""

    def count(kind: str) -> int:
        name = f"_out_of_memory_error_{kind}_errors"
        address = vm.libjvm.symbols.address_of(f"_ZN10Exceptions{len(name)}{name}E")
        return vm.target.u32(address) if address else 0

    if count("metaspace") or count("class_metaspace"):
        yield "metaspace"
    elif count("java_heap") and (reported := vm.libjvm.symbols.address_of(_REPORTED)):
        if vm.target.u8(reported):  # which it does only for the heap and metaspace
            yield "metaspace" if _is_metaspace_full(vm) else "heap"
        else:
            yield "native"


def _is_metaspace_full(vm: HotSpot) -> bool:
    committed = sum(each.committed for each in metaspace_by_loader(vm).values())
    return 0 < _NEARLY_FULL * vm.flags.number("MaxMetaspaceSize") < committed
