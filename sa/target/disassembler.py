"""Machine code as instructions, through capstone."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from sa.schema import SHOWN, json_form
from sa.target.arch import AARCH64, PPC64LE, X86_64, Arch

UNKNOWN = ".byte"  # the mnemonic of bytes that are no known instruction
_CHUNK = 4096  # capstone decodes all that it is given before it returns the first instruction
_LONGEST = 15


@json_form(mnemonic=None, operands=None, text=SHOWN)
class MachineInstruction(NamedTuple):
    """One decoded instruction."""

    address: int
    size: int
    mnemonic: str
    operands: str  # on x86-64 in Intel's order: the destination comes first

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def text(self) -> str:
        return f"{self.mnemonic} {self.operands}".rstrip()

    def __str__(self) -> str:
        return self.text


def disassemble(arch: Arch, code: bytes, address: int) -> Iterator[MachineInstruction]:
    """The instructions in `code`, which is loaded at `address`. Together they cover every byte."""
    at = 0
    while at < len(code):
        window = code[at : at + _CHUNK + _LONGEST]
        stop = address + at + _CHUNK
        for row in _engine(arch).disasm_lite(window, address + at):
            if row[0] >= stop:
                break
            yield MachineInstruction._make(row)
            at += row[1]
        if address + at < stop and (rest := code[at:]):  # less than one fixed-width instruction
            yield MachineInstruction(address + at, len(rest), UNKNOWN, f"0x{rest.hex()}")
            return


@cache
def _engine(arch: Arch) -> Any:
    import capstone

    modes = {
        X86_64: (capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        AARCH64: (capstone.CS_ARCH_ARM64, capstone.CS_MODE_LITTLE_ENDIAN),
        PPC64LE: (capstone.CS_ARCH_PPC, capstone.CS_MODE_64 | capstone.CS_MODE_LITTLE_ENDIAN),
    }
    engine = capstone.Cs(*modes[arch])
    engine.skipdata = True
    return engine
