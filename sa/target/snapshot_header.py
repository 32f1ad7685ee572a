"""The note that says which format a snapshot has. Only a snapshot makes `construct` load."""

from typing import NamedTuple

from construct import (
    ConstructError,
    Float64l,
    Int16ul,
    Int32ul,
    PascalString,
    PrefixedArray,
    Struct,
)

from sa.errors import BadTarget

_TEXT = PascalString(Int16ul, "utf8")
# Every format starts with these two, so that any version of sa can name one that it cannot read.
_START = Struct("format" / Int32ul, "writer" / _TEXT)
_HEADER = Struct(*_START.subcons, "time" / Float64l, "left_out" / PrefixedArray(Int16ul, _TEXT))


class SnapshotHeader(NamedTuple):
    format: int
    writer: str  # the version of sa
    time: float | None  # of the pause, in seconds since 1970; None if it was taken from a core
    left_out: list[str]  # the kinds of secrets


def build_header(header: SnapshotHeader) -> bytes:
    return bytes(_HEADER.build(header._asdict() | {"time": header.time or 0.0}))


def parse_header(data: bytes, newest: int, name: str) -> SnapshotHeader:
    """`BadTarget` if its format is later than the `newest`."""
    try:
        start = _START.parse(data)
        if start.format > newest:
            raise BadTarget(
                f"{name} is a snapshot in format {start.format}, written by sa"
                f" {start.writer[:40]!r}, and this sa reads formats 1 to {newest}",
                "Upgrade sa.",
            )
        found = _HEADER.parse(data)
    except (ConstructError, UnicodeDecodeError) as error:
        raise BadTarget(
            f"{name} is a snapshot whose header is damaged", "Copy it again."
        ) from error
    return SnapshotHeader(found.format, found.writer, found.time or None, list(found.left_out))
