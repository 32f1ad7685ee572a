"""The real calls in all the tier 4 code of a VM, by method and bytecode."""

from typing import NamedTuple

from sa.code.blob import NMethod
from sa.code.calls import call_scopes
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


class OptimizedCalls:
    """The tier 4 code in use. Each nmethod is decoded when it is first asked about."""

    def __init__(self, vm: HotSpot, code: CompiledCode) -> None:
        self._vm = vm
        self._users: dict[int, list[int]] = {}  # the nmethods that name a method
        self._calls: dict[int, dict[tuple[int, int], RealCall]] = {}
        # Other compilers list only the calls that have a handler.
        for address, methods in () if vm.flags.get("UseJVMCICompiler") else code.optimized.items():
            for method in methods:
                self._users.setdefault(method, []).append(address)

    def covers(self, method: int) -> bool:
        """Whether the method was compiled by C2, or inlined by it."""
        return method in self._users

    def at(self, method: int, bci: int) -> RealCall | None:
        """The real call at a bytecode. Of several copies, the one that is least deeply inlined."""
        copies = (self._calls_of(user).get((method, bci)) for user in self._users.get(method, ()))
        return min(filter(None, copies), key=lambda call: call.depth, default=None)

    def _calls_of(self, address: int) -> dict[tuple[int, int], RealCall]:
        if address not in self._calls:
            self._calls[address] = {}
            try:
                self._calls[address] = _real_calls(NMethod(self._vm, address))
            except Damaged as error:
                if not self._vm.target.is_live:  # in a live VM, the code was freed meanwhile
                    incomplete(
                        f"the calls of the nmethod at {address:#x} are missing: {error.cause}"
                    )
        return self._calls[address]


def _real_calls(nmethod: NMethod) -> dict[tuple[int, int], RealCall]:
    return {
        (scope.method_address, scope.bci): RealCall(
            nmethod.compile_id, tuple(each.method_address for each in scope.chain())
        )
        for scope in call_scopes(DebugInfo(nmethod))
    }
