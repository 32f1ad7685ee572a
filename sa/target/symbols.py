"""The symbols of a module, read in bulk."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from sa.target import elf
from sa.target.manifest import Symbols
from sa.target.memory import Row

_STT_OBJECT, _STT_FUNC = 1, 2


class _Field(NamedTuple):
    """A member of a symbol's entry."""

    offset: int
    code: Literal["I", "Q"]


_NAME, _VALUE = _Field(0, "I"), _Field(8, "Q")


class NativeSymbol(NamedTuple):
    name: str  # mangled
    address: int
    size: int


class SymbolTable:
    """`.symtab` if there is one, else `.dynsym`, at the addresses where they are loaded."""

    def __init__(self, content: Symbols) -> None:
        self.content = content
        self._table, self._names, self._bias, self.is_stripped = content
        self._columns: dict[_Field, bytes] = {}

    def address_of(self, name: str) -> int | None:
        """The address of the symbol with this mangled name."""
        for at in _occurrences(name.encode() + b"\0", self._names):
            for _, _, _, section, value, _ in self._entries_with(_NAME, at):
                if section:
                    return self._bias + int(value)
        return None

    def starting_at(self, address: int) -> NativeSymbol | None:
        """The function or variable that starts here. It saves the sorting that `at` needs."""
        starts = _defined(self._entries_with(_VALUE, (address - self._bias) % (1 << 64)))
        return self._symbol(*starts[-1]) if starts else None

    def at(self, address: int) -> NativeSymbol | None:
        """The function or variable that holds this address."""
        values, rows = self._by_address
        end = bisect_right(rows, address - self._bias, key=values.__getitem__)
        found: list[tuple[int, int, int]] = []
        while end and not found and values[rows[end - 1]]:  # past labels, sections and files
            start = bisect_left(rows, values[rows[end - 1]], hi=end, key=values.__getitem__)
            found, end = _defined(map(self._entry, rows[start:end])), start
        if not found:
            return None
        symbol = self._symbol(*found[-1])
        return symbol if address < symbol.address + max(symbol.size, 1) else None

    def _symbol(self, value: int, size: int, name: int) -> NativeSymbol:
        return NativeSymbol(elf.string_at(self._names, name), self._bias + value, size)

    def _entries_with(self, field: _Field, value: int) -> Iterator[Row]:
        key = struct.pack(field.code, value)
        found = _occurrences(key, self._column(field))
        return (self._entry(at // len(key)) for at in found if at % len(key) == 0)

    def _column(self, field: _Field) -> bytes:
        """That field of each entry, side by side."""
        if field not in self._columns:
            size, width = elf.SYMBOL.size, struct.calcsize(field.code)
            whole = memoryview(self._table)[: len(self._table) // size * size].cast(field.code)
            self._columns[field] = whole[field.offset // width :: size // width].tobytes()
        return self._columns[field]

    def _entry(self, row: int) -> Row:
        return elf.SYMBOL.unpack_from(self._table, row * elf.SYMBOL.size)

    @cached_property
    def _by_address(self) -> tuple[list[int], list[int]]:
        """The value of each entry, and the numbers of the entries in that order."""
        values = memoryview(self._column(_VALUE)).cast("Q").tolist()
        return values, sorted(range(len(values)), key=values.__getitem__)


def _defined(entries: Iterable[Row]) -> list[tuple[int, int, int]]:
    """The address, size and name of the functions and variables among these, in order."""
    return sorted(
        (value, size, name)
        for name, info, _, section, value, size in entries
        if section and info & 0xF in (_STT_OBJECT, _STT_FUNC)
    )


def _occurrences(key: bytes, data: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(key, at + 1)) >= 0:
        yield at
