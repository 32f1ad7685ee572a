"""Unpacked bytes in a file that has no name, so that nothing stays behind even after SIGKILL."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from sa.errors import BadTarget

PIECE = 1 << 20
_BLOCK = 1 << 14
_ZEROS = bytes(PIECE)
_SPARE = 64 << 20  # left free on the disk for everyone else
_CHECK_EVERY = 16 << 20
_MORE_SPACE = "Set TMPDIR to a folder with more room."


@contextmanager
def scratch_file(pieces: Iterable[bytes], name: str) -> Iterator[BinaryIO]:
    """The pieces are of at most `PIECE` bytes. `name` is that of their source, for messages."""
    with ExitStack() as opened:
        try:
            file = opened.enter_context(tempfile.TemporaryFile())
            writer = _SparseWriter(file, name)
            for piece in pieces:
                writer.write(piece)
            file.truncate()
            file.seek(0)
        except OSError as error:
            raise BadTarget(f"cannot unpack {name}: {error.strerror}", _MORE_SPACE) from error
        yield file


class _SparseWriter:
    """Most of a core is memory that was never touched, which takes no room as holes."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self._allowance = 0

    def write(self, piece: bytes) -> None:
        if _ZEROS.startswith(piece):
            self._file.seek(len(piece), os.SEEK_CUR)
            return
        if self._allowance < len(piece):
            self._check_space()
        for at in range(0, len(piece), _BLOCK):
            block = piece[at : at + _BLOCK]
            if _ZEROS.startswith(block):
                self._file.seek(len(block), os.SEEK_CUR)
            else:
                self._allowance -= self._file.write(block)

    def _check_space(self) -> None:
        folder = tempfile.gettempdir()
        disk = shutil.disk_usage(folder)
        self._allowance = min(disk.free - min(_SPARE, disk.total // 20), _CHECK_EVERY)
        if self._allowance < PIECE:
            cause = f"there is not enough disk space in {folder} to unpack {self._name}"
            raise BadTarget(cause, _MORE_SPACE)
