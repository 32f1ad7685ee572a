"""Compressed cores. The first bytes tell the format, never the name."""

import gzip
import lzma
import mmap
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import BinaryIO, NamedTuple

from sa.errors import BadTarget, incomplete
from sa.progress import report_progress
from sa.target import elf

_PIECE = 1 << 20
_BLOCK = 1 << 14
_ZEROS = bytes(_PIECE)
_SPARE = 64 << 20  # left free on the disk for everyone else
_CHECK_EVERY = 16 << 20
_MORE_SPACE = "Set TMPDIR to a folder with more room."


class Stream(NamedTuple):
    file: BufferedIOBase
    errors: tuple[type[Exception], ...]  # what damaged input raises


def _gzip(file: BinaryIO, mode: str) -> Stream:
    errors = (gzip.BadGzipFile, zlib.error)
    if mode == "rb":  # of a damaged file, zlib gives more than isal
        return Stream(gzip.GzipFile("", mode, fileobj=file), errors)
    from isal.igzip import IGzipFile  # ten times as fast

    return Stream(IGzipFile("", mode, 2, file, mtime=0), errors)  # type: ignore[no-untyped-call]


def _xz(file: BinaryIO, mode: str) -> Stream:
    return Stream(lzma.LZMAFile(file, mode), (lzma.LZMAError,))


def _zstd(file: BinaryIO, mode: str) -> Stream:
    import zstandard

    reader = zstandard.ZstdDecompressor(max_window_size=1 << 31)  # for `zstd --long`
    return Stream(zstandard.open(file, mode, dctx=reader, closefd=False), (zstandard.ZstdError,))


def _lz4(file: BinaryIO, mode: str) -> Stream:
    import lz4.frame

    return Stream(lz4.frame.open(file, mode), (RuntimeError,))


class Format(NamedTuple):
    suffix: str
    magics: tuple[bytes, ...]
    open: Callable[[BinaryIO, str], Stream]


FORMATS = (
    Format(".gz", (b"\x1f\x8b",), _gzip),
    Format(".xz", (b"\xfd7zXZ\0",), _xz),
    Format(".zst", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), _zstd),  # the second is pzstd's
    Format(".lz4", (b"\x04\x22\x4d\x18",), _lz4),
)


def unpacked(file: BinaryIO) -> mmap.mmap | None:
    """The ELF file inside a compressed one, or None if it is no such thing.

    It is unpacked to a file that has no name, so nothing stays behind even after SIGKILL.
    """
    start = os.pread(file.fileno(), 8, 0)
    kind = next((each for each in FORMATS if start.startswith(each.magics)), None)
    if kind is None:
        return None
    pieces = _pieces(file, kind.open(file, "rb"))
    if not (first := next(pieces, b"")).startswith(elf.MAGIC):
        return None
    try:
        with tempfile.TemporaryFile() as scratch:
            writer = _SparseWriter(scratch, file.name)
            writer.write(first)
            for piece in pieces:
                writer.write(piece)
            scratch.truncate()
            return mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise BadTarget(f"cannot unpack {file.name}: {error.strerror}", _MORE_SPACE) from error


def _pieces(file: BinaryIO, stream: Stream) -> Iterator[bytes]:
    total, count = os.fstat(file.fileno()).st_size, 0
    try:
        while piece := stream.file.read1(_PIECE):
            yield piece
            count += len(piece)
            if count > _CHECK_EVERY:
                report_progress("Unpacking the core", file.tell(), total + 1)
    except EOFError:
        pass  # the core's own headers say how much is missing
    except stream.errors as error:
        if not count:
            cause = f"{file.name} cannot be unpacked: {error}"
            raise BadTarget(cause, "Copy it again.") from error
        incomplete(f"{file.name} is damaged ({error}), so what was unpacked may be wrong")
    if count > _CHECK_EVERY:
        report_progress("Unpacking the core", total + 1, total + 1)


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
        if self._allowance < _PIECE:
            cause = f"there is not enough disk space in {folder} to unpack {self._name}"
            raise BadTarget(cause, _MORE_SPACE)
