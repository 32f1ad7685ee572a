"""The symbols of a module, from its file, a separate debug file or memory, read in bulk."""

import os
import struct
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from sa.errors import Damaged
from sa.target import elf
from sa.target.files import ElfFile, elf_files
from sa.target.module import Module

_STT_OBJECT, _STT_FUNC = 1, 2


class NativeSymbol(NamedTuple):
    name: str  # mangled
    address: int
    size: int


class SymbolTable:
    """`.symtab` if there is one, else `.dynsym`, at the addresses where they are loaded."""

    def __init__(self, table: bytes, names: bytes, bias: int, is_stripped: bool) -> None:
        self._table = table
        self._names = names
        self._bias = bias
        self.is_stripped = is_stripped

    def address_of(self, name: str) -> int | None:
        """The address of the symbol with this mangled name."""
        wanted = name.encode() + b"\0"
        at = self._names.find(wanted)
        while at >= 0:
            entry = self._table.find(key := struct.pack("<I", at))
            while entry >= 0:
                if entry % elf.SYMBOL.size == 0 and entry + elf.SYMBOL.size <= len(self._table):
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
        return NativeSymbol(elf.string_at(self._names, name), self._bias + value, size)

    @cached_property
    def _by_address(self) -> list[tuple[int, int, int]]:
        return sorted(
            (value, size, name)
            for name, info, _, section, value, size in elf.whole_entries(elf.SYMBOL, self._table)
            if section and info & 0xF in (_STT_OBJECT, _STT_FUNC)
        )


def load_symbols(module: Module, roots: list[str]) -> SymbolTable:
    """`roots` are the folders in which to look for /usr/lib/debug."""
    for file in _symbol_files(module, roots):
        if (table := file.section(".symtab")) and (names := file.section(".strtab")):
            return SymbolTable(table, names, module.base - file.start, is_stripped=False)
    with suppress(Damaged):
        return SymbolTable(*module.dynamic_symbols(), module.bias, is_stripped=True)
    return SymbolTable(b"", b"", 0, is_stripped=True)


def _symbol_files(module: Module, roots: list[str]) -> Iterator[ElfFile]:
    """The module's own file, then its debug files, in the places where gdb looks for them."""
    if image := module.image:
        yield image
    if build_id := module.build_id:
        name = f".build-id/{build_id[:1].hex()}/{build_id[1:].hex()}.debug"
        files = elf_files(f"{root}/usr/lib/debug/{name}" for root in roots)
        yield from (file for file in files if file.build_id == build_id)
    if image and (link := image.section(".gnu_debuglink")):
        name = os.path.basename(elf.string_at(link, 0))
        beside = os.path.dirname(image.path)
        folders = [beside, f"{beside}/.debug"]
        folders += [f"{root}/usr/lib/debug{os.path.dirname(module.path)}" for root in roots]
        for file in elf_files(f"{folder}/{name}" for folder in folders):
            if file.build_id == build_id if build_id else _checksum(file) == link[-4:]:
                yield file


def _checksum(file: ElfFile) -> bytes:
    return zlib.crc32(file.content).to_bytes(4, "little")
