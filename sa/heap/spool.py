"""Where the copy of a heap goes: into memory, or into a private file that has no name."""

import ctypes
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import BinaryIO, NamedTuple

import numpy as np

from sa.errors import SaError
from sa.gc.collector import Region
from sa.heap.shapes import Ints
from sa.progress import report_progress
from sa.target.base import Target

MAX_IN_MEMORY = 256 << 20
_STEP, _HUGE_PAGE, _WARMING_STEP, _SEGMENT = 1 << 20, 2 << 20, 32 << 20, 64 << 20
_JOB = "Making room for a copy of the heap"
_MAP_FIXED = 0x10
_map = ctypes.CDLL(None, use_errno=True).mmap  # Python's own cannot choose the address
_map.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_map.restype = ctypes.c_void_p


class Copy(NamedTuple):
    """A copy of regions, end to end."""

    words: Ints
    file: mmap.mmap | None  # that holds them
    discard: Callable[[int], None]  # frees so many bytes from the start, never to be read again


class Spool:
    """Room for `size` bytes. A file takes more if it must."""

    def __init__(self, size: int, is_file: bool) -> None:
        self.size, self.is_file = size, is_file
        self._warming: threading.Thread | None = None
        self._cold: Iterator[int] = iter(())  # the offsets of the parts that are yet to be warmed

    def warm(self) -> None:
        """Get its pages ahead of the pause. That can take ten times as long as to fill them.

        Another thread begins with it, and `await_warmth` joins in.
        """
        if self.is_file:
            with self._explained():
                os.posix_fallocate(self._file.fileno(), 0, _padded(self.size))
        else:
            _ = self._memory  # one, for both threads
        self._cold = iter(range(0, self.size, _WARMING_STEP))
        self._warming = threading.Thread(target=self._warm_the_rest, daemon=True)
        self._warming.start()

    def await_warmth(self) -> None:
        if self._warming:
            self._warm_the_rest(reports=self.is_file)
            self._warming.join()
            self._warming = None

    def _warm_the_rest(self, reports: bool = False) -> None:
        for at in self._cold:
            if self.is_file:
                # Reading gives cached pages that the kernel need not write out, and may take back.
                with suppress(OSError), open(os.devnull, "wb") as nowhere:  # `fill` will tell
                    os.sendfile(nowhere.fileno(), self._file.fileno(), at, _WARMING_STEP)
            else:
                np.frombuffer(self._memory, np.uint8)[at : at + _WARMING_STEP : mmap.PAGESIZE] = 0
            if reports:
                report_progress(_JOB, at, self.size)
        if reports:
            report_progress(_JOB, self.size, self.size)

    def fill(self, target: Target, regions: list[Region]) -> Copy:
        """Copy the used parts of some regions. It can be filled once."""
        self.await_warmth()
        size = used_size(regions)
        if not self.is_file:
            memory = self._memory
            for address, part in _pieces(regions):
                target.read_into(address, memoryview(memory)[part])
            return Copy(np.frombuffer(memory, np.int64, size // 8), None, partial(_free, memory))
        buffer, file = memoryview(bytearray(_STEP)), _ReversedFile(self._file, _padded(size))
        with self._explained(), ExitStack() as on_failure:
            on_failure.enter_context(self._file)
            for address, part in _pieces(regions):
                first = part.start - part.start % _STEP  # of the step that the buffer holds
                target.read_into(address, buffer[part.start - first : part.stop - first])
                if part.stop in (first + _STEP, size):
                    file.write(first, buffer[: part.stop - first])
            mapped = file.mapped()
            weakref.finalize(mapped, on_failure.pop_all().close)
        return Copy(np.frombuffer(mapped, np.int64, size // 8), mapped, file.discard)

    def close(self) -> None:
        """Give up what was not filled."""
        vars(self).pop("_memory", None)
        if file := vars(self).pop("_file", None):
            file.close()

    @cached_property
    def _memory(self) -> mmap.mmap:
        try:
            memory = mmap.mmap(-1, _padded(self.size), mmap.MAP_PRIVATE)
        except OSError as error:
            raise MemoryError from error
        with suppress(OSError):  # a kernel may have none
            memory.madvise(mmap.MADV_HUGEPAGE)
        return memory

    @cached_property
    def _file(self) -> BinaryIO:
        return tempfile.TemporaryFile()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot keep a copy of the heap ({self.size >> 20:,} MB): {error.strerror}"
            raise SaError(cause, "Set TMPDIR to a folder with that much room.") from error


class _ReversedFile:
    """A file that has the segments of its content in reverse order, so that the first go first.

    A file frees its end at no cost, whereas most kernels write a range out before they punch it.
    """

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size

    def write(self, position: int, data: memoryview) -> None:
        """Write a part of the content, which must lie in one segment."""
        self._file.seek(self._offset(position))
        self._file.write(data)

    def mapped(self) -> mmap.mmap:
        """The content in its own order."""
        if self._file.seek(0, os.SEEK_END) < self._size:
            self._file.truncate(self._size)
        whole = mmap.mmap(fd := self._file.fileno(), self._size, access=mmap.ACCESS_READ)
        start = np.frombuffer(whole, np.uint8).ctypes.data
        for at in range(0, self._size, _SEGMENT):
            size, flags = min(_SEGMENT, self._size - at), mmap.MAP_SHARED | _MAP_FIXED
            if _map(start + at, size, mmap.PROT_READ, flags, fd, self._offset(at)) != start + at:
                raise OSError(code := ctypes.get_errno(), os.strerror(code))
        return whole

    def discard(self, size: int) -> None:
        self._file.truncate(self._size - size // _SEGMENT * _SEGMENT)

    def _offset(self, position: int) -> int:
        segment_end = min((position // _SEGMENT + 1) * _SEGMENT, self._size)
        return self._size - segment_end + position % _SEGMENT


def _pieces(regions: list[Region]) -> Iterator[tuple[int, slice]]:
    """The address of each piece and its part of the copy, which crosses no multiple of a step."""
    done = 0
    for region in regions:
        address = region.start
        while size := min(_STEP - done % _STEP, region.top - address):
            yield address, slice(done, done := done + size)
            address += size


def _padded(size: int) -> int:
    return size + -size % _HUGE_PAGE


def _free(memory: mmap.mmap, size: int) -> None:
    memory.madvise(mmap.MADV_DONTNEED, 0, size - size % _HUGE_PAGE)


def used_size(regions: list[Region]) -> int:
    return sum(region.top - region.start for region in regions)
