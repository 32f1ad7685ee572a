"""From a C or C++ frame to its caller."""

import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sa.errors import Damaged
from sa.target.arch import AARCH64, X86_64
from sa.target.base import Target
from sa.target.eh_frame import Expression, Rules, UnwindTable
from sa.target.frame_pointer import RBP, guess_frame_pointer
from sa.target.signals import Signal, interrupted
from sa.target.stack import USER_ADDRESS, Cpu

# In the order of their DWARF numbers.
_REGISTERS = {
    X86_64: (
        *("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"),
        *(f"r{n}" for n in range(8, 16)),
        "rip",
    ),
    AARCH64: (*(f"x{n}" for n in range(31)), "sp"),
}
_RETURN_ADDRESS = {X86_64: 16, AARCH64: 30}
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "and": operator.and_,
    "shl": lambda value, count: value << (count & 63),
    "ge": operator.ge,
}
_MAX_FRAMES = 1 << 20


class UnwindStep(NamedTuple):
    cpu: Cpu
    signal: Signal | None = None  # this frame is the kernel's, and the next one was interrupted


class Unwinder:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._tables: dict[int, UnwindTable] = {}
        self._rules: dict[int, Rules | None] = {}

    def steps(self, cpu: Cpu) -> Iterator[UnwindStep]:
        """This frame and its callers. It ends at the thread's first frame, or with `Damaged`."""
        for _ in range(_MAX_FRAMES):
            signal, caller = interrupted(self._target, cpu) or (None, None)
            yield UnwindStep(cpu, signal)
            caller = caller or self._caller(cpu)
            if caller is None:
                return
            # Only a function that has made no call yet can do without a frame.
            if caller.sp < cpu.sp + cpu.after_call or caller.sp > cpu.stack.high:
                raise Damaged(f"the caller of the native code at {cpu.pc:#x} is not on the stack")
            cpu = caller
        raise Damaged(f"there are more than the limit of {_MAX_FRAMES:,} native frames")

    def _caller(self, cpu: Cpu) -> Cpu | None:
        pc = cpu.pc - cpu.after_call  # a call may be the last instruction of its function
        if pc not in self._rules:
            self._rules[pc] = table.rules_at(pc) if (table := self.table_at(pc)) else None
        rules = self._rules[pc]
        if rules is None:
            return self._caller_without_rules(cpu)
        names, link = _REGISTERS[cpu.arch], _RETURN_ADDRESS[cpu.arch]
        if link in rules.lost:
            return None
        if cpu.arch is X86_64 and not cpu.fp and rules.frame_address[0][0] == f"DW_OP_breg{RBP}":
            fp = guess_frame_pointer(self._target, cpu, rules)
            cpu = cpu._replace(registers=cpu.registers | {cpu.arch.fp: fp})
        frame_address = _evaluate(rules.frame_address, cpu)
        values = {number: cpu.registers.get(name) for number, name in enumerate(names)}
        values |= {number: values.get(other) for number, other in rules.moved.items()}
        values |= {number: cpu.load(frame_address + at) for number, at in rules.saved.items()}
        registers = {
            name: value
            for number, name in enumerate(names)
            if (value := values[number]) is not None and number not in rules.lost
        }
        if (return_address := values[link]) is None:
            raise Damaged(f"the return address of the native code at {cpu.pc:#x} is not there")
        registers[cpu.arch.sp] = frame_address
        caller = Cpu(cpu.arch, cpu.stack, return_address & USER_ADDRESS, registers, {}, True)
        return caller if return_address else None

    def table_at(self, pc: int) -> UnwindTable | None:
        if (module := self._target.module_at(pc)) is None:
            return None
        if module.base not in self._tables:
            self._tables[module.base] = UnwindTable(self._target, module)
        return self._tables[module.base]

    def _caller_without_rules(self, cpu: Cpu) -> Cpu | None:
        from sa.target.lookahead import End, paths, tail_called

        mapping = self._target.mapping_at(cpu.pc)
        if mapping and "x" in mapping.permissions:
            for path in paths(self._target, cpu, range(mapping.start, mapping.end)):
                if path.end == End.RETURN and path.cpu.pc > 0:
                    return path.cpu
            if cpu.after_call and cpu.registers.get(cpu.arch.fp) == 0:
                return None  # the ABI's mark of a thread's first frame, which never returns
        elif not cpu.after_call:  # a call through a bad pointer
            return tail_called(cpu)
        raise Damaged(f"there is no unwind table for the code at {cpu.pc:#x}")


def _evaluate(expression: Expression, cpu: Cpu) -> int:
    """As much of DWARF's language as compilers and linkers use for a frame's address."""
    names, values = _REGISTERS[cpu.arch], []
    registers = cpu.registers | {cpu.arch.pc: cpu.pc}
    try:
        for operation, arguments in expression:
            name = operation.removeprefix("DW_OP_")
            if name.startswith("breg"):
                values.append(registers[names[int(name[4:])]] + arguments[0])
            elif name.startswith("lit"):
                values.append(int(name[3:]))
            elif name == "deref":
                values.append(cpu.stack.word(values.pop()))
            elif name == "plus_uconst":
                values.append(values.pop() + arguments[0])
            else:
                values[-2:] = [_OPERATORS[name](*values[-2:])]
        return values[-1]
    except (LookupError, TypeError, ValueError) as error:
        raise Damaged(f"the frame of the native code at {cpu.pc:#x} cannot be found") from error
