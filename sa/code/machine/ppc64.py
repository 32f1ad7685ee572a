"""PPC64, little-endian."""

import re
from collections.abc import Callable

from sa.code.machine.tracker import WORD_MASK, Tracker, Value, add, compute, constant, either
from sa.target.disassembler import MachineInstruction

_DISPLACED = re.compile(r"(-?\w+)\((\w+)\)")
_NUMBER = re.compile(r"-?(?:0x[0-9a-f]+|\d+)")
_READS_ONLY = ("cmp", "fcmp", "td", "tw", "nop", "mt", "dcb", "sync", "isync", "lwsync")


def _rotated(number: int, bits: int) -> int:
    return (number << bits | number >> 64 - bits) & WORD_MASK


# The instructions that extend a constant, as functions of the old value and their immediates.
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "ori": lambda old, bits: old | bits,
    "oris": lambda old, bits: old | bits << 16,
    "xori": lambda old, bits: old ^ bits,
    "xoris": lambda old, bits: old ^ bits << 16,
    "sldi": lambda old, shift: old << shift,
    "clrldi": lambda old, bits: old & WORD_MASK >> bits,
    "rldicl": lambda old, shift, bits: _rotated(old, shift) & WORD_MASK >> bits,
    "rldicr": lambda old, shift, last: _rotated(old, shift) & WORD_MASK << 63 - last,
}


class Ppc64(Tracker):
    thread_register = "r16"
    stack_register = "r1"

    def fixed_registers(self, code_cache: int) -> dict[str, Value]:
        return super().fixed_registers(code_cache) | {"r29": constant(code_cache)}

    def step(self, instruction: MachineInstruction) -> None:
        mnemonic = instruction.mnemonic.rstrip("+-")
        first, *rest = operands = instruction.operands.split(", ")
        if mnemonic[0] == "b" or mnemonic == ".byte":
            self._transfer(mnemonic, operands[-1])
        elif mnemonic in ("li", "lis", "addi", "addis"):
            amount = constant(_signed(rest[-1]) << 16 * mnemonic.endswith("s"))
            self.make(first, add(self._base(rest[0] if mnemonic[0] == "a" else "0"), amount))
        elif mnemonic in _ARITHMETIC:
            function, numbers = _ARITHMETIC[mnemonic], [int(each, 0) for each in rest[1:]]
            self.make(first, compute(self.get(rest[0]), lambda old: function(old, *numbers)))
        elif mnemonic == "rldimi" and rest[1:] == ["0x20", "0"]:  # joins two halves
            low = compute(self.get(first), lambda old: old & 0xFFFFFFFF)
            self.make(first, add(compute(self.get(rest[0]), lambda old: old << 32), low))
        elif mnemonic == "add":
            self.put(first, add(self.get(rest[0]), self.get(rest[1])))
        elif mnemonic in ("mr", "extsw"):
            self.put(first, self.get(rest[0]))
        elif mnemonic == "mtctr":
            self.put("ctr", self.get(first))
        elif mnemonic == "isel":
            self.put(first, either(self._base(rest[0]), self.get(rest[1])))
        elif mnemonic in ("ld", "ldx", "lwz", "lwzx", "lwa", "lwax"):
            self.make(first, self.load(self._address(rest)))
        elif mnemonic in ("std", "stdx", "stw", "stwx"):
            self.store(self._address(rest), self.get(first))
        elif not mnemonic.startswith(("st", *_READS_ONLY)):
            self.put(first, None)

    def _transfer(self, mnemonic: str, operand: str) -> None:
        target = constant(int(operand, 0)) if _NUMBER.fullmatch(operand) else None
        if mnemonic in ("bctr", "bctrl"):
            target = self.get("ctr")
        if mnemonic.endswith("l"):
            self.call(target)
        elif mnemonic in ("b", "bctr", "blr", ".byte"):
            self.leave(None if mnemonic == ".byte" else target)
        else:
            self.branch(target)

    def _base(self, register: str) -> Value | None:
        """The value of a register in an address or an addition, where r0 stands for zero."""
        return constant(0) if register in ("0", "r0") else self.get(register)

    def _address(self, operands: list[str]) -> Value | None:
        if displaced := _DISPLACED.fullmatch(operands[0]):
            return add(self._base(displaced[2]), constant(_signed(displaced[1])))
        return add(self._base(operands[0]), self.get(operands[-1]))


def _signed(text: str) -> int:
    return (int(text, 0) + 0x8000 & 0xFFFF) - 0x8000
