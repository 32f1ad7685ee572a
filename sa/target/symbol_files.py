"""Finding a module's symbols: in its file, in a separate debug file, or in memory."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress

from sa.errors import Damaged
from sa.target import elf
from sa.target.files import ElfFile, elf_files
from sa.target.manifest import Symbols
from sa.target.module import Module
from sa.target.symbols import SymbolTable


def load_symbols(module: Module) -> SymbolTable:
    for file in symbol_files(module):
        if (table := file.section(".symtab")) and (names := file.section(".strtab")):
            return SymbolTable(Symbols(table, names, module.base - file.start, is_stripped=False))
    with suppress(Damaged):
        return SymbolTable(Symbols(*module.dynamic_symbols(), module.bias, is_stripped=True))
    return SymbolTable(Symbols(b"", b"", 0, is_stripped=True))


def symbol_files(module: Module) -> Iterator[ElfFile]:
    """The module's own file, then its debug files, in the places where gdb looks for them."""
    roots = [str(module.target.hints.sysroot or ""), module.target.root, ""]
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
