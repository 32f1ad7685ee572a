"""Copying many small pieces of the target with few reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import bounded
from sa.target.memory import Memory

Integers = NDArray[np.int64]
MAX_BYTES = 1 << 30

# Once it has freed a block this large, glibc reuses smaller ones. Fresh pages are slow to fill.
bytes(16 << 20)


class Batch(NamedTuple):
    data: bytes
    offsets: Integers  # of each piece in `data`; -1 where it is unreadable

    def column(self, offset: int, code: str) -> Integers:
        """The integer at this offset in every piece. `code` is a `struct` format character."""
        kind = np.dtype(code)
        data = self.data.ljust(offset + kind.itemsize, b"\0")
        at_every_byte = np.ndarray(len(data) - kind.itemsize + 1, kind, data, strides=(1,))
        return np.asarray(at_every_byte[np.maximum(self.offsets, 0) + offset], np.int64)


def read_batch(memory: Memory, starts: Integers, sizes: Integers | int) -> Batch:
    data, offsets = copy_pieces(memory, starts, sizes)
    return Batch(bytes(data), offsets)


def copy_pieces(
    memory: Memory, starts: Integers, sizes: Integers | int
) -> tuple[bytearray, Integers]:
    """What a `Batch` holds. `starts` is in ascending order. Close neighbours are copied as one."""
    if not len(starts):
        return bytearray(), np.zeros(0, np.int64)
    ends = starts + sizes
    reach = np.maximum.accumulate(ends)
    firsts = np.flatnonzero(np.append(True, starts[1:] - reach[:-1] >= memory.piece_cost))
    counts = np.diff(firsts, append=len(starts))
    lows = starts[firsts]
    data, places = _gather(memory, lows, reach[firsts + counts - 1], 0)
    offsets = starts + np.repeat(places - lows, counts)
    if len(lost := np.flatnonzero(np.repeat(places < 0, counts))):  # some may still be there
        more, offsets[lost] = _gather(memory, starts[lost], ends[lost], len(data))
        data += more
    return data, offsets


def _gather(
    memory: Memory, starts: Integers, ends: Integers, first: int
) -> tuple[bytearray, Integers]:
    """Offsets count from `first`."""
    lengths = ends - starts
    total = bounded(first + int(lengths.sum()), MAX_BYTES, "the size of the VM's metadata")
    buffer = bytearray(total - first)
    offsets = first + np.cumsum(lengths) - lengths
    pieces = np.column_stack([starts, lengths]).ravel()
    offsets[memory.gather(pieces.data, memoryview(buffer))] = -1
    return buffer, offsets
