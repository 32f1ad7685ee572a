"""An ELF core file, from the kernel or from gcore. It is mapped, never read whole."""

import mmap
import os
import stat
import struct
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sa.errors import BadTarget, Damaged, Unreadable
from sa.target import elf
from sa.target.arch import arch_of
from sa.target.base import FileHints, NativeThread, Target
from sa.target.memory import MAX_READ, PAGE, Mapping

NT_PRSTATUS, NT_PRPSINFO, NT_FILE = 1, 3, 0x46494C45
_PRSTATUS = struct.Struct("<12xH18xi76x")  # signal, thread id; the registers follow
_PRPSINFO = struct.Struct("<24xi")  # process id
_HOW_TO_GET_ONE = "Give a process id, or a core file from the kernel or from `gcore PID`."


class Core(Target):
    is_live = False

    def __init__(self, path: Path, hints: FileHints) -> None:
        self.name = str(path)
        self.hints = hints
        self._bytes = _map(path)
        header = _core_header(path, self._bytes[: elf.HEADER.size])
        self.arch = arch_of(header.machine)
        table = self._bytes[header.phoff : header.phoff + header.phnum * elf.SEGMENT.size]
        segments = elf.parse_segments(table)
        self._loads = sorted(
            (each for each in segments if each.type == elf.PT_LOAD), key=lambda each: each.vaddr
        )
        self._starts = [each.vaddr for each in self._loads]
        self.notes = [
            note
            for each in segments
            if each.type == elf.PT_NOTE
            for note in elf.parse_notes(self._bytes[each.offset : each.offset + each.filesz])
        ]
        described = self._notes(NT_PRPSINFO, _PRPSINFO.size)
        self.pid = _PRPSINFO.unpack_from(described[0])[0] if described else 0

    def close(self) -> None:
        with suppress(BufferError):  # a view that is still held keeps the mapping until it goes
            self._bytes.close()

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= size <= MAX_READ:
            raise Unreadable(address, size, "the size is implausible")
        offset, held = self._locate(address)
        if size <= held:
            return self._bytes[offset : offset + size]
        pieces = []
        at, end = address, address + size
        while at < end:
            offset, held = self._locate(at)
            count = min(held, end - at)
            pieces.append(
                self._bytes[offset : offset + count] if held > 0 else self._from_file(at, end)
            )
            at += len(pieces[-1])
        return b"".join(pieces)

    def view(self, address: int, size: int) -> memoryview:
        offset, held = self._locate(address)
        if 0 <= size <= held:
            return memoryview(self._bytes)[offset : offset + size]
        return super().view(address, size)

    @cached_property
    def mappings(self) -> list[Mapping]:
        files = {mapping.start: mapping for mapping in self._mapped_files()}
        for load in self._loads:
            bits = zip("rwx", (elf.PF_R, elf.PF_W, elf.PF_X), strict=True)
            permissions = "".join(letter if load.flags & bit else "-" for letter, bit in bits)
            known = files.get(load.vaddr) or Mapping(load.vaddr, load.vaddr + load.memsz, "", 0, "")
            files[load.vaddr] = known._replace(permissions=permissions)
        return sorted(files.values())

    def threads(self) -> list[NativeThread]:
        threads = []
        for status in self._notes(NT_PRSTATUS, _PRSTATUS.size + self.arch.registers_size):
            signal, tid = _PRSTATUS.unpack_from(status)
            threads.append(NativeThread(tid, self.arch.registers(status[_PRSTATUS.size :]), signal))
        return threads

    def _locate(self, address: int) -> tuple[int, int]:
        """The file offset of an address, and how many bytes follow it there."""
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return 0, 0
        load = self._loads[index]
        offset = load.offset + address - load.vaddr
        return offset, min(load.offset + load.filesz, len(self._bytes)) - offset

    def _from_file(self, address: int, end: int) -> bytes:
        """Code and constants that the core leaves out, from the file that they were loaded from."""
        mapping, module = self.mapping_at(address), self.module_at(address)
        is_header = module and address < module.base + PAGE
        if mapping and module and not is_header and "w" not in mapping.permissions and module.file:
            with open(module.file, "rb") as file:
                file.seek(mapping.offset + address - mapping.start)
                if data := file.read(min(end, mapping.end) - address):
                    return data
        raise Unreadable(address, end - address, "the core does not hold that memory")

    def _notes(self, kind: int, least: int) -> list[bytes]:
        return [
            note.data
            for note in self.notes
            if note.owner == b"CORE" and note.type == kind and len(note.data) >= least
        ]

    def _mapped_files(self) -> list[Mapping]:
        for data in self._notes(NT_FILE, 16):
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


def _map(path: Path) -> mmap.mmap:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadTarget(f"{path} is not a regular file", _HOW_TO_GET_ONE)
        if status.st_size == 0:
            raise BadTarget(f"{path} is empty", "Check `ulimit -c` and free disk space.")
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise BadTarget(f"cannot open {path}: {error.strerror}", _HOW_TO_GET_ONE) from error


def _core_header(path: Path, start: bytes) -> elf.Header:
    if not start.startswith(elf.MAGIC):
        raise BadTarget(f"{path} is not a core file", _HOW_TO_GET_ONE)
    try:
        header = elf.parse_header(start)
    except Damaged as error:
        remedy = "sa reads whole cores of 64-bit little-endian processes."
        raise BadTarget(f"{path} cannot be read: {error.cause}", remedy) from error
    if header.type != elf.ET_CORE:
        raise BadTarget(f"{path} is a program or library, not a core file", _HOW_TO_GET_ONE)
    return header
