"""A copy of a thread's stack, and a processor's state on top of it."""

from typing import NamedTuple

from sa.errors import Damaged
from sa.target.arch import Arch, Registers

USER_ADDRESS = (1 << 48) - 1  # AArch64 keeps a signature in the bits of a return address above it


class Stack:
    """The bytes from `low` up to `high`, which stay as they were when the thread runs on."""

    def __init__(self, low: int, data: bytes) -> None:
        self.low = low
        self.high = low + (len(data) & ~7)
        self.data = data
        self.slots = memoryview(data)[: self.high - low].cast("Q")

    def __contains__(self, address: int) -> bool:
        return self.low <= address < self.high

    def word(self, address: int) -> int:
        if address & 7 or not self.low <= address < self.high:
            raise Damaged(f"a frame refers to {address:#x}, which is no slot of its stack")
        return self.slots[address - self.low >> 3]

    def words(self, start: int, end: int) -> list[int]:
        """Those of the range that the copy holds."""
        first, last = (max(address - self.low, 0) >> 3 for address in (start, end))
        return self.slots[first:last].tolist()

    def bits(self, address: int) -> int:
        """Up to 64 bits from an address that need not be aligned."""
        return self.word(address & ~7) >> 8 * (address & 7)


class Cpu(NamedTuple):
    """Where a thread is, or will be. A register whose value is unknown is absent."""

    arch: Arch
    stack: Stack
    pc: int
    registers: dict[str, int]
    written: dict[int, int | None]  # stack slots that differ from the copy by then
    after_call: bool = False  # the pc is a return address

    @classmethod
    def of(cls, arch: Arch, stack: Stack, registers: Registers) -> "Cpu":
        return cls(arch, stack, registers.pc, dict(registers.named), {})

    @property
    def sp(self) -> int:
        """0 if it is unknown, as for `fp`."""
        return self.registers.get(self.arch.sp, 0)

    @property
    def fp(self) -> int:
        return self.registers.get(self.arch.fp, 0)

    def load(self, address: int | None) -> int | None:
        if address is None or address & 7:
            return None
        if address in self.written:
            return self.written[address]
        return self.stack.word(address) if address in self.stack else None

    def at(self, pc: int, *, after_call: bool = False) -> "Cpu":
        """An independent copy at another pc."""
        return Cpu(self.arch, self.stack, pc, dict(self.registers), dict(self.written), after_call)

    def returned_to(self, pc: int | None, sp: int | None, fp: int | None) -> "Cpu":
        """The caller, of whose registers only these are known."""
        known = {self.arch.sp: sp or 0, self.arch.fp: fp or 0}
        return Cpu(self.arch, self.stack, (pc or 0) & USER_ADDRESS, known, self.written, True)
