"""An ELF core file, from the kernel, gcore or qemu. It is mapped, never read whole."""

import mmap
import os
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sa.errors import BadTarget, Damaged, Unreadable, notice
from sa.target import elf
from sa.target.arch import arch_of
from sa.target.base import NativeThread, Target
from sa.target.core_file import HOW_TO_GET_ONE, STANDARD_INPUT, core_content
from sa.target.manifest import Manifest
from sa.target.memory import MAX_READ, Mapping, Row, Runs, Span, is_for_numpy
from sa.target.module import Module
from sa.target.space import FileHints

if TYPE_CHECKING:
    from sa.target.omitted import OmittedFiles
    from sa.target.symbols import SymbolTable

_MAX_NOTES = 128 << 20
WHY_TRUNCATED = (
    "Copy it again if a whole one exists; else raise `ulimit -c` (with systemd-coredump,"
    " ProcessSizeMax and ExternalSizeMax) and free disk space for the next core."
)


class Core(Target):
    is_live = False

    def __init__(self, path: Path, hints: FileHints) -> None:
        path = STANDARD_INPUT if str(path) == "-" else path
        self.name = str(path)
        self.hints = hints
        self._bytes = core_content(path)
        header, segments = _headers(path, self._bytes)
        self.arch = arch_of(header.machine)
        self.loads = sorted(
            (each for each in segments if each.type == elf.PT_LOAD), key=lambda each: each.vaddr
        )
        self.notes = list(self._parse_notes(segments))
        self.manifest = Manifest(self.notes, self.name)
        described = self.core_notes(elf.NT_PRPSINFO, elf.PRPSINFO.size)
        self.pid = elf.PRPSINFO.unpack_from(described[0])[0] if described else 0
        self._starts, self._ends, self._offsets = self._extents()
        self._maybe_untouched: set[range] = set()
        size = len(self._bytes)
        ends = [each.offset + each.filesz for each in segments if each.filesz]
        whole = max([header.phoff + header.phnum * elf.SEGMENT.size, *ends])
        if whole > size:
            self.truncation = (
                f"{path} is truncated: {whole - size:,} of its {whole:,} bytes"
                f" ({(whole - size) / whole:.1%}) are missing"
            )
            notice(f"{self.truncation}. {WHY_TRUNCATED}")

    def close(self) -> None:
        with suppress(BufferError):  # a view that is still held keeps the mapping until it goes
            self._bytes.close()

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= size <= MAX_READ:
            raise Unreadable(address, size, "the size is implausible")
        offset, held = self._locate(address)
        if size <= held:
            return self._bytes[offset : offset + size]
        return b"".join(list(self._pieces(address, address + size)))

    def view(self, address: int, size: int) -> memoryview:
        offset, held = self._locate(address)
        if 0 <= size <= held:
            return memoryview(self._bytes)[offset : offset + size]
        return super().view(address, size)

    def peek(self, address: int, size: int) -> bytes:
        offset, held = self._locate(address)
        return self._bytes[offset : offset + min(size, held)] if held > 0 else b""

    def surroundings(self, address: int, size: int) -> bytes | memoryview:
        return self.view(address, size) if size <= self._locate(address)[1] else b""

    def unpack_each(self, layout: struct.Struct, addresses: Iterable[int]) -> list[Row | None]:
        if not is_for_numpy(addresses := list(addresses)):
            return super().unpack_each(layout, addresses)
        from sa.target.columns import unpack_many

        return unpack_many(self, layout, addresses)

    @cached_property
    def runs(self) -> Runs:
        count = bisect_left(self._starts, 1 << 62)  # without the kernel's page at the top
        lists = self._starts, self._ends, self._offsets
        return Runs(self._bytes, *(array("q", each[:count]) for each in lists))

    def reach(self, address: int) -> int:
        held, in_page = self._locate(address)[1], super().reach(address)
        return held if 0 < held < in_page else in_page

    def held(self, start: int, end: int) -> list[Span]:
        first = max(bisect_right(self._starts, start) - 1, 0)
        spans = (
            (max(start, self._starts[index]), min(end, self._ends[index]))
            for index in range(first, bisect_left(self._starts, end))
        )
        return [span for span in spans if span[0] < span[1]]

    @cached_property
    def mappings(self) -> list[Mapping]:
        # Recovering the files reads memory, and a read that fails asks for the mappings.
        plain = self.manifest.mappings() or [_anonymous(load) for load in self.loads]
        self.__dict__["mappings"] = plain
        if not (files := self._mapped_files()):
            from sa.target.recovery import recover_files

            files = recover_files(self, plain)
            self.__dict__.pop("modules", None)
        by_start = {mapping.start: mapping for mapping in files}
        for mapping in plain:
            known = by_start.get(mapping.start, mapping)
            by_start[mapping.start] = known._replace(permissions=mapping.permissions)
        return sorted(by_start.values())

    @property
    def auxv(self) -> bytes:
        return b"".join(self.core_notes(elf.NT_AUXV)[:1])

    def places(self, mapping: Mapping) -> Iterator[str]:
        # A file may stand in only for what is known to be unchanged, and a snapshot does not say.
        return iter(()) if self.manifest else super().places(mapping)

    def originals(self) -> dict[int, bytes]:
        return self.manifest.originals()

    def symbols_of(self, module: Module) -> "SymbolTable":
        from sa.target.symbols import SymbolTable

        kept = self.manifest.symbols(module.base)
        return SymbolTable(kept) if kept else super().symbols_of(module)

    def threads(self) -> list[NativeThread]:
        threads = []
        for status in self.core_notes(
            elf.NT_PRSTATUS, elf.PRSTATUS.size + self.arch.registers_size
        ):
            signal, tid = elf.PRSTATUS.unpack_from(status)
            registers = self.arch.registers(status[elf.PRSTATUS.size :])
            threads.append(NativeThread(tid, registers, signal))
        return threads

    def core_notes(self, kind: int, least: int = 0) -> list[bytes]:
        return [
            note.data
            for note in self.notes
            if note.owner == b"CORE" and note.type == kind and len(note.data) >= least
        ]

    def was_dumped(self, address: int) -> bool:
        """Whether these bytes were meant to be in the file, though they may have been cut off."""
        load = self._load_at(address)
        return load is not None and address < load.vaddr + load.filesz

    def expect_untouched(self, span: range) -> None:
        self._maybe_untouched.add(span)

    def absence(self, address: int, size: int) -> Unreadable:
        """The error for memory that neither the core nor a file can supply."""
        if self.truncation and self.was_dumped(address):
            return Unreadable(address, size, self.truncation, WHY_TRUNCATED)
        if self.manifest:
            remedy = self.manifest.remedy
            return Unreadable(address, size, "a snapshot does not keep that memory", remedy)
        return Unreadable(address, size, "the core does not hold that memory")

    def _load_at(self, address: int) -> elf.Segment | None:
        """The last one that starts at or below the address."""
        index = bisect_right(self.loads, address, key=lambda load: load.vaddr)
        return self.loads[index - 1] if index else None

    def _untouched(self, address: int, size: int) -> bytes:
        """At most `size` zeros, and none unless `expect_untouched` explains their absence."""
        span = next((each for each in self._maybe_untouched if address in each), None)
        load = self._load_at(address)
        if not (span and load and load.flags & elf.PF_W) or load.filesz:
            return b""
        return bytes(max(min(address + size, span.stop, load.vaddr + load.memsz) - address, 0))

    def _extents(self) -> tuple[list[int], list[int], list[int]]:
        """For each run of memory in the file: its start, its end and its offset."""
        size = len(self._bytes)
        whole = ((load.vaddr, load.offset, min(load.filesz, load.memsz)) for load in self.loads)
        runs = sorted(
            (start, start + min(length, size - offset), offset)
            for start, offset, length in (self.manifest.extents() if self.manifest else whole)
            if length and offset < size
        )
        return [run[0] for run in runs], [run[1] for run in runs], [run[2] for run in runs]

    def _locate(self, address: int) -> tuple[int, int]:
        """The file offset of an address, and how many bytes follow it there."""
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return 0, 0
        return self._offsets[index] + address - self._starts[index], self._ends[index] - address

    def _pieces(self, address: int, end: int) -> Iterator[bytes | memoryview]:
        while address < end:
            offset, held = self._locate(address)
            piece: bytes | memoryview
            if held > 0:
                piece = memoryview(self._bytes)[offset : offset + min(held, end - address)]
            elif self.manifest:
                raise self.absence(address, end - address)
            else:
                following = bisect_right(self._starts, address)
                gap_end = self._starts[following] if following < len(self._starts) else end
                size = min(end, gap_end) - address
                # Any mapping that the process wrote to is dumped, so the others are as in files.
                piece = self._omitted.read(address, size, not self.was_dumped(address))
                if not (piece := piece or self._untouched(address, size)):
                    raise self.absence(address, size)
            yield piece
            address += len(piece)

    @cached_property
    def _omitted(self) -> "OmittedFiles":
        from sa.target.omitted import OmittedFiles

        return OmittedFiles(self)

    def _parse_notes(self, segments: list[elf.Segment]) -> Iterator[elf.Note]:
        room = _MAX_NOTES
        for segment in segments:
            if segment.type == elf.PT_NOTE:
                data = self._bytes[segment.offset : segment.offset + min(segment.filesz, room)]
                room -= len(data)
                yield from elf.parse_notes(data)

    def _mapped_files(self) -> list[Mapping]:
        for data in self.core_notes(elf.NT_FILE, 16):
            count, page = struct.unpack_from("<QQ", data)
            names = 16 + 24 * count
            if names <= len(data):
                ranges = struct.iter_unpack("<QQQ", data[16:names])
                paths = map(os.fsdecode, data[names:].split(b"\0"))
                # A range that the core leaves out has no known permissions; it may be code.
                return [
                    Mapping(start, end, "r-x", offset * page, path)
                    for (start, end, offset), path in zip(ranges, paths, strict=False)
                ]
        return []


def _anonymous(load: elf.Segment) -> Mapping:
    return Mapping(load.vaddr, load.vaddr + load.memsz, elf.PERMISSIONS[load.flags & 7], 0, "")


def _headers(path: Path, content: mmap.mmap) -> tuple[elf.Header, list[elf.Segment]]:
    try:
        header = elf.parse_header(content[: elf.HEADER.size])
        if header.type != elf.ET_CORE:
            raise BadTarget(f"{path} is a program or library, not a core file", HOW_TO_GET_ONE)
        return header, elf.file_segments(content)
    except Damaged as error:
        remedy = "sa reads whole cores of 64-bit little-endian processes."
        raise BadTarget(f"{path} cannot be read: {error.cause}", remedy) from error
