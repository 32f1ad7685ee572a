"""A constant pool in class-file form. Entries keep their indexes, and new ones go at the end."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from sa.errors import Damaged, bounded
from sa.oops.constant_pool import ConstantPool, MemberRef, Tag
from sa.oops.symbol import Symbol, symbol_texts
from sa.oops.utf8 import encode_modified_utf8

_MAX_ENTRIES = 0xFFFF
_ONE_INDEX = struct.Struct(">BH").pack
_TWO_INDEXES = struct.Struct(">BHH").pack
_PAIR_TAGS = {
    Tag.FIELDREF,
    Tag.METHODREF,
    Tag.INTERFACE_METHODREF,
    Tag.NAME_AND_TYPE,
    Tag.DYNAMIC,
    Tag.INVOKE_DYNAMIC,
}
_EMPTY_TEXT = _ONE_INDEX(Tag.UTF8, 0)
_POINTS_TO_NAMES = (Tag.CLASS, Tag.NAME_AND_TYPE, Tag.METHOD_TYPE)

Edit = Callable[[str], str]


def u2(*values: int) -> bytes:
    return _packer(len(values))(*values)


@lru_cache(256)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f">{count}H").pack


def counted(items: Sequence[bytes]) -> bytes:
    """A table of a class file: the number of its items, then the items."""
    return len(items).to_bytes(2) + b"".join(items)


class PoolWriter:
    def __init__(self, pool: ConstantPool, length: int) -> None:
        self.source = pool
        self.tags = pool.file_tags[:length]
        slots = pool.slots(len(self.tags))
        text_indexes = [index for index, tag in enumerate(self.tags) if tag == Tag.UTF8]
        by_symbol = symbol_texts(pool.vm, [slots[index] for index in text_indexes])
        # Slots that the VM reserved and did not use become empty texts.
        self._entries = [b"", *[_EMPTY_TEXT] * (len(slots) - 1)]
        self.texts: dict[int, str] = {}
        for index in text_indexes:
            if (text := by_symbol.get(slots[index])) is None:
                raise Damaged(f"the text of constant pool entry {index} cannot be read")
            self.texts[index] = text
            self._entries[index] = _text_entry(text)
        self._text_indexes = {text: index for index, text in self.texts.items()}
        self._class_indexes: dict[str, int] = {}
        self.class_names: dict[int, str] = {}
        self._convert(slots, by_symbol)

    def text(self, text: str) -> int:
        """The index of a Utf8 entry."""
        if text not in self._text_indexes:
            self._text_indexes[text] = self._append(_text_entry(text))
        return self._text_indexes[text]

    def klass(self, internal_name: str) -> int:
        """The index of a Class entry."""
        if internal_name not in self._class_indexes:
            entry = _ONE_INDEX(Tag.CLASS, self.text(internal_name))
            self._class_indexes[internal_name] = self._append(entry)
        return self._class_indexes[internal_name]

    def member(self, index: int) -> MemberRef:
        """Like `ConstantPool.member`, from what is read already."""
        tag, holder, name_and_type = struct.unpack(">BHH", self._entries[index])
        _, name, signature = struct.unpack(">BHH", self._entries[name_and_type])
        class_name = "" if tag >= Tag.DYNAMIC else self.class_names[holder]
        return MemberRef(class_name, self.texts[name], self.texts[signature])

    def attribute(self, name: str, content: bytes) -> bytes:
        return struct.pack(">HI", self.text(name), len(content)) + content

    def attributes(self, **contents: bytes) -> bytes:
        """A table of attributes, by their names. Those without content are left out."""
        return counted([self.attribute(name, data) for name, data in contents.items() if data])

    def bootstrap_methods(self) -> bytes:
        methods = [u2(*each) for each in self.source.bootstrap_methods]
        return counted(methods) if methods else b""

    def edit_literals(self, edit: Edit, member_texts: Callable[[], Iterable[str]]) -> None:
        """Change the texts of String entries, apart from those that also serve as names."""
        by_index = {index: text for text, index in self._text_indexes.items()}
        literals = {index: by_index[index] for index in self._indexes_in((Tag.STRING,))}
        edited = {text: new for text in literals.values() if (new := edit(text)) != text}
        if edited:
            names = {self.texts.get(index) for index in self._indexes_in(_POINTS_TO_NAMES)}
            names.update(member_texts())
            for index, text in (self.texts | literals).items():
                if text in edited and text not in names:
                    self._entries[index] = _text_entry(edited[text])

    def _indexes_in(self, tags: Sequence[int]) -> list[int]:
        """What the entries of these kinds point to."""
        entries = [entry for entry in self._entries if entry and entry[0] in tags]
        return [int.from_bytes(it[at : at + 2]) for it in entries for at in range(1, len(it), 2)]

    def __bytes__(self) -> bytes:
        return counted(self._entries)

    def _append(self, entry: bytes) -> int:
        self._entries.append(entry)
        return bounded(len(self._entries), _MAX_ENTRIES, "the size of the constant pool") - 1

    def _convert(self, slots: Sequence[int], by_symbol: dict[int, str]) -> None:
        entries = self._entries
        for index, tag in enumerate(self.tags):
            if tag in _PAIR_TAGS:
                slot = slots[index]
                entries[index] = _TWO_INDEXES(tag, slot & 0xFFFF, slot >> 16 & 0xFFFF)
            elif tag and tag != Tag.UTF8:
                entries[index] = self._rare_entry(index, tag, slots[index], by_symbol)

    def _rare_entry(self, index: int, tag: int, slot: int, by_symbol: dict[int, str]) -> bytes:
        if tag == Tag.CLASS:
            name = self.class_names[index] = self._class_name(index, slot, by_symbol)
            self._class_indexes.setdefault(name, index)
            return _ONE_INDEX(tag, self.text(name))
        if tag == Tag.STRING:
            # An anonymous class may have an object in place of a string: null or odd marks that.
            symbol = slot & ~1
            text = symbol and (by_symbol.get(symbol) or Symbol(self.source.vm, symbol).text)
            return _ONE_INDEX(tag, self.text(text or ""))
        if tag in (Tag.INTEGER, Tag.FLOAT):
            return struct.pack(">BI", tag, slot & 0xFFFFFFFF)
        if tag in (Tag.LONG, Tag.DOUBLE) and index + 1 < len(self.tags):
            self._entries[index + 1] = b""
            return struct.pack(">BQ", tag, slot)
        if tag == Tag.METHOD_HANDLE:
            return struct.pack(">BBH", tag, slot & 0xFF, slot >> 16 & 0xFFFF)
        if tag == Tag.METHOD_TYPE:
            return _ONE_INDEX(tag, slot & 0xFFFF)
        raise Damaged(f"constant pool entry {index} has the unknown tag {tag}")

    def _class_name(self, index: int, slot: int, by_symbol: dict[int, str]) -> str:
        if self.source.has(self.source.vm, ConstantPool.resolved_klasses):
            name = self.texts.get(slot >> 16 & 0xFFFF)
        else:
            name = by_symbol.get(slot - 1)
        return name or self.source.class_name(index)


def _text_entry(text: str) -> bytes:
    data = encode_modified_utf8(text)
    return _ONE_INDEX(Tag.UTF8, len(data)) + data
