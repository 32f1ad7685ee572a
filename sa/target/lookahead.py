"""Following machine code forwards from a pc, to learn where its stack frame ends.

Generated code has no unwind tables, but each path through it leaves the stack in order. So this
follows both arms of every branch, steps over calls, and keeps track of the few instructions that
move addresses between registers and the stack. Nothing runs in the target.
"""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from sa.errors import Unreadable
from sa.target.arch import X86_64
from sa.target.base import Target
from sa.target.disassembler import UNKNOWN, MachineInstruction, disassemble
from sa.target.memory import PAGE
from sa.target.stack import USER_ADDRESS, Cpu

FROM_TABLE = -1  # stands for a value that was loaded from an indexed table
_MAX_STEPS = 3000
_WINDOW, _LONGEST = 128, 15


class End(IntEnum):
    """How a path ends, the most telling first."""

    STOP = 0  # at one of the places that were asked for
    TABLE_JUMP = 1
    RETURN = 2
    JUMP = 3  # to a known address elsewhere
    UNKNOWN_JUMP = 4


class CodePath(NamedTuple):
    end: End
    cpu: Cpu  # at the end


def paths(target: Target, cpu: Cpu, within: range, stops: Container[int] = ()) -> list[CodePath]:
    """Where the code can go from here. A stop is a call's return address, or a probing load."""
    machine = (_X86 if cpu.arch == X86_64 else _AArch64)(target, within, stops)
    return sorted(machine.follow(cpu), key=lambda path: path.end)


def tail_called(cpu: Cpu) -> Cpu:
    """The caller, if the code that comes next starts a function."""
    if cpu.arch != X86_64:
        return cpu.at(_code_address(cpu.registers.get("x30")), after_call=True)
    caller = cpu.at(_code_address(cpu.load(cpu.sp)), after_call=True)
    caller.registers["rsp"] = cpu.sp + 8
    return caller


def _code_address(value: int | None) -> int:
    return value if value == FROM_TABLE else (value or 0) & USER_ADDRESS


def _number(text: str) -> int | None:
    try:
        return int(text.lstrip("#").replace(" ", ""), 0)
    except ValueError:
        return None


def _sum(first: int | None, second: int | None, sign: int = 1) -> int | None:
    if first is None or second is None or first == FROM_TABLE:
        return None
    return first + sign * second & (1 << 64) - 1


class _Machine:
    calls: Container[str]
    jumps: Container[str]
    returns: Container[str]
    traps: Container[str]
    probe: re.Pattern[str]
    scratch: tuple[str, ...]  # the registers that a call may change

    def __init__(self, target: Target, within: range, stops: Container[int]) -> None:
        self._target = target
        self._within = within
        self._stops = stops
        self._code: dict[int, MachineInstruction] = {}
        self._seen: set[int] = set()
        self._pending: list[Cpu] = []

    def follow(self, start: Cpu) -> Iterator[CodePath]:
        self._pending.append(start.at(start.pc))
        while self._pending:
            with suppress(Unreadable):
                path = self._run(self._pending.pop())
                if path and (path.cpu.sp or path.end == End.TABLE_JUMP):
                    yield path

    def _run(self, cpu: Cpu) -> CodePath | None:
        self.cpu, pc = cpu, cpu.pc
        while pc not in self._seen and len(self._seen) < _MAX_STEPS:
            if pc not in self._within:
                return CodePath(End.JUMP, cpu.at(pc))
            self._seen.add(pc)
            instruction = self._instruction(pc)
            name = instruction.mnemonic.removeprefix("notrack ").removeprefix("bnd ")
            operands = re.split(r", (?![^[]*\])", instruction.operands)
            if pc in self._stops and self.probe.match(str(instruction)):
                return CodePath(End.STOP, cpu.at(pc))
            pc = instruction.end
            if name in self.traps:
                return None
            if name in self.returns:
                return CodePath(End.RETURN, tail_called(cpu))
            if name in self.calls:
                if pc in self._stops:
                    return CodePath(End.STOP, cpu.at(pc))
                for register in self.scratch:
                    cpu.registers.pop(register, None)
            elif name not in self.jumps:
                if self.is_branch(name):
                    self._pending.append(cpu.at(_number(operands[-1]) or 0))
                else:
                    self.execute(name, operands)
            elif (direct := _number(operands[0])) is not None:
                pc = direct
            elif (goal := self.value(operands[0])) is None:
                return CodePath(End.UNKNOWN_JUMP, cpu.at(instruction.address))
            elif goal == FROM_TABLE:
                return CodePath(End.TABLE_JUMP, cpu.at(instruction.address))
            else:
                return CodePath(End.JUMP, cpu.at(goal))
        return None

    def _instruction(self, pc: int) -> MachineInstruction:
        if pc not in self._code:
            try:
                code = self._target.read(pc, _WINDOW + _LONGEST)
            except Unreadable:
                code = self._target.read(pc, PAGE - pc % PAGE)
            for each in disassemble(self.cpu.arch, code, pc):
                if each.address < pc + _WINDOW:
                    self._code[each.address] = each
        return self._code[pc]

    def assign(self, register: str, value: int | None) -> None:
        if value is None:
            self.cpu.registers.pop(register, None)
        else:
            self.cpu.registers[register] = value

    def store(self, address: int | None, value: int | None) -> None:
        if address is not None:
            self.cpu.written[address] = value

    def is_branch(self, name: str) -> bool:
        raise NotImplementedError

    def value(self, operand: str) -> int | None:
        raise NotImplementedError

    def execute(self, name: str, operands: list[str]) -> None:
        raise NotImplementedError


