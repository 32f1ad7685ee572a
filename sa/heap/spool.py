"""Where the copy of a heap goes: into memory, or into a private file that has no name."""

import mmap
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import BinaryIO, NamedTuple

import numpy as np

from sa.errors import SaError
from sa.gc.collector import Region
from sa.heap.shapes import Ints
from sa.progress import report_progress
from sa.target.base import Target

MAX_IN_MEMORY = 256 << 20
_STEP, _WARMING_STEP = 1 << 20, 64 << 20
_JOB = "Making room for a copy of the heap"


class Copy(NamedTuple):
    """Regions end to end."""

    words: Ints
    file: mmap.mmap | None  # that holds them


class Spool:
    """Room for `size` bytes. A file takes more if it must."""

    def __init__(self, size: int, is_file: bool) -> None:
        self.size, self.is_file = size, is_file
        self._warming: threading.Thread | None = None

    def warm(self) -> None:
        """Get its pages ahead of the pause. That can take ten times as long as to fill them.

        Those of memory are got by another thread, until `await_warmth`.
        """
        if not self.is_file:
            pages = self._memory[:: mmap.PAGESIZE // 8]
            self._warming = threading.Thread(target=np.copyto, args=(pages, 0), daemon=True)
            self._warming.start()
            return
        with self._explained(), open(os.devnull, "wb") as nowhere:
            os.posix_fallocate(self._file.fileno(), 0, self.size)
            # Reading gives cached pages that the kernel need not write out, and may take back.
            for at in range(0, self.size, _WARMING_STEP):
                os.sendfile(nowhere.fileno(), self._file.fileno(), at, _WARMING_STEP)
                report_progress(_JOB, min(at + _WARMING_STEP, self.size), self.size)

    def await_warmth(self) -> None:
        if self._warming:
            self._warming.join()

    def fill(self, target: Target, regions: list[Region]) -> Copy:
        """It can be filled once."""
        self.await_warmth()
        pieces = (
            (at, min(_STEP, region.top - at))
            for region in regions
            for at in range(region.start, region.top, _STEP)
        )
        done = 0
        if not self.is_file:
            memory = self._memory.data.cast("B")
            for address, size in pieces:
                target.read_into(address, memory[done : (done := done + size)])
            return Copy(self._memory[: done // 8], None)
        buffer = memoryview(bytearray(_STEP))
        with self._explained(), self._file as file:
            for address, size in pieces:
                target.read_into(address, buffer[:size])
                done += file.write(buffer[:size])
            file.flush()
            mapped = mmap.mmap(file.fileno(), done, access=mmap.ACCESS_READ)
        return Copy(np.frombuffer(mapped, np.int64), mapped)

    def close(self) -> None:
        """Give up what was not filled."""
        vars(self).pop("_memory", None)
        if file := vars(self).pop("_file", None):
            file.close()

    @cached_property
    def _memory(self) -> Ints:
        return np.empty(self.size // 8, np.int64)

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


def used_size(regions: list[Region]) -> int:
    return sum(region.top - region.start for region in regions)
