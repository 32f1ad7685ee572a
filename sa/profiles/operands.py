"""The classes, fields and methods that bytecodes name, read quickly for many methods."""

from collections.abc import Sequence

from sa.errors import Damaged, bounded
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import OPCODES, Instruction
from sa.oops.constant_pool import CLASS_TAGS, ConstantPool, MemberRef
from sa.oops.symbol import SymbolTexts
from sa.types.cached import cached_property

_CALLS = range(OPCODES["invokevirtual"], OPCODES["invokeinterface"] + 1)


class Operands(ConstantPool):
    """A constant pool that is read once. `texts` may be shared between pools."""

    def __init__(self, vm: HotSpot, address: int, texts: SymbolTexts) -> None:
        super().__init__(vm, address)
        self._texts = texts
        self._members: dict[int, MemberRef] = {}
        self._class_names: dict[int, str] = {}

    def named_by(self, instruction: Instruction) -> MemberRef | None:
        """For a class, the name and signature are empty. Other constants give None."""
        try:
            if instruction.opcode in _CALLS and self._call_indexes:
                operands = instruction.operands
                index = self._call_indexes[operands[0] | operands[1] << 8]
                return self._members.get(index) or self._method(index)
            return self._other(instruction)
        except IndexError:
            raise Damaged("its index lies outside the constant pool") from None

    def slot(self, index: int) -> int:
        return self._slots[bounded(index, len(self._slots) - 1, "a constant pool index")]

    def text(self, index: int) -> str:
        return self._texts[self.slot(index)]

    def class_name(self, index: int) -> str:
        if index not in self._class_names:
            self._class_names[index] = self._texts[self.class_symbol(index).address]
        return self._class_names[index]

    def _method(self, index: int) -> MemberRef:
        """What `member` gives, at a third of its cost: most records of a profile are calls."""
        slots, texts = self._slots, self._texts
        holder, pair = slots[index] & 0xFFFF, slots[slots[index] >> 16 & 0xFFFF]
        name, signature = texts[slots[pair & 0xFFFF]], texts[slots[pair >> 16 & 0xFFFF]]
        class_name = self._class_names.get(holder) or self.class_name(holder)
        member = self._members[index] = tuple.__new__(MemberRef, (class_name, name, signature))
        return member

    def _other(self, instruction: Instruction) -> MemberRef | None:
        index = instruction.pool_index(self)
        if index is None:
            return None
        if self.tag(index) in CLASS_TAGS:
            return MemberRef(self.class_name(index), "", "")
        return None if instruction.name.startswith("ldc") else self.member(index)

    @cached_property
    def _call_indexes(self) -> tuple[int, ...]:
        return self.cache.pool_indexes("method") if self.cache else ()

    @cached_property
    def _slots(self) -> Sequence[int]:
        """A view, since few of them are needed."""
        size = 8 * bounded(self.length, 1 << 17, "the length of a constant pool")
        return memoryview(self.bytes_at(self.address + self.sizeof(self.vm), size)).cast("Q")


def member_label(member: MemberRef) -> str:
    """Such as `HashMap.get` or `String`: without the package."""
    holder, name = member.class_name.rpartition("/")[2].rstrip(";"), member.name
    return f"{holder}.{name}" if holder and name else holder or name
