"""x86-64."""

import re
from functools import lru_cache
from typing import NamedTuple

from sa.code.machine.tracker import Tracker, Value, add, compute, constant, either
from sa.target.disassembler import MachineInstruction

_NUMBER = re.compile(r"-?(?:0x[0-9a-f]+|\d+)")
# Every name of a general register, and the name of its whole.
_WHOLE = {
    **{name: f"r{x}x" for x in "abcd" for name in (f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h")},
    **{n: f"r{x}" for x in ("si", "di", "bp", "sp") for n in (f"r{x}", f"e{x}", x, f"{x}l")},
    **{f"r{n}{part}": f"r{n}" for n in range(8, 16) for part in ("", "d", "w", "b")},
}
_READS_ONLY = ("cmp", "test", "nop", "prefetch", "ucomis", "vucomis")
_WRITES_OTHERS = ("cmpxchg", "lock", "rep", "xchg", "xadd", "mul", "div", "idiv", "cdq", "cqo")
_PUSHED = "pushed"  # C1 copies a stack slot with a push and a pop


class _Operand(NamedTuple):
    register: str | None = None
    value: Value | None = None  # an immediate, or an address's displacement
    terms: tuple[tuple[str, int], ...] | None = None  # an address's registers, with their scales


@lru_cache(maxsize=1 << 16)
def _parse(text: str) -> tuple[_Operand, ...]:
    return tuple(map(_operand, text.split(", ")))


def _operand(text: str) -> _Operand:
    if _NUMBER.fullmatch(text):
        return _Operand(value=constant(int(text, 0)))
    if "[" not in text:
        return _Operand(register=_WHOLE.get(text, text))
    displacement, terms = 0, []
    for term in text[text.index("[") + 1 : text.index("]")].replace(" - ", " + -").split(" + "):
        if _NUMBER.fullmatch(term):
            displacement = int(term, 0)
        else:
            register, _, scale = term.partition("*")
            terms.append((register, int(scale or 1)))
    return _Operand(None, constant(displacement), tuple(terms))


class X86(Tracker):
    thread_register = "r15"
    stack_register = "rsp"

    def step(self, instruction: MachineInstruction) -> None:
        mnemonic = instruction.mnemonic
        if mnemonic in ("ret", "hlt", "int3", ".byte"):
            self.leave()
            return
        operands = _parse(instruction.operands)
        first, last = operands[0], operands[-1]
        if mnemonic in ("mov", "movabs"):
            self._write(first, self._read(last))
        elif mnemonic == "call":
            self.call(self._read(first))
        elif mnemonic[0] == "j":
            (self.leave if mnemonic == "jmp" else self.branch)(self._read(first))
        elif mnemonic in ("add", "sub", "inc", "dec"):
            self._add(mnemonic, first, last)
        elif mnemonic == "lea":
            self.make(first.register or "", self._address(last))
        elif mnemonic.startswith("cmov"):
            self._write(first, either(self._read(first), self._read(last)))
        elif mnemonic == "push":
            self.put(_PUSHED, self._read(first))
        elif mnemonic == "pop":
            self._write(first, self.get(_PUSHED))
            self.put(_PUSHED, None)
        else:
            self._other(mnemonic, operands)

    def _add(self, mnemonic: str, place: _Operand, amount: _Operand) -> None:
        if place.terms is not None:
            self.bump(self._address(place))
        elif before := self._read(place):
            step = constant(1) if mnemonic in ("inc", "dec") else self._read(amount)
            if mnemonic in ("sub", "dec"):
                step = compute(step, int.__neg__)
            self._write(place, add(before, step))

    def _other(self, mnemonic: str, operands: tuple[_Operand, ...]) -> None:
        for operand in operands:
            self._read(operand)
        if mnemonic.startswith(_WRITES_OTHERS):
            for register in ("rax", "rdx", "rcx", "rdi", "rsi", operands[-1].register or ""):
                self.put(register, None)
        elif mnemonic.startswith(_READS_ONLY):
            return
        self._write(operands[0], None)

    def _read(self, operand: _Operand) -> Value | None:
        if operand.register is not None:
            return self.get(operand.register)
        if operand.terms is not None:
            return self.load(self._address(operand))
        self.effect.number = operand.value.number if operand.value else None
        return operand.value

    def _write(self, operand: _Operand, value: Value | None) -> None:
        if operand.register is not None:
            self.put(operand.register, value)
        elif operand.terms is not None:
            self.store(self._address(operand), value)

    def _address(self, operand: _Operand) -> Value | None:
        address = operand.value
        for register, scale in operand.terms or ():
            term = (
                constant(self.effect.instruction.end) if register == "rip" else self.get(register)
            )
            if not term:
                return None
            address = add(address, term if scale == 1 else compute(term, scale.__mul__))
        return address
