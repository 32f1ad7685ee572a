"""The real calls in all the tier 4 code of a VM, by method and bytecode."""

from typing import NamedTuple

from sa.code.blob import NMethod
from sa.code.calls import call_scope_offsets
from sa.code.scopes import DebugInfo
from sa.errors import Damaged, incomplete
from sa.hotspot.vm import HotSpot
from sa.runtime.compiled_code import CompiledCode


class RealCall(NamedTuple):
    compile_id: int
    callers: tuple[int, ...]  # the calling method, and those that it is inlined into

    @property
    def depth(self) -> int:
        """Of the calling method in the inline tree; 0 for the root."""
        return len(self.callers) - 1


class _Calls(NamedTuple):
    """Those of one nmethod."""

    debug: DebugInfo
    scopes: dict[tuple[int, int], int]  # the offset of each, by method and bci

    @classmethod
    def of(cls, nmethod: NMethod) -> "_Calls":
        debug = DebugInfo(nmethod)
        return cls(debug, {debug.place(offset): offset for offset in call_scope_offsets(debug)})


class OptimizedCalls:
    """The tier 4 code in use. Each nmethod is decoded when it is first asked about."""

    def __init__(self, vm: HotSpot, code: CompiledCode) -> None:
        self._vm = vm
        self._users: dict[int, list[int]] = {}  # the nmethods that name a method
        self._calls: dict[int, _Calls | None] = {}  # None for damaged code
        # Other compilers list only the calls that have a handler.
        for address, methods in () if vm.flags.get("UseJVMCICompiler") else code.optimized.items():
            for method in methods:
                self._users.setdefault(method, []).append(address)

    def covers(self, method: int) -> bool:
        """Whether the method was compiled by C2, or inlined by it."""
        return method in self._users

    def at(self, method: int, bci: int) -> RealCall | None:
        """The real call at a bytecode. Of several copies, the one that is least deeply inlined."""
        copies = (self._call_in(user, method, bci) for user in self._users.get(method, ()))
        return min(filter(None, copies), key=lambda call: call.depth, default=None)

    def _call_in(self, nmethod: int, method: int, bci: int) -> RealCall | None:
        try:
            if nmethod not in self._calls:
                self._calls[nmethod] = _Calls.of(NMethod(self._vm, nmethod))
            calls = self._calls[nmethod]
            if not (calls and (offset := calls.scopes.get((method, bci)))):
                return None
            callers = tuple(each.method_address for each in calls.debug.scope(offset).chain())
            return RealCall(calls.debug.nmethod.compile_id, callers)
        except Damaged as error:
            self._calls[nmethod] = None
            if not self._vm.target.is_live:  # in a live VM, the code was freed meanwhile
                incomplete(f"the calls of the nmethod at {nmethod:#x} are missing: {error.cause}")
            return None
