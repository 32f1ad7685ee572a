"""How a call in compiled code finds its Java method."""

from contextlib import suppress
from itertools import islice
from typing import Literal

from sa.code.blob import NMethod
from sa.code.cache import code_cache_span
from sa.code.machine import TRACKERS
from sa.code.names import code_place
from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.target.disassembler import disassemble

# An "inline_cache" has met one class so far, and checks for it at the callee's entry.
Dispatch = Literal["direct", "inline_cache", "virtual", "interface"]

DISPATCH_BLOB = "vtable chunks"  # the VM's one name for both kinds of dispatch stub
_OF_OBJECT = (".equals", ".hashCode", ".toString")  # which are in every class's vtable
_TRANSITION_BYTES, _TRANSITION_LENGTH = 48, 12


def table_dispatch(bytecode: str, invokes: str) -> Dispatch:
    """Which table the stub behind a megamorphic call searches."""
    is_interface = bytecode == "invokeinterface" and not invokes.endswith(_OF_OBJECT)
    return "interface" if is_interface or invokes.endswith(".linkToInterface") else "virtual"


def dispatch_to(vm: HotSpot, target: int, *, may_follow: bool = True) -> Dispatch | None:
    """It is "virtual" for either table, and None for a call of the VM's runtime."""
    with suppress(Damaged):
        if not (place := code_place(vm, target)):
            return None
        blob, name = place.blob, place.name
        if isinstance(blob, NMethod):
            return "inline_cache" if target == blob.entry != blob.verified_entry else "direct"
        if name == DISPATCH_BLOB:
            return "virtual"
        if name == "InlineCacheBuffer" and may_follow:
            return dispatch_to(vm, _goal_of_transition(vm, target), may_follow=False)
        if "resolve_virtual_call" in name or "I2C/C2I" in name:
            return "inline_cache"
        if "resolve_static_call" in name or "resolve_opt_virtual_call" in name:
            return "direct"
    return None


def _goal_of_transition(vm: HotSpot, stub: int) -> int:
    """Older VMs send a call that has changed through a stub, until their next safepoint."""
    target = vm.target
    code = disassemble(target.arch, target.read(stub, _TRANSITION_BYTES), stub)
    tracker = TRACKERS[target.arch](code_cache_span(vm).start, lambda address: None)
    effects = tracker.run(islice(code, _TRANSITION_LENGTH))
    return next((each.target or 0 for each in effects if not each.falls_through), 0)
