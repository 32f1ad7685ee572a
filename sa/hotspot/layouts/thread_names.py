"""The names of the threads that run no Java code.

Most are NamedThreads, which point to their name. The others have it in the code of their virtual
`name()`. The watcher ends where that pointer would begin, so that word is stale memory.
"""

import re
import struct
from contextlib import suppress
from itertools import pairwise, takewhile

from sa.errors import Damaged
from sa.hotspot.layouts.probing import words_at
from sa.hotspot.vm import HotSpot
from sa.target.arch import AARCH64, X86_64

WATCHER = "VM Periodic Task Thread"
_NAME = re.compile(r"(?!Unknown [Tt]hread)[A-Za-z][ -~]{2,63}")
_MAX_VIRTUALS = 48
_CODE = struct.Struct("<6I")  # enough for any prologue and the load of an address
_LEA_RAX = re.compile(rb"[^\xc3]*?\x48\x8d\x05(....)", re.S)  # before any `ret`
_ADRP_X0, _ADD_X0, _RET = 0x90000000, 0x91000000, 0xD65F03C0


def vm_thread_names(vm: HotSpot, threads: list[int]) -> list[str | None]:
    """For the addresses of all such Threads, in the order in which they were started."""
    vtables = [_vtable(vm, thread) for thread in threads]
    slots = (  # every VM has a watcher, which it starts late
        slot
        for vtable in dict.fromkeys(reversed(vtables))
        for slot, function in enumerate(vtable)
        if _text_returned(vm, function) == WATCHER
    )
    slot = next(slots, _MAX_VIRTUALS)
    return [
        (slot < len(vtable) and _text_returned(vm, vtable[slot])) or _name_field(vm, thread)
        for thread, vtable in zip(threads, vtables, strict=True)
    ]


def _vtable(vm: HotSpot, thread: int) -> tuple[int, ...]:
    """The next class's begins with a zero."""
    return tuple(takewhile(bool, words_at(vm.target, vm.target.word(thread), _MAX_VIRTUALS)))


def _name_field(vm: HotSpot, thread: int) -> str | None:
    with suppress(Damaged):
        text = vm.target.word(thread + vm.types["NamedThread"]["_name"].offset)
        if text % 8 == 0 and words_at(vm.target, text, 1):
            return _name_at(vm, text)
    return None


def _text_returned(vm: HotSpot, function: int) -> str | None:
    """The name that a function of libjvm begins by loading as its result."""
    with suppress(Damaged):
        if vm.libjvm.base <= function < vm.libjvm.end and (text := _address_loaded(vm, function)):
            return _name_at(vm, text) if vm.libjvm.base <= text < vm.libjvm.end else None
    return None


def _address_loaded(vm: HotSpot, function: int) -> int | None:
    code = vm.target.read(function, _CODE.size)
    if vm.target.arch is X86_64 and (lea := _LEA_RAX.match(code)):
        return function + lea.end() + int.from_bytes(lea[1], "little", signed=True)
    if vm.target.arch is AARCH64:
        before_return = takewhile(_RET.__ne__, _CODE.unpack(code))
        for index, (adrp, add) in enumerate(pairwise(before_return)):
            if adrp & 0x9F00001F == _ADRP_X0 and add & 0xFFC003FF == _ADD_X0:
                pages = ((adrp >> 3 & 0x1FFFFC | adrp >> 29 & 3) ^ 1 << 20) - (1 << 20)
                page: int = (function + 4 * index >> 12) + pages
                return page << 12 | int(add >> 10 & 0xFFF)
    return None


def _name_at(vm: HotSpot, address: int) -> str | None:
    name = vm.target.c_string(address, 4096)
    return name if _NAME.fullmatch(name) else None
