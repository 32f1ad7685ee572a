"""Values at thousands of scattered addresses, as numpy columns."""

import struct
from array import array
from collections.abc import Sequence
from mmap import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import bounded
from sa.target.batch import MAX_BYTES, copy_pieces
from sa.target.memory import Memory, Row

Column = NDArray[np.int64]
Mask = NDArray[np.bool_]
Cell = tuple[int, str]  # an offset, and the `struct` format of what is there

_USER_SPACE = 1 << 56


class _Part(NamedTuple):
    """Some of the pieces, which lie in one buffer."""

    content: bytearray | mmap
    indexes: Column  # among the pieces
    offsets: Column  # in the content


class ScatteredPieces:
    """Pieces of memory in any order. Those of a core stay where they are, and others are copied."""

    def __init__(self, memory: Memory, starts: Column, sizes: Column | int) -> None:
        self._sizes = np.broadcast_to(sizes, starts.shape)
        self._parts: list[_Part] = []
        self.is_read: Mask = np.zeros(len(starts), np.bool_)
        is_wanted = (starts > 0) & (starts < _USER_SPACE)
        if (runs := memory.runs) and runs.starts:
            lows, highs, offsets = (np.frombuffer(each, np.int64) for each in runs[1:])
            run = np.searchsorted(lows, starts, "right") - 1
            self.is_read = is_wanted & (run >= 0) & (starts + sizes <= highs[run])
            held = np.flatnonzero(self.is_read)
            self._parts.append(_Part(runs.content, held, (starts + (offsets - lows)[run])[held]))
        if len(rest := np.flatnonzero(is_wanted & ~self.is_read)):
            rest = rest[np.argsort(starts[rest])]
            data, places = copy_pieces(memory, starts[rest], self._sizes[rest])
            self._parts.append(_Part(data, rest[places >= 0], places[places >= 0]))
            self.is_read[rest] = places >= 0

    def column(self, offset: int, code: str) -> Column:
        """The integer of this `struct` format at this offset in each; 0 in an unreadable one."""
        return self._values(offset, np.dtype(code)).astype(np.int64)

    def columns(self, cells: Sequence[Cell]) -> list[Column]:
        """Like `column` for each of these, with one visit to each piece."""
        if len(cells) == 1:
            return [self.column(*cells[0])]
        size = max(offset + struct.calcsize(code) for offset, code in cells)
        rows = self._values(0, np.dtype(f"V{size}"))
        return [rows.getfield(np.dtype(code), offset).astype(np.int64) for offset, code in cells]

    def side_by_side(self, size: int) -> memoryview:
        """This many bytes of each; zeros for an unreadable one."""
        return self._values(0, np.dtype(f"V{size}")).view(np.uint8).data

    def each(self) -> list[bytes | bytearray]:
        """The bytes of each. An unreadable one has none."""
        bounded(int(self._sizes[self.is_read].sum()), MAX_BYTES, "the size of the VM's metadata")
        pieces = np.full(len(self.is_read), b"", object)
        for content, indexes, offsets in self._parts:
            spans = zip(offsets.tolist(), (offsets + self._sizes[indexes]).tolist(), strict=True)
            pieces[indexes] = np.fromiter([content[start:end] for start, end in spans], object)
        found: list[bytes | bytearray] = pieces.tolist()
        return found

    def joined(self) -> bytes:
        """All their bytes, in order."""
        return b"".join(self.each())

    def _values(self, offset: int, kind: np.dtype) -> NDArray[Any]:
        values = np.zeros(len(self.is_read), kind)
        for content, indexes, offsets in self._parts:
            if len(indexes):
                count = len(content) - offset - kind.itemsize + 1
                found = np.ndarray(count, kind, content, offset, strides=(1,))[offsets]
                values[indexes] = found
        return values


class Arrays(NamedTuple):
    """Many arrays, one after another. One that cannot be read is empty."""

    elements: Column
    lengths: Column
    is_read: Mask

    @classmethod
    def of_words(cls, memory: Memory, starts: Column, lengths: Column) -> "Arrays":
        """A length must fit in 16 bits, as that of any table of a class file does."""
        is_sound = (lengths >= 0) & (lengths <= 0xFFFF)
        pieces = ScatteredPieces(
            memory, starts * (is_sound & (lengths > 0)), 8 * lengths * is_sound
        )
        is_read = pieces.is_read | (lengths == 0)
        return cls(np.frombuffer(pieces.joined(), np.int64), lengths * is_read, is_read)

    @property
    def owners(self) -> Column:
        """For each element, the index of its array."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)


def unpack_many(memory: Memory, layout: struct.Struct, addresses: list[int]) -> list[Row | None]:
    """`Memory.unpack_each`."""
    pieces = ScatteredPieces(memory, column_of(addresses), layout.size)
    rows: list[Row | None] = list(layout.iter_unpack(pieces.side_by_side(layout.size)))
    for index in np.flatnonzero(~pieces.is_read).tolist():
        rows[index] = None
    return rows


def column_of(addresses: Sequence[int]) -> Column:
    try:
        return np.frombuffer(array("q", addresses), np.int64)
    except OverflowError:  # no address is that high
        return np.array([at if abs(at) < _USER_SPACE else -1 for at in addresses], np.int64)


def ranks(values: Column) -> tuple[Column, Column]:
    """The distinct values in order, and where each of the given ones is among them.

    numpy's own `unique` and `isin` import its masked arrays, which takes longer than all this.
    """
    order = np.argsort(values)
    ordered = values[order]
    is_new = np.append(True, ordered[1:] != ordered[:-1])[: len(values)]
    places = np.empty_like(order)
    places[order] = np.cumsum(is_new) - 1
    return ordered[is_new], places


def positions(known: Column, wanted: Column) -> tuple[Column, Mask]:
    """Where each wanted value is in the sorted `known`, and whether it is there."""
    if not len(known):
        return np.zeros_like(wanted), np.zeros(len(wanted), np.bool_)
    at = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return at, known[at] == wanted


def are_among(wanted: Column, values: Column) -> Mask:
    return positions(np.sort(values), wanted)[1]
