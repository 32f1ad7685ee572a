"""Copying many small pieces of the target with few reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import Unreadable, bounded
from sa.target.memory import PAGE, Memory

Integers = NDArray[np.int64]
MAX_BYTES = 1 << 30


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
    """`starts` is in ascending order. Pieces less than a page apart share one read."""
    offsets = np.full(len(starts), -1, np.int64)
    if not len(starts):
        return Batch(b"", offsets)
    ends = starts + sizes
    reach = np.maximum.accumulate(ends)
    firsts = np.flatnonzero(np.append(True, starts[1:] - reach[:-1] >= PAGE))
    stops = np.append(firsts[1:], len(starts))
    lows, highs = starts[firsts], reach[stops - 1]
    bounded(int(np.sum(highs - lows)), MAX_BYTES, "the size of the VM's metadata")
    pending = np.column_stack([firsts, stops, lows, highs]).tolist()
    parts, size = [], 0
    while pending:
        first, stop, low, high = pending.pop()
        try:
            parts.append(memory.read(low, high - low) if high != low else b"")
        except Unreadable:
            if stop - first > 1:  # some of them may still be there
                pending += (
                    (at, at + 1, int(starts[at]), int(ends[at])) for at in range(first, stop)
                )
            continue
        offsets[first:stop] = starts[first:stop] + (size - low)
        size = bounded(size + high - low, MAX_BYTES, "the size of the VM's metadata")
    return Batch(b"".join(parts), offsets)
