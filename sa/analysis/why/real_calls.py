"""The calls that are left in C2's code: what it did not inline.

A missing scope proves nothing, since a small inlined method may leave none, and a scope at a call's
bytecode may be only a trap. But each real call has an entry in the table of exception handlers.
"""

import struct
from contextlib import suppress
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.code.cache import nmethods
from sa.code.scopes import DebugInfo
from sa.errors import Damaged, bounded, incomplete
from sa.hotspot.vm import HotSpot

_ENTRY = struct.Struct("<3i")  # a call's count of handlers and return offset, or one handler


class RealCall(NamedTuple):
    compile_id: int
    depth: int  # of the calling method in the inline tree; 0 for the root


class _WithHandlers(NMethod):
    def return_offsets(self) -> list[int]:
        if self._is_split:
            base, end = self._immutable_data, self._scopes_pcs_offset
        else:
            base, end = self.address, self._nul_chk_table_offset
        table = self.read_section(range(base + self._handler_table_offset, base + end))
        offsets, at = [], 0
        while at + _ENTRY.size <= len(table):
            handlers, offset, _ = _ENTRY.unpack_from(table, at)
            offsets.append(offset)
            at += _ENTRY.size * (1 + bounded(handlers, 0xFFFF, "the number of a call's handlers"))
        return offsets


class OptimizedCalls:
    """The tier 4 code in use. Each nmethod is decoded when it is first asked about."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._users: dict[int, list[int]] = {}  # the nmethods that name a method
        self._calls: dict[int, dict[tuple[int, int], RealCall]] = {}
        # Other compilers list only the calls that have a handler.
        for nmethod in [] if vm.flags.get("UseJVMCICompiler") else nmethods(vm):
            with suppress(Damaged):  # reading the counts has reported it
                if nmethod.tier == 4 and nmethod.state == "in_use":
                    for method in {nmethod.raw(NMethod.method), *nmethod.metadata}:
                        self._users.setdefault(method, []).append(nmethod.address)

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
                self._calls[address] = _real_calls(_WithHandlers(self._vm, address))
            except Damaged as error:
                if not self._vm.target.is_live:  # in a live VM, the code was freed meanwhile
                    incomplete(
                        f"the calls of the nmethod at {address:#x} are missing: {error.cause}"
                    )
        return self._calls[address]


def _real_calls(nmethod: _WithHandlers) -> dict[tuple[int, int], RealCall]:
    info, returns = DebugInfo(nmethod), set(nmethod.return_offsets())
    scopes = (info.scope(each.scope_offset) for each in info.pc_descs if each.pc_offset in returns)
    return {
        (scope.method_address, scope.bci): RealCall(nmethod.compile_id, len(scope.chain()) - 1)
        for scope in scopes
    }
