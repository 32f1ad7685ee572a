"""An executable or shared library, as it is loaded in the target."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from sa.errors import Damaged, bounded
from sa.target import elf
from sa.target.memory import PAGE, Mapping

if TYPE_CHECKING:
    from sa.target.files import ElfFile
    from sa.target.space import AddressSpace
    from sa.target.symbols import SymbolTable

_MAX_SYMBOLS, _MAX_VARIABLES = 1 << 20, 1 << 36


class Module:
    def __init__(
        self,
        target: AddressSpace,
        mappings: list[Mapping],
        load_symbols: Callable[[Module], SymbolTable],
    ) -> None:
        self._load_symbols = load_symbols
        self.target = target
        self.mappings = mappings
        self.path = mappings[0].path.removesuffix(" (deleted)")
        self.name = os.path.basename(self.path)
        self.base = mappings[0].start
        self.end = mappings[-1].end

    def __repr__(self) -> str:
        return f"<Module {self.path} at {self.base:#x}>"

    @cached_property
    def segments(self) -> list[elf.Segment]:
        if not self.target.held(self.base, self.base + 1) and self.image:
            return self.image.segments
        header = elf.parse_header(self.target.read(self.base, elf.HEADER.size))
        size = header.phnum * elf.SEGMENT.size
        # patchelf moves the program headers to the end of the file, and so to a later mapping.
        for part in reversed(self.mappings):
            if 0 <= (offset := header.phoff - part.offset) < part.end - part.start:
                return elf.parse_segments(self.target.read(part.start + offset, size))
        raise Damaged(f"the program headers of {self.name} are not loaded")

    @cached_property
    def bias(self) -> int:
        """What the loader added to the addresses in the file."""
        return self.base - (self._segment(elf.PT_LOAD).vaddr & -PAGE)

    @cached_property
    def exports(self) -> dict[str, int]:
        """The addresses of the dynamic symbols, from memory. They survive stripping."""
        table, names = self.dynamic_symbols()
        return {
            elf.string_at(names, name): self.bias + value
            for name, _, _, section, value, _ in elf.SYMBOL.iter_unpack(table)
            if section
        }

    @cached_property
    def build_id(self) -> bytes | None:
        try:
            notes = [segment for segment in self.segments if segment.type == elf.PT_NOTE]
            read = self.target.read
            return elf.build_id(read(self.bias + n.vaddr, min(n.filesz, PAGE)) for n in notes)
        except Damaged:
            return None

    @cached_property
    def image(self) -> ElfFile | None:
        """The very file that was loaded, or None if no candidate proves to be it."""
        from sa.target.files import find_image

        return find_image(self.target, self.mappings[0])

    @property
    def file(self) -> str | None:
        """The path of `image`."""
        return self.image.path if self.image else None

    @cached_property
    def symbols(self) -> SymbolTable:
        """All the symbols of the file or of its debug file; failing those, the exported ones."""
        return self._load_symbols(self)

    def variables(self) -> list[range]:
        """Its writable segments. Those that start as zeros lie beyond the mappings of its file."""
        loads = (it for it in self.segments if it.type == elf.PT_LOAD and it.flags & elf.PF_W)
        return [
            range(self.bias + load.vaddr & -8, self.bias + load.vaddr + size)
            for load in loads
            for size in [bounded(load.memsz, _MAX_VARIABLES, f"the size of {self.name}'s data")]
        ]

    def soname(self) -> str | None:
        """The name that a library gives itself."""
        dynamic = self._dynamic()
        if elf.DT_SONAME not in dynamic:
            return None
        return self.target.c_string(self._loaded(dynamic, elf.DT_STRTAB) + dynamic[elf.DT_SONAME])

    def dynamic_symbols(self) -> tuple[bytes, bytes]:
        """The content of .dynsym and .dynstr."""
        dynamic = self._dynamic()
        names_size = bounded(dynamic.get(elf.DT_STRSZ, -1), 64 << 20, "the size of .dynstr")
        names = self.target.read(self._loaded(dynamic, elf.DT_STRTAB), names_size)
        count = bounded(self._export_count(dynamic), _MAX_SYMBOLS, "the size of .dynsym")
        table = self.target.read(self._loaded(dynamic, elf.DT_SYMTAB), count * elf.SYMBOL.size)
        return table, names

    def _segment(self, kind: int) -> elf.Segment:
        for segment in self.segments:
            if segment.type == kind:
                return segment
        raise Damaged(f"{self.name} has no program header of type {kind}")

    def _dynamic(self) -> dict[int, int]:
        segment = self._segment(elf.PT_DYNAMIC)
        size = bounded(segment.memsz, 1 << 16, "the size of the dynamic section")
        return elf.parse_tags(self.target.read(self.bias + segment.vaddr, size))

    def _loaded(self, dynamic: dict[int, int], tag: int) -> int:
        if tag not in dynamic:
            raise Damaged(f"the dynamic section of {self.name} lacks entry {tag:#x}")
        # glibc relocates these entries in place; musl leaves them as they are in the file.
        return dynamic[tag] if dynamic[tag] >= self.base else self.bias + dynamic[tag]

    def _export_count(self, dynamic: dict[int, int]) -> int:
        memory = self.target
        if elf.DT_HASH in dynamic:
            return memory.u32(self._loaded(dynamic, elf.DT_HASH) + 4)
        table = self._loaded(dynamic, elf.DT_GNU_HASH)
        bucket_count, first, bloom_words = memory.array(table, "I", 3)
        buckets = table + 16 + 8 * bloom_words
        bounded(bucket_count, _MAX_SYMBOLS, "the size of .gnu.hash")
        last: int = max(memory.array(buckets, "I", bucket_count), default=0)
        chains = buckets + 4 * bucket_count - 4 * first
        while first <= last < _MAX_SYMBOLS and not memory.u32(chains + 4 * last) & 1:
            last += 1
        return last + 1
