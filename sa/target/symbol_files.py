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

_FUNCTION = 2  # STT_FUNC
_JUMP, _JUMP_SIZE, _MAX_STUB = 0xE9, 5, 16  # on x86-64


def load_symbols(module: Module) -> SymbolTable:
    for file in symbol_files(module):
        if (table := file.section(".symtab")) and (names := file.section(".strtab")):
            return SymbolTable(Symbols(table, names, module.base - file.start, is_stripped=False))
    with suppress(Damaged):
        table, names = module.dynamic_symbols()
        if module.name == elf.VDSO:
            table += jump_targets(module, table)
        return SymbolTable(Symbols(table, names, module.bias, is_stripped=True))
    return SymbolTable(Symbols(b"", b"", 0, is_stripped=True))


def jump_targets(module: Module, table: bytes) -> bytes:
    """Entries for the nameless functions to which exported ones only jump, under those names.

    The vDSO of many kernels does its work in such functions.
    """
    from sa.target.eh_frame import UnwindTable

    unwind, entries = UnwindTable(module.target, module), []
    for name, info, other, section, value, size in elf.whole_entries(elf.SYMBOL, table):
        if section and info & 0xF == _FUNCTION and _JUMP_SIZE <= size <= _MAX_STUB:
            code = module.target.read(module.bias + value, size)
            goal = value + size + int.from_bytes(code[-4:], "little", signed=True)
            if code[-_JUMP_SIZE] == _JUMP and (length := unwind.size_of(module.bias + goal)):
                entries.append(elf.SYMBOL.pack(name, info, other, section, goal, length))
    return b"".join(entries)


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
