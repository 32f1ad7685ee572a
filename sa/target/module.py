"""An executable or shared library, as it is loaded in the target."""

import os
import struct
from functools import cached_property
from typing import TYPE_CHECKING

from sa.errors import Damaged, Unreadable, bounded
from sa.target import elf
from sa.target.memory import PAGE, Mapping, Memory

if TYPE_CHECKING:
    from sa.target.symbols import SymbolTable

_DT_NULL, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 0, 4, 5, 6, 10
_DT_GNU_HASH = 0x6FFFFEF5
_MAX_SYMBOLS = 1 << 20


class Module:
    def __init__(self, memory: Memory, mappings: list[Mapping], places: list[str]) -> None:
        self._memory = memory
        self._places = places
        self._mappings = mappings
        self.path = mappings[0].path.removesuffix(" (deleted)")
        self.name = os.path.basename(self.path)
        self.base = mappings[0].start
        self.end = mappings[-1].end

    def __repr__(self) -> str:
        return f"<Module {self.path} at {self.base:#x}>"

    @cached_property
    def segments(self) -> list[elf.Segment]:
        header = elf.parse_header(self._memory.read(self.base, elf.HEADER.size))
        size = header.phnum * elf.SEGMENT.size
        # patchelf moves the program headers to the end of the file, and so to a later mapping.
        for start, end, _, offset, _ in reversed(self._mappings):
            if offset <= header.phoff < offset + end - start:
                return elf.parse_segments(self._memory.read(start + header.phoff - offset, size))
        raise Damaged(f"the program headers of {self.name} are not loaded")

    @cached_property
    def bias(self) -> int:
        """What the loader added to the addresses in the file."""
        return self.base - (self._segment(elf.PT_LOAD).vaddr & -PAGE)

    @cached_property
    def exports(self) -> dict[str, int]:
        """The addresses of the dynamic symbols, from memory. They survive stripping."""
        memory, dynamic = self._memory, self._dynamic()
        names_size = bounded(dynamic.get(_DT_STRSZ, -1), 64 << 20, "the size of .dynstr")
        names = memory.read(self._loaded(dynamic, _DT_STRTAB), names_size)
        count = bounded(self._export_count(dynamic), _MAX_SYMBOLS, "the size of .dynsym")
        table = memory.read(self._loaded(dynamic, _DT_SYMTAB), count * elf.SYMBOL.size)
        return {
            names[name : names.find(b"\0", name)].decode(errors="replace"): self.bias + value
            for name, _, _, section, value, _ in elf.SYMBOL.iter_unpack(table)
            if section
        }

    @cached_property
    def file(self) -> str | None:
        """A path to the very file that was loaded, or None if no candidate proves to be it."""
        return next((place for place in self._places if self._is_loaded_from(place)), None)

    @cached_property
    def symbols(self) -> "SymbolTable":
        """All the symbols that the file has. It is empty if the file is gone."""
        from sa.target.symbols import SymbolTable

        return SymbolTable(self.file, self.bias)

    def _segment(self, kind: int) -> elf.Segment:
        for segment in self.segments:
            if segment.type == kind:
                return segment
        raise Damaged(f"{self.name} has no program header of type {kind}")

    def _dynamic(self) -> dict[int, int]:
        segment = self._segment(elf.PT_DYNAMIC)
        size = bounded(segment.memsz, 1 << 16, "the size of the dynamic section") & -16
        entries = {}
        for tag, value in struct.iter_unpack(
            "<QQ", self._memory.read(self.bias + segment.vaddr, size)
        ):
            if tag == _DT_NULL:
                break
            entries[tag] = value
        return entries

    def _loaded(self, dynamic: dict[int, int], tag: int) -> int:
        if tag not in dynamic:
            raise Damaged(f"the dynamic section of {self.name} lacks entry {tag:#x}")
        # glibc relocates these entries in place; musl leaves them as they are in the file.
        return dynamic[tag] if dynamic[tag] >= self.base else self.bias + dynamic[tag]

    def _export_count(self, dynamic: dict[int, int]) -> int:
        memory = self._memory
        if _DT_HASH in dynamic:
            return memory.u32(self._loaded(dynamic, _DT_HASH) + 4)
        table = self._loaded(dynamic, _DT_GNU_HASH)
        bucket_count, first, bloom_words = memory.array(table, "I", 3)
        buckets = table + 16 + 8 * bloom_words
        bounded(bucket_count, _MAX_SYMBOLS, "the size of .gnu.hash")
        last: int = max(memory.array(buckets, "I", bucket_count), default=0)
        chains = buckets + 4 * bucket_count - 4 * first
        while first <= last < _MAX_SYMBOLS and not memory.u32(chains + 4 * last) & 1:
            last += 1
        return last + 1

    def _is_loaded_from(self, path: str) -> bool:
        """Whether the file's first page, which every core keeps, is in memory."""
        try:
            if not os.path.isfile(path):
                return False
            with open(path, "rb") as file:
                return file.read(PAGE) == self._memory.read(self.base, PAGE)
        except (OSError, Unreadable):
            return False
