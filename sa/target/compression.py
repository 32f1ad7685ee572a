"""The kinds of compression. The first bytes tell the format, never the name."""

import gzip
import lzma
import zlib
from collections.abc import Callable
from io import BufferedIOBase
from typing import BinaryIO, NamedTuple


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


def _bzip2(file: BinaryIO, mode: str) -> Stream:
    import bz2

    return Stream(bz2.BZ2File(file), (OSError,))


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
_ONLY_READ = (Format(".bz2", tuple(b"BZh%d" % level for level in range(1, 10)), _bzip2),)


def format_of(start: bytes) -> Format | None:
    return next((each for each in FORMATS + _ONLY_READ if start.startswith(each.magics)), None)
