"""Reading a live process without making any of its pages resident.

To read a page through /proc/PID/mem is to fault it in, with up to 15 neighbours if it is a file's.
A page that the process has never touched is zeros, or is as in its file, so it is taken from there.
"""

import mmap
import os
from itertools import groupby

from sa.target.base import Target
from sa.target.memory import Mapping

PRESENT, SWAPPED = 1 << 63, 1 << 62  # in an entry of /proc/PID/pagemap


class AbsentPages:
    def __init__(self, target: Target, pagemap: int) -> None:
        self._target = target
        self._pagemap = pagemap
        self._touched: set[int] = set()
        self._files: dict[int, mmap.mmap | None] = {}

    def pread(self, memory: int, size: int, address: int) -> bytes:
        """`os.pread` of /proc/PID/mem."""
        first, last = address // mmap.PAGESIZE, (address + size - 1) // mmap.PAGESIZE
        if size <= 0 or (first == last and first in self._touched):
            return os.pread(memory, size, address)
        entries = memoryview(os.pread(self._pagemap, 8 * (last + 1 - first), 8 * first)).cast("Q")
        if entries and entries[0] >= SWAPPED:
            self._touched.add(first)
        if not entries or min(entries) >= SWAPPED:
            return os.pread(memory, size, address)
        data = bytearray()
        for is_touched, run in groupby(entries, SWAPPED.__le__):
            first += len(list(run))
            end = min(first * mmap.PAGESIZE, address + size)
            while (at := address + len(data)) < end:
                try:
                    piece = None if is_touched else self._untouched(at, end)
                    piece = piece or os.pread(memory, end - at, at)
                except OSError:
                    if not data:
                        raise
                    piece = b""
                if not piece:
                    return bytes(data)
                data += piece
        return bytes(data)

    def _untouched(self, start: int, end: int) -> bytes | None:
        """The first of these bytes, or None if only the kernel can tell."""
        if not (mapping := self._target.mapping_at(start)):
            return None
        size = min(end, mapping.end) - start
        if not mapping.inode:
            return None if mapping.path.startswith("[v") else bytes(size)
        offset = mapping.offset + start - mapping.start
        return file[offset : offset + size] if (file := self._file(mapping)) else None

    def _file(self, mapping: Mapping) -> mmap.mmap | None:
        from sa.target.files import existing_files

        if mapping.inode not in self._files:
            files = existing_files(self._target.places(mapping))
            same = (file.content for file in files if file.inode == mapping.inode)
            self._files[mapping.inode] = next(same, None)
        return self._files[mapping.inode]
