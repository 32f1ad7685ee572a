"""What VMError noted about a fatal error. Of its fields, the tables have the thread at most."""

import re
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts import feature_release
from sa.hotspot.vm import HotSpot

_FIRST_INTERNAL_ID = 0xE0000000  # the ids below it are signals
_MAX_SIGNAL = 64
_FIELDS = ("id", "message", "detail_msg", "thread", "filename", "lineno")
_IN_JDK_8_OBJECT = (0, 8, 16, 24, 56, 64)
_DETAIL_SIZE, _DETAIL_ALIGNMENT = 1024, 32
_SOURCE_FILE = re.compile(r"[ -~]+\.[ch]pp")


class FatalError(NamedTuple):
    signal: int | None  # None for an error that the VM found itself
    thread: int  # the address of the VM's Thread, or 0
    message: str | None  # of such an error
    source: str | None  # its file and line in HotSpot


def fatal_error(vm: HotSpot) -> FatalError | None:
    """The error that the VM died of; None if there was none, or if this VM does not tell."""
    with suppress(Damaged):
        if not (places := _places(vm)):
            return None
        at, target = dict(zip(_FIELDS, places, strict=True)), vm.target
        number, thread = target.u32(at["id"]), target.word(at["thread"])
        if 0 < number <= _MAX_SIGNAL:
            return FatalError(number, thread, None, None)
        if not 0 <= number - _FIRST_INTERNAL_ID < 16:
            return None
        detail = target.word(at["detail_msg"]) if feature_release(vm) == 8 else at["detail_msg"]
        texts = (target.word(at["message"]), detail, target.word(at["filename"]))
        *parts, file = (target.c_string(each, 1 << 16) if each else "" for each in texts)
        if _SOURCE_FILE.fullmatch(file):
            source = f"{file.rpartition('/')[2]}:{target.i32(at['lineno'])}"
            return FatalError(None, thread, ": ".join(filter(None, parts)), source)
    return None


def _places(vm: HotSpot) -> list[int] | None:
    symbols = vm.libjvm.symbols
    if feature_release(vm) == 8:
        pointer = symbols.address_of("_ZN7VMError11first_errorE")
        first = pointer and vm.target.word(pointer)
        return [first + offset for offset in _IN_JDK_8_OBJECT] if first else None
    named = [symbols.address_of(f"_ZN7VMError{len(name) + 1}_{name}E") or 0 for name in _FIELDS]
    if all(named):
        return named
    thread = vm.static_address("VMError::_thread") if vm.types.find("VMError::_thread") else 0
    if not (thread and vm.target.word(thread)):
        return None
    # As GCC lays out statics: in reverse, and the buffer aligned.
    detail = thread + _DETAIL_ALIGNMENT & -_DETAIL_ALIGNMENT
    message = detail + _DETAIL_SIZE
    return [message + 8, message, detail, thread, thread - 0x28, thread - 0x30]
