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
from sa.types import per_vm

WATCHER = "VM Periodic Task Thread"
_NAME = re.compile(r"[A-Za-z][ -~]{2,63}")
_CONSTANT_NAME = re.compile(r"(?!Unknown )[A-Z][\w ]+ Thread", re.A)
_MAX_VIRTUALS = 48
_CODE = struct.Struct("<6I")  # enough for any prologue and the load of an address
_LEA_RAX = re.compile(rb"[^\xc3]*?\x48\x8d\x05(....)", re.S)  # before any `ret`
_ADRP_X0, _ADD_X0, _RET = 0x90000000, 0x91000000, 0xD65F03C0


def vm_thread_name(vm: HotSpot, thread: int) -> str | None:
    """For the address of a Thread that is no JavaThread."""
    with suppress(Damaged):
        known, vtable = _names_by_vtable(vm), vm.target.word(thread)
        if vtable not in known:
            known[vtable] = _name_in_code(vm, vtable)
        if known[vtable]:
            return known[vtable]
    with suppress(Damaged):
        text = vm.target.word(thread + vm.types["NamedThread"]["_name"].offset)
        if _NAME.fullmatch(name := vm.target.c_string(text, 4096)):
            return name
    return None


@per_vm
def _names_by_vtable(vm: HotSpot) -> dict[int, str | None]:
    return {}


def _name_in_code(vm: HotSpot, vtable: int) -> str | None:
    """The name that one of the functions begins by loading as its result."""
    libjvm = range(vm.libjvm.base, vm.libjvm.end)
    # The next class's vtable begins with a zero.
    for function in takewhile(libjvm.__contains__, words_at(vm.target, vtable, _MAX_VIRTUALS)):
        with suppress(Damaged):
            text = _address_loaded(vm, function) or 0
            if text in libjvm and _CONSTANT_NAME.fullmatch(name := vm.target.c_string(text, 4096)):
                return name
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
