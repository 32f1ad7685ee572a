"""One pass over straight-line code and its forward branches, the same for every processor.

The compilers spell "add to this counter" in many ways, which differ by release, by processor and by
the whim of the register allocator. So no sequence is matched. Instead each register and stack slot
has a symbolic value, and a bump is a store of what was loaded from the same place, plus something.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from sa.target.disassembler import MachineInstruction

THREAD, STACK = "thread", "stack"
WORD_MASK = (1 << 64) - 1
_MAX_CHOICES = 4096  # more than the cases of any switch that the VM will compile
_MAX_KNOWN = 256
_ZERO = frozenset([0])


class Value(NamedTuple):
    """A base plus one of some offsets. The base is nothing, THREAD, STACK, or the content of the
    memory at another Value."""

    base: "str | Value | None"
    offsets: frozenset[int]

    @property
    def number(self) -> int | None:
        """Its value, if that is certain."""
        return min(self.offsets) if self.base is None and len(self.offsets) == 1 else None

    @property
    def depth(self) -> int:
        return 1 + self.base.depth if isinstance(self.base, Value) else 0


@lru_cache(maxsize=1 << 12)
def constant(number: int) -> Value:
    return Value(None, frozenset([number & WORD_MASK]))


def add(left: Value | None, right: Value | None) -> Value | None:
    if not left or not right or (left.base and right.base):
        return None
    if len(left.offsets) * len(right.offsets) > _MAX_CHOICES:
        return None
    sums = frozenset([a + b & WORD_MASK for a in left.offsets for b in right.offsets])
    return Value(left.base or right.base, sums)


def either(left: Value | None, right: Value | None) -> Value | None:
    if not left or not right or left.base != right.base:
        return None
    choices = left.offsets | right.offsets
    return Value(left.base, choices) if len(choices) <= _MAX_CHOICES else None


def compute(value: Value | None, function: Callable[[int], int]) -> Value | None:
    """Any arithmetic on a plain number."""
    if not value or value.base:
        return None
    return Value(None, frozenset([function(each) & WORD_MASK for each in value.offsets]))


@dataclass(slots=True)
class Effect:
    """What is known about one instruction."""

    instruction: MachineInstruction
    target: int | None = None  # of a call or jump
    is_call: bool = False
    number: int | None = None  # a constant that it makes or uses
    memory: Value | None = None  # the place that it reads or writes
    is_bump: bool = False  # it adds to what is in that place
    falls_through: bool = True  # the next instruction may run after it


class Tracker(ABC):
    """A subclass says what each instruction of its processor does, through the methods below."""

    thread_register: str
    stack_register: str

    def __init__(self, code_cache: int, literal_at: Callable[[int], int | None]) -> None:
        """`literal_at` gives the word at an address, if that is in the code's own constants."""
        self._literal_at = literal_at
        self._fixed = self.fixed_registers(code_cache)
        self._known: dict[str | int, Value] = {}  # by register, or by offset in the frame
        self._at_targets: dict[int, dict[str | int, Value]] = {}
        self._falls_through = True

    def fixed_registers(self, code_cache: int) -> dict[str, Value]:
        return {
            self.thread_register: Value(THREAD, _ZERO),
            self.stack_register: Value(STACK, _ZERO),
        }

    def run(self, instructions: Iterable[MachineInstruction]) -> Iterator[Effect]:
        for instruction in instructions:
            if (jumped := self._at_targets.pop(instruction.address, None)) is not None:
                self._known = _merged(self._known, jumped) if self._falls_through else jumped
            self._falls_through = True
            self.effect = Effect(instruction)
            self.step(instruction)
            yield self.effect

    @abstractmethod
    def step(self, instruction: MachineInstruction) -> None: ...

    def get(self, register: str) -> Value | None:
        return self._fixed.get(register) or self._known.get(register)

    def put(self, place: str | int, value: Value | None) -> None:
        if value and len(self._known) < _MAX_KNOWN:
            self._known[place] = value
        else:
            self._known.pop(place, None)

    def make(self, register: str, value: Value | None) -> None:
        """Like `put`, for an instruction that may complete a constant."""
        self.put(register, value)
        self.effect.number = value.number if value else None

    def load(self, address: Value | None) -> Value | None:
        self.effect.memory = address
        if not address or address.depth > 1:
            return None
        if address.base == STACK:
            return self._known.get(min(address.offsets))
        if address.number and (literal := self._literal_at(address.number)) is not None:
            return constant(literal)
        return Value(address, _ZERO)

    def store(self, address: Value | None, value: Value | None) -> None:
        self.effect.memory = address
        if address and address.base == STACK:
            self.put(min(address.offsets), value)
        elif address and value:
            self.effect.is_bump = value.base == address and value.offsets != _ZERO

    def bump(self, address: Value | None) -> None:
        """An addition straight to memory."""
        self.store(address, None)
        self.effect.is_bump = bool(address and address.base != STACK)

    def call(self, target: Value | None) -> None:
        self.effect.is_call = True
        self.effect.target = target.number if target else None
        self._known = {slot: value for slot, value in self._known.items() if isinstance(slot, int)}

    def branch(self, target: Value | None) -> None:
        """A jump that may or may not be taken."""
        address = self.effect.target = target.number if target else None
        if address and address > self.effect.instruction.address:
            earlier = self._at_targets.get(address)
            known = dict(self._known) if earlier is None else _merged(earlier, self._known)
            self._at_targets[address] = known

    def leave(self, target: Value | None = None) -> None:
        """A jump that is always taken, or a return."""
        self.branch(target)
        self._known = {}
        self._falls_through = self.effect.falls_through = False


def _merged(left: dict[str | int, Value], right: dict[str | int, Value]) -> dict[str | int, Value]:
    return {
        place: both
        for place, value in left.items()
        if (other := right.get(place))
        and (both := value if value is other else either(value, other))
    }
