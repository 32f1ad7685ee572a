"""The classes, fields and methods that bytecodes name, read quickly for many methods."""

from functools import cached_property

from sa.errors import bounded
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import Instruction
from sa.oops.constant_pool import CLASS_TAGS, ConstantPool, MemberRef
from sa.oops.symbol import Symbol


class Operands(ConstantPool):
    """A constant pool that is read once. `texts` is shared between pools, by Symbol address."""

    def __init__(self, vm: HotSpot, address: int, texts: dict[int, str]) -> None:
        super().__init__(vm, address)
        self._texts = texts
        self._members: dict[tuple[int, bytes], MemberRef | None] = {}

    def named_by(self, instruction: Instruction) -> MemberRef | None:
        """For a class, the name and signature are empty. Other constants give None."""
        key = instruction.raw_opcode, instruction.operands
        if key not in self._members:
            self._members[key] = self._named_by(instruction)
        return self._members[key]

    def slot(self, index: int) -> int:
        return self._slots[bounded(index, len(self._slots) - 1, "a constant pool index")]

    def text(self, index: int) -> str:
        return self._symbol_text(self.slot(index))

    def class_name(self, index: int) -> str:
        return self._symbol_text(self.class_symbol(index).address)

    def _named_by(self, instruction: Instruction) -> MemberRef | None:
        index = instruction.pool_index(self)
        if index is None:
            return None
        if self.tag(index) in CLASS_TAGS:
            return MemberRef(self.class_name(index), "", "")
        return None if instruction.name.startswith("ldc") else self.member(index)

    def _symbol_text(self, address: int) -> str:
        if address not in self._texts:
            self._texts[address] = Symbol(self.vm, address).text
        return self._texts[address]

    @cached_property
    def _slots(self) -> tuple[int, ...]:
        length = bounded(self.length, 1 << 17, "the length of a constant pool")
        return self.vm.target.array(self.address + self.sizeof(self.vm), "Q", length)


def member_label(member: MemberRef) -> str:
    """Such as `HashMap.get` or `String`: without the package."""
    return ".".join(filter(None, (member.class_name.rpartition("/")[2].rstrip(";"), member.name)))
