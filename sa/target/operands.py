"""The addresses that an instruction touches, given the registers before it."""

import re
from typing import NamedTuple

from sa.target.disassembler import MachineInstruction

_IN_BRACKETS = re.compile(r"(?<![fg]s:)\[([^\]]+)\]")
_TERM = re.compile(r"([-+,]?) *#?(-?\w+)(?:\*(\d))?")


class MemoryOperand(NamedTuple):
    address: int
    base: str | None  # the register that the rest is added to


def memory_operands(
    instruction: MachineInstruction, registers: dict[str, int]
) -> list[MemoryOperand]:
    """Those that are plain sums, as x86-64's and most of AArch64's are."""
    known = registers | {"rip": instruction.end}
    sums = (_sum(each, known) for each in _IN_BRACKETS.findall(instruction.operands))
    operands = [each for each in sums if each]
    if instruction.mnemonic in ("push", "call") and "rsp" in registers:
        operands.append(MemoryOperand(registers["rsp"] - 8, "rsp"))
    return operands


def _sum(text: str, registers: dict[str, int]) -> MemoryOperand | None:
    total, base = 0, None
    for sign, term, scale in _TERM.findall(text):
        if term in registers:
            value, base = registers[term], base or (None if scale else term)
        elif term.lstrip("-")[0].isdigit():
            value = int(term, 0)
        else:
            return None
        total += (-value if sign == "-" else value) * int(scale or 1)
    return MemoryOperand(total % (1 << 64), base)