class _X86(_Machine):
    calls, jumps, returns = ("call",), ("jmp",), ("ret", "repz ret")
    traps = ("hlt", "int3", "ud2", UNKNOWN)
    probe = re.compile(r"test dword ptr \[[^]]*\], eax")
    scratch = ("rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11")
    _MEMORY = re.compile(r"\[(\w+)( [+-] \w+)?\]")
    _PART = re.compile(r"(r\d+)[dwb]|e?([a-d]x|[sd]i|bp)")

    def is_branch(self, name: str) -> bool:
        return name.startswith(("j", "loop"))

    def value(self, operand: str) -> int | None:
        if "[" not in operand:
            return self.cpu.registers.get(operand, _number(operand))
        if "*8]" in operand:
            return FROM_TABLE
        return self.cpu.load(self._address(operand)) if operand.startswith("qword") else None

    def execute(self, name: str, operands: list[str]) -> None:
        first, last = operands[0], operands[-1]
        if name in ("push", "pushfq"):
            value = self.value(first)
            self.assign("rsp", _sum(self.value("rsp"), -8))
            self.store(self.value("rsp"), value)
        elif name == "leave":
            self.assign("rsp", self.value("rbp"))
            self.execute("pop", ["rbp"])
        elif name in ("pop", "popfq"):
            value = self.cpu.load(self.value("rsp"))
            self.assign("rsp", _sum(self.value("rsp"), 8))
            self._set(first, value)
        elif name in ("mov", "movabs"):
            self._set(first, self.value(last))
        elif name == "lea":
            self._set(first, self._address(last))
        elif name in ("add", "sub"):
            self._set(first, _sum(self.value(first), self.value(last), 1 if name == "add" else -1))
        elif name == "and" and first == "rsp":
            self._set(first, self.cpu.sp & (self.value(last) or 0))
        elif name not in ("cmp", "test", "bt", "nop") and "[" not in first:
            self._set(first, None)

    def _address(self, operand: str) -> int | None:
        parts = self._MEMORY.search(operand)
        return _sum(self.cpu.registers.get(parts[1]), _number(parts[2] or "0")) if parts else None

    def _set(self, operand: str, value: int | None) -> None:
        if operand.startswith("qword"):
            self.store(self._address(operand), value)
        elif part := self._PART.fullmatch(operand):
            self.assign(part[1] or f"r{part[2]}", None)
        elif "[" not in operand:
            self.assign(operand, value)


class _AArch64(_Machine):
    calls, jumps, returns = ("bl", "blr"), ("b", "br"), ("ret", "retaa", "retab")
    traps = ("brk", "udf", "dcps1", "hlt", UNKNOWN)
    probe = re.compile(r"ldr wzr")
    scratch = (*(f"x{number}" for number in range(19)), "x30")
    _MEMORY = re.compile(r"\[(\w+)(?:, ([^]]*))?\](!?)")

    def is_branch(self, name: str) -> bool:
        return name.startswith(("b.", "cbz", "cbnz", "tbz", "tbnz"))

    def value(self, operand: str) -> int | None:
        return 0 if operand == "xzr" else self.cpu.registers.get(operand, _number(operand))

    def execute(self, name: str, operands: list[str]) -> None:
        first, last = operands[0], operands[-1]
        if name.startswith(("ld", "st")):
            self._transfer(name, operands)
        elif name == "mov":
            self._set(first, self.value(last))
        elif name in ("add", "sub") and (len(operands) == 3 or last == "lsl #12"):
            amount = self.value(operands[2])
            amount = amount and amount << (12 if len(operands) == 4 else 0)
            self._set(first, _sum(self.value(operands[1]), amount, 1 if name == "add" else -1))
        elif name == "and" and first == "sp":
            self._set(first, (self.value(operands[1]) or 0) & (self.value(last) or 0))
        elif name not in ("cmp", "cmn", "tst", "ccmp"):
            self._set(first, None)

    def _transfer(self, name: str, operands: list[str]) -> None:
        count = next((n for n, each in enumerate(operands) if each.startswith("[")), 1)
        parts = self._MEMORY.fullmatch("".join(operands[count : count + 1]))
        offset = _number(parts[2] or "0") if parts else None
        address = _sum(self.value(parts[1]), offset) if parts else None
        is_indexed = bool(parts and (parts[2] or "").endswith("#3"))
        for index, register in enumerate(operands[:count]):
            slot = _sum(address, 8 * index) if register.startswith("x") else None
            if name.startswith("st"):
                self.store(slot, self.value(register))
            else:
                self._set(register, FROM_TABLE if is_indexed else self.cpu.load(slot))
        if parts and parts[3]:
            self.assign(parts[1], address)
        elif parts and len(operands) > count + 1:
            self.assign(parts[1], _sum(address, self.value(operands[-1])))

    def _set(self, register: str, value: int | None) -> None:
        if register.startswith("w"):
            self.assign(f"x{register[1:]}", None)
        else:
            self.assign(register, value)
