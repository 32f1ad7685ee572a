"""The access to memory that a crashed thread failed at, and what lies at its address."""

from contextlib import suppress
from signal import SIGBUS, SIGSEGV
from typing import Literal, NamedTuple

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.target.disassembler import MachineInstruction
from sa.target.guards import LARGE_FRAME
from sa.target.memory import PAGE
from sa.target.operands import MemoryOperand, memory_operands
from sa.target.signals import Action, Signal, failed_action
from sa.triage.pointees import Pointees
from sa.units import size

AccessKind = Literal["null", "stack_guard", "mapped_file", "protected", "unmapped", "invalid"]

_NULL_PAGES = 1 << 16  # Linux maps nothing below this
_NEAR_SP = 1 << 16
_ADDRESS_SPACE = 1 << 47
_GUARD_FLAGS = ("StackRedPages", "StackYellowPages", "StackReservedPages")


class Access(NamedTuple):
    """The access to memory that failed."""

    address: int | None  # None where a report leaves it out
    action: Action | None
    kind: AccessKind
    description: str
    file: str | None = None  # that is mapped there
    offset: int | None = None  # in that file, or from a null pointer


class FaultState(NamedTuple):
    """What is known of the moment of a signal."""

    vm: HotSpot
    signal: Signal
    registers: dict[str, int]
    instruction: MachineInstruction | None
    thread: JavaThread | None

    def access(self, pointees: Pointees) -> Access | None:
        if self.signal.number not in (SIGSEGV, SIGBUS) or (address := self._address()) is None:
            return None
        action = failed_action(self.vm.target, self.vm.target.arch, self.signal)
        mapping = self.vm.target.mapping_at(address)
        if self._is_beyond_stack(address):
            return Access(address, action, "stack_guard", self._describe_overflow())
        base = next((it.base for it in self._operands() if it.address == address), None)
        if address < _NULL_PAGES:
            what = f"the field at offset {address:#x} of a null" if address else "a null"
            where = f", in {base}" if base and not self.registers[base] else ""
            return Access(address, action, "null", f"{what} pointer{where}", offset=address)
        origin = f"; it comes from {base}" if base not in (None, self.vm.target.arch.pc) else ""
        if mapping and mapping.path.startswith("/") and self.signal.number == SIGBUS:
            offset = mapping.offset + address - mapping.start
            why = "the file was cut short while it was mapped, or its disk is full or failing"
            text = f"{mapping.path}+{offset:#x}: {why}"
            return Access(address, action, "mapped_file", text, mapping.path, offset)
        if mapping:
            what = pointees.of(address).description or f"memory ({mapping.permissions})"
            return Access(address, action, "protected", f"{what}, which does not allow it{origin}")
        if self.signal.is_without_address:
            return Access(address, action, "invalid", f"no possible address{origin}")
        return Access(address, action, "unmapped", f"nothing is mapped there{origin}")

    @property
    def _sp(self) -> int:
        return self.registers[self.vm.target.arch.sp]

    def _operands(self) -> list[MemoryOperand]:
        return memory_operands(self.instruction, self.registers) if self.instruction else []

    def _address(self) -> int | None:
        """The kernel names none if it is out of range, or if there was no room for a handler."""
        if not self.signal.is_without_address:
            return self.signal.fault_address
        addresses = [each.address for each in self._operands()]
        faulty = (it for it in addresses if it >= _ADDRESS_SPACE or self._is_beyond_stack(it))
        return next(faulty, self._sp if self._is_beyond_stack(self._sp) else None)

    def _is_beyond_stack(self, address: int) -> bool:
        sp, target = self._sp, self.vm.target
        if self.signal.number != SIGSEGV or not -_NEAR_SP <= address - sp < LARGE_FRAME:
            return False
        with suppress(Damaged):
            if self.thread:  # the VM opens its guard as the thread runs into it
                end = self.thread.stack_base - self.thread.stack_size
                guard = PAGE * sum(int(self.vm.flags.get(name) or 0) for name in _GUARD_FLAGS)
                return end - LARGE_FRAME <= address < end + guard
        stack = target.mapping_at(sp)
        is_sp_sound = bool(stack and "w" in stack.permissions)
        if address >= sp and is_sp_sound:  # a guard may lie inside a mapping
            return self.signal.is_without_address and not self.signal.context
        above = (it for it in target.mappings if it.end - address > 0 and "w" in it.permissions)
        return any(it.start - address < LARGE_FRAME for it in above)

    def _describe_overflow(self) -> str:
        text = "in or past the guard at the end of this thread's stack"
        return f"{text} of {size(self.thread.stack_size)}" if self.thread else text
