"""AArch64."""

import re
from functools import lru_cache

from sa.code.machine.tracker import Tracker, Value, add, compute, constant, either
from sa.target.disassembler import MachineInstruction

_OPERAND = re.compile(r"\[[^\]]*\]!?|[^,\s][^,]*")
_INTEGER = re.compile(r"#?(-?(?:0x[0-9a-f]+|\d+))")
_READS_ONLY = ("cmp", "cmn", "tst", "ccm", "fcm", "prfm", "nop", "dmb", "isb")


@lru_cache(maxsize=1 << 16)
def _parse(text: str) -> list[str]:
    """The operands, with each w register named by its whole."""
    return _OPERAND.findall(re.sub(r"\bw(?=\d|zr)", "x", text)) or [""]


class AArch64(Tracker):
    thread_register = "x28"
    stack_register = "sp"

    def step(self, instruction: MachineInstruction) -> None:
        mnemonic = instruction.mnemonic
        first, *rest = operands = _parse(instruction.operands)
        if mnemonic in ("b", "br"):
            self.leave(self._value([first]))
        elif mnemonic in ("bl", "blr"):
            self.call(self._value([first]))
        elif mnemonic.startswith(("b.", "cbz", "cbnz", "tbz", "tbnz")):
            self.branch(self._value(operands[-1:]))
        elif mnemonic in ("ret", "brk", "hlt", "dcps1", ".byte"):
            self.leave()
        elif mnemonic in ("mov", "movz", "adr", "adrp") and rest[0][0] == "#":
            self.make(first, self._value(rest))
        elif mnemonic == "mov" or (mnemonic == "orr" and rest[0] == "xzr"):
            self.put(first, self._value(rest[mnemonic == "orr" :]))
        elif mnemonic == "movk":
            shift = _integer(rest[1]) if rest[1:] else 0
            mask, bits = ~(0xFFFF << shift), _integer(rest[0]) << shift
            self.make(first, compute(self.get(first), lambda old: old & mask | bits))
        elif mnemonic in ("add", "sub"):
            amount = self._value(rest[1:])
            amount = amount if mnemonic == "add" else compute(amount, int.__neg__)
            self.make(first, add(self.get(rest[0]), amount))
        elif mnemonic == "csel":
            self.put(first, either(self._value(rest[:1]), self._value(rest[1:2])))
        elif mnemonic in ("ldr", "ldur"):
            self.make(first, self.load(self._address(rest)))
        elif mnemonic in ("str", "stur"):
            self.store(self._address(rest), self._value([first]))
        elif not mnemonic.startswith(_READS_ONLY):
            self._other(mnemonic, operands)

    def _other(self, mnemonic: str, operands: list[str]) -> None:
        at = next((at for at, each in enumerate(operands) if each.startswith("[")), 0)
        if at and mnemonic.startswith("st"):
            self.store(self._address(operands[at:]), None)
        elif at:
            self.load(self._address(operands[at:]))
        if not mnemonic.startswith("st") or "x" in mnemonic:  # an exclusive store gives a status
            for register in operands[: at or 1]:
                self.put(register, None)

    def _value(self, operands: list[str]) -> Value | None:
        """The value of a register or an immediate, with the shift or extension after it."""
        text, *modifier = operands
        if number := _INTEGER.fullmatch(text):
            value: Value | None = constant(int(number[1], 0))
        else:
            value = constant(0) if text == "xzr" else self.get(text)
        if not modifier or "#" not in modifier[0]:
            return value
        shift = _integer(modifier[0])
        is_left = modifier[0].startswith(("lsl", "sxt", "uxt"))
        return compute(value, lambda number: number << shift) if is_left else None

    def _address(self, operands: list[str]) -> Value | None:
        if not operands[0].startswith("["):  # a literal
            return self._value(operands)
        base, *offset = operands[0].strip("[]!").split(", ")
        address = add(self.get(base), self._value(offset)) if offset else self.get(base)
        if operands[1:] or operands[0].endswith("!"):  # it moves the base too
            self.put(base, None)
        return address


def _integer(text: str) -> int:
    return int(text.rpartition("#")[2], 0)
