"""The symbol table of an ELF file, read in bulk."""

import struct
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from sa.target import elf

_STT_OBJECT, _STT_FUNC = 1, 2


class NativeSymbol(NamedTuple):
    name: str  # mangled
    address: int
    size: int


class SymbolTable:
    """`.symtab` if the file has one, else `.dynsym`, at the addresses where they are loaded."""

    def __init__(self, path: str | None, bias: int) -> None:
        self._bias = bias
        self._table = self._names = b""
        self.is_stripped = True
        if path is None:
            return
        with open(path, "rb") as stream:
            file = ELFFile(stream)
            full = file.get_section_by_name(".symtab")
            self.is_stripped = full is None
            if (section := full or file.get_section_by_name(".dynsym")) is not None:
                self._table = section.data()
                self._names = file.get_section(section["sh_link"]).data()

    def address_of(self, name: str) -> int | None:
        """The address of the symbol with this mangled name."""
        wanted = name.encode() + b"\0"
        at = self._names.find(wanted)
        while at >= 0:
            entry = self._table.find(key := struct.pack("<I", at))
            while entry >= 0:
                if entry % elf.SYMBOL.size == 0:
                    _, _, _, section, value, _ = elf.SYMBOL.unpack_from(self._table, entry)
                    if section:
                        return self._bias + int(value)
                entry = self._table.find(key, entry + 1)
            at = self._names.find(wanted, at + 1)
        return None

    def at(self, address: int) -> NativeSymbol | None:
        """The function or variable that holds this address."""
        index = bisect_right(self._by_address, address - self._bias, key=lambda row: row[0]) - 1
        if index < 0:
            return None
        value, size, name = self._by_address[index]
        if address - self._bias >= value + max(size, 1):
            return None
        text = self._names[name : self._names.find(b"\0", name)].decode(errors="replace")
        return NativeSymbol(text, self._bias + value, size)

    @cached_property
    def _by_address(self) -> list[tuple[int, int, int]]:
        return sorted(
            (value, size, name)
            for name, info, _, section, value, size in elf.SYMBOL.iter_unpack(self._table)
            if section and info & 0xF in (_STT_OBJECT, _STT_FUNC)
        )
