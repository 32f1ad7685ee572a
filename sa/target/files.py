"""Finding the files that a target mapped, and proving that they are the same ones.

A path proves nothing: the JDK may have been upgraded since, or the core may come from elsewhere.
"""

import mmap
import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from sa.errors import Damaged
from sa.target import elf
from sa.target.memory import PAGE, WORD, Mapping
from sa.target.space import AddressSpace

_RELOCATION = struct.Struct("<QQq")  # place, kind, addend


class MappedFile(NamedTuple):
    path: str
    inode: int
    content: mmap.mmap


def existing_files(paths: Iterable[str]) -> Iterator[MappedFile]:
    """The regular files among these. The target chose the paths, so one may name a device."""
    for path in dict.fromkeys(paths):
        with suppress(OSError, ValueError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                with open(path, "rb") as file:
                    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                yield MappedFile(path, status.st_ino, content)


class ElfFile:
    """A program or library on disk. Its addresses lack the loader's bias."""

    def __init__(self, file: MappedFile) -> None:
        self.path, self.inode, self.content = file
        self.header = elf.parse_header(self.content[: elf.HEADER.size])
        self.segments = elf.file_segments(self.content)
        self.loads = self.of_type(elf.PT_LOAD)
        if not self.loads:
            raise Damaged(f"{self.path} has nothing to load")
        self.start = self.loads[0].vaddr & -PAGE

    def of_type(self, kind: int) -> list[elf.Segment]:
        return [segment for segment in self.segments if segment.type == kind]

    def load_at(self, address: int) -> elf.Segment | None:
        """The segment that was mapped here. A mapping takes whole pages from the file."""
        for load in reversed(self.loads):
            if load.vaddr & -PAGE <= address < (load.vaddr + load.filesz + PAGE - 1) & -PAGE:
                return load
        return None

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes: it stops where the segment ends."""
        if not (load := self.load_at(address)):
            return b""
        offset = load.offset + address - load.vaddr
        end = (load.offset + load.filesz + PAGE - 1) & -PAGE
        return self.content[offset : min(offset + size, end)]

    def pointers(self, relative: int) -> Iterator[tuple[int, int]]:
        """The place and goal of each pointer to which the loader only adds the bias."""
        dynamic = b"".join(self.read(s.vaddr, s.filesz) for s in self.of_type(elf.PT_DYNAMIC)[:1])
        tags = elf.parse_tags(dynamic)
        table = self.read(tags.get(elf.DT_RELA, 0), tags.get(elf.DT_RELASZ, 0))
        for place, kind, goal in elf.whole_entries(_RELOCATION, table):
            if kind == relative:
                yield place, goal
        # The packed form lists a place, then bitmaps of the 63 words that follow.
        following = 0
        packed = self.read(tags.get(elf.DT_RELR, 0), tags.get(elf.DT_RELRSZ, 0))
        for (entry,) in elf.whole_entries(WORD, packed):
            if entry & 1:
                places = [following + 8 * bit for bit in range(63) if entry >> bit & 2]
                following += 8 * 63
            else:
                places, following = [entry], entry + 8
            for place in places:
                yield place, int.from_bytes(self.read(place, 8), "little")

    def has_section(self, name: str) -> bool:
        return name in self._sections

    def section(self, name: str) -> bytes:
        """Its content, which is empty if there is no such section."""
        offset, size = self._sections.get(name, (0, 0))
        return self.content[offset : offset + size]

    @cached_property
    def build_id(self) -> bytes | None:
        notes = self.of_type(elf.PT_NOTE)
        return elf.build_id(self.content[n.offset : n.offset + min(n.filesz, PAGE)] for n in notes)

    @cached_property
    def _sections(self) -> dict[str, tuple[int, int]]:
        start = self.header.shoff
        sections = elf.parse_sections(
            self.content[start : start + self.header.shnum * elf.SECTION.size]
        )
        if self.header.shstrndx >= len(sections):
            return {}
        strings = sections[self.header.shstrndx]
        names = self.content[strings.offset : strings.offset + strings.size]
        return {elf.string_at(names, each.name): (each.offset, each.size) for each in sections}


def elf_files(paths: Iterable[str]) -> Iterator[ElfFile]:
    for file in existing_files(paths):
        with suppress(Damaged):
            yield ElfFile(file)


def find_image(target: AddressSpace, first: Mapping) -> ElfFile | None:
    """The file that was loaded at the first mapping of a module."""
    for file in elf_files(target.places(first)):
        with suppress(Damaged):
            if _Comparison(target, first, file).proves_identity():
                return file
    return None


class _Comparison:
    """A file, set against what the target itself holds of a module."""

    def __init__(self, target: AddressSpace, first: Mapping, file: ElfFile) -> None:
        self._target = target
        self._first = first
        self._file = file
        self._bias = first.start - file.start

    def proves_identity(self) -> bool:
        file = self._file
        is_whole = all(load.offset + load.filesz <= len(file.content) for load in file.loads)
        if not is_whole or file.header.machine != self._target.arch.elf_machine:
            return False
        same_start = self._same_first_page()
        if same_start is False:
            return False
        if same_start and file.inode == self._first.inode:
            return True
        if (same_id := self._same_build_id()) is not None:
            return same_id
        return bool(_verdict([same_start, self._same_constants(), self._same_pointers()]))

    # Each test gives None where the target holds nothing to compare.

    def _same_first_page(self) -> bool | None:
        base, end = self._first.start, self._first.start + elf.HEADER.size
        if self._target.held(base, end) != [(base, end)]:
            return None
        header = elf.parse_header(self._target.read(base, elf.HEADER.size))
        # Stripping a file changes its section table, which is not loaded.
        ours = self._file.header
        if header._replace(shoff=ours.shoff, shnum=ours.shnum, shstrndx=ours.shstrndx) != ours:
            return False
        size = min(PAGE, self._file.loads[0].filesz) - elf.HEADER.size
        return self._same_bytes(self._file.start + elf.HEADER.size, size)

    def _same_build_id(self) -> bool | None:
        notes = self._file.of_type(elf.PT_NOTE) if self._file.build_id else []
        return _verdict(self._same_bytes(note.vaddr, note.filesz) for note in notes)

    def _same_constants(self) -> bool | None:
        """Code is left out, since debuggers and probes patch it."""
        spans = [
            (max(load.vaddr, self._file.start + PAGE), load.vaddr + load.filesz)
            for load in self._file.loads
            if load.flags == elf.PF_R
        ]
        return _verdict(self._same_bytes(start, end - start) for start, end in spans)

    def _same_pointers(self) -> bool | None:
        """Every core holds the vtables and constant tables, because the loader wrote to them.

        libjvm has about 100,000 such pointers to its functions and strings.
        """
        bias, relro = self._bias, self._file.of_type(elf.PT_GNU_RELRO)
        first = bias + relro[0].vaddr if relro else 0
        if not relro or not (spans := self._target.held(first, first + relro[0].memsz)):
            return None
        start, end = max(spans, key=lambda span: span[1] - span[0])
        start, end = start + 7 & -8, end & -8
        words = memoryview(self._target.read(start, max(end - start, 0))).cast("Q")
        low, high = start - bias, end - bias
        return _verdict(
            words[place - low >> 3] - bias == goal
            for place, goal in self._file.pointers(self._target.arch.relative_relocation)
            if low <= place < high and not place & 7
        )

    def _same_bytes(self, address: int, size: int) -> bool | None:
        first = self._bias + address
        spans = self._target.held(first, first + size) if size > 0 else []
        return _verdict(
            self._target.read(start, end - start)
            == self._file.read(start - self._bias, end - start)
            for start, end in spans
        )


def _verdict(tests: Iterable[bool | None]) -> bool | None:
    decided = set(tests) - {None}
    return all(decided) if decided else None
