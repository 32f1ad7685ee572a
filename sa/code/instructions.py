"""An nmethod's machine code as instructions, each with what it is known to do."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from sa.code.blob import NMethod
from sa.code.cache import code_heaps
from sa.code.machine import TRACKERS, Effect
from sa.errors import bounded
from sa.hotspot.vm import HotSpot
from sa.target.arch import X86_64
from sa.target.disassembler import UNKNOWN, MachineInstruction, disassemble
from sa.types import per_vm

# On x86 a patch can be shorter than the instruction under it, whose rest would derail the decoder:
# the jump that closes an entry, and the trap after a call in deoptimized code.
_X86_ENTRY_PATCH = re.compile(rb"\xe9....([\x80-\xff]\xff|\0\0(?=\x48\x89)|...\0\0(?=\x41))", re.S)
_X86_CALL_PATCH = b"\x0f\xff\0"
_X86_CALL_PATCH_SIZE = 8


class MachineCode:
    """A copy of an nmethod's constants and code."""

    def __init__(self, nmethod: NMethod) -> None:
        self.nmethod = nmethod
        self._begin = nmethod.content_begin
        self._content = nmethod.read_section(range(self._begin, nmethod.code_end))
        size = bounded(nmethod.code_begin - self._begin, len(self._content), "a constant section")
        self.constants = range(self._begin, self._begin + size)
        self.code = range(nmethod.code_begin, nmethod.code_end)

    def bytes_at(self, address: int, size: int) -> bytes:
        return self._content[address - self._begin : address - self._begin + size]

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
        tracker = TRACKERS[vm.target.arch](_code_cache_start(vm), self._literal_at)
        inside = {at for at in (*boundaries, *self.labels) if at in self.code}
        cuts = sorted({self.code.start, *inside, self.code.stop})
        return tracker.run(each for piece in pairwise(cuts) for each in self._decode(*piece))

    def _decode(self, begin: int, end: int) -> Iterator[MachineInstruction]:
        arch, code = self.nmethod.vm.target.arch, self.bytes_at(begin, end - begin)
        rest = self._overwritten(code, begin) if arch is X86_64 else None
        if rest:
            yield from disassemble(arch, code[: rest.start], begin)
            left = code[rest.start : rest.stop]
            yield MachineInstruction(begin + rest.start, len(left), UNKNOWN, f"0x{left.hex()}")
            code, begin = code[rest.stop :], begin + rest.stop
        yield from disassemble(arch, code, begin)

    def _overwritten(self, code: bytes, address: int) -> range | None:
        if address == self.nmethod.verified_entry and (patch := _X86_ENTRY_PATCH.match(code)):
            return range(*patch.span(1))
        return range(_X86_CALL_PATCH_SIZE) if code.startswith(_X86_CALL_PATCH) else None

    def _literal_at(self, address: int) -> int | None:
        """Processors without wide immediates load them from the constants, stubs or tables."""
        if self._begin <= address <= self.code.stop - 8:
            return int.from_bytes(self.bytes_at(address, 8), "little")
        if 0 <= address - self.nmethod.address <= self.nmethod.size - 8:
            return self.nmethod.vm.target.word(address)
        return None


@per_vm
def _code_cache_start(vm: HotSpot) -> int:
    return min((heap.memory.low for heap in code_heaps(vm)), default=0)
