"""An nmethod's machine code as instructions, each with what it is known to do."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from sa.code.blob import NMethod
from sa.code.cache import code_cache_span
from sa.code.machine import TRACKERS, Effect
from sa.errors import bounded
from sa.target.arch import X86_64
from sa.target.disassembler import UNKNOWN, MachineInstruction, disassemble
from sa.types.cached import cached_property

# The jump that closes an entry, and what it leaves of a stack bang, a `sub rsp` or a `movabs`.
_X86_CLOSED_ENTRY = re.compile(rb"\xe9....([\x80-\xff]\xff|\0\0(?=\x48\x89)|...\0\0(?=\x41))", re.S)
# C1's stub for what is not linked yet: the length of the site, a call, and a jump back to the site.
_X86_PATCHING_STUB = re.compile(rb"\xb8\0..(.)\xe8....(?:\x0f\x1f\x84.{5})?\xe9(....)", re.S)
_X86_DEOPT_TRAP, _X86_TRAPPED_NOP_SIZE = b"\x0f\xff\0", 8  # after a call in deoptimized code
_X86_JUMP, _X86_JUMP_SIZE = b"\xe9", 5


class MachineCode:
    """A copy of an nmethod's constants and code."""

    def __init__(self, nmethod: NMethod) -> None:
        self.nmethod = nmethod
        self._begin = nmethod.content_begin
        self.content = nmethod.read_section(range(self._begin, nmethod.code_end))
        size = bounded(nmethod.code_begin - self._begin, len(self.content), "a constant section")
        self.constants = range(self._begin, self._begin + size)
        self.code = range(nmethod.code_begin, nmethod.code_end)

    def bytes_at(self, address: int, size: int) -> bytes:
        return self.content[address - self._begin : address - self._begin + size]

    @cached_property
    def labels(self) -> dict[int, str]:
        """The places that the VM itself has a name for."""
        nmethod = self.nmethod
        labels = {nmethod.entry: "entry"} if not nmethod.is_osr else {}
        if nmethod.is_osr:
            labels[nmethod.osr_entry] = "OSR entry"
        else:
            labels[nmethod.verified_entry] = "verified entry"
        labels[nmethod.code_begin + nmethod.instructions_size] = "stubs"
        if nmethod.tier:
            labels[nmethod.exception_handler] = "exception handler"
            labels |= dict.fromkeys(nmethod.deopt_handlers, "deoptimization handler")
        return {address: label for address, label in labels.items() if address in self.code}

    def effects(self, boundaries: list[int]) -> Iterator[Effect]:
        """Decoding starts afresh at each of `boundaries`, so data in the code spoils little."""
        vm = self.nmethod.vm
        tracker = TRACKERS[vm.target.arch](code_cache_span(vm).start, self._literal_at)
        remnants = set(self._x86_remnants(boundaries)) if vm.target.arch is X86_64 else set()
        marks = (*boundaries, *self.labels, *chain(*remnants))
        cuts = sorted({self.code.start, *(at for at in marks if at in self.code), self.code.stop})
        return tracker.run(
            chain.from_iterable(self._decode(*piece, piece in remnants) for piece in pairwise(cuts))
        )

    def _decode(self, begin: int, end: int, is_remnant: bool) -> Iterable[MachineInstruction]:
        code = self.bytes_at(begin, end - begin)
        if is_remnant:
            return [MachineInstruction(begin, len(code), UNKNOWN, f"0x{code.hex()}")]
        return disassemble(self.nmethod.vm.target.arch, code, begin)

    def _x86_remnants(self, boundaries: list[int]) -> Iterator[tuple[int, int]]:
        """What patches have left of longer instructions. It would derail the decoder."""
        content, begin = self.content, self._begin
        if entry := _X86_CLOSED_ENTRY.match(content, self.nmethod.verified_entry - begin):
            yield begin + entry.start(1), begin + entry.end(1)
        for stub in _X86_PATCHING_STUB.finditer(content):
            site = begin + stub.end() + int.from_bytes(stub[2], "little", signed=True)
            if self.bytes_at(site, 1) == _X86_JUMP:
                yield site + _X86_JUMP_SIZE, site + stub[1][0]
        for at in boundaries:
            if content.startswith(_X86_DEOPT_TRAP, at - begin):
                yield at, at + _X86_TRAPPED_NOP_SIZE

    def _literal_at(self, address: int) -> int | None:
        """Processors without wide immediates load them from the constants, stubs or tables."""
        if self._begin <= address <= self.code.stop - 8:
            return int.from_bytes(self.bytes_at(address, 8), "little")
        if 0 <= address - self.nmethod.address <= self.nmethod.size - 8:
            return self.nmethod.vm.target.word(address)
        return None
