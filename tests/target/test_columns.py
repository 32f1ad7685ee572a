"""Bulk reads against plain ones, where memory lies in place, where it is copied, and in holes."""

import mmap
import random
import struct
from array import array

import numpy as np
import pytest

from sa.errors import Unreadable
from sa.target.columns import Arrays, ScatteredPieces, are_among, ranks, unpack_many
from sa.target.memory import Memory, Runs

IN_PLACE = [(0x1000, 0x2000), (0x2000, 0x2800), (0x6000, 0x7000)]
COPIED = [(0x2800, 0x3000), (0x4000, 0x5000)]


class Patchy(Memory):
    def __init__(self, chance):
        self.data = mmap.mmap(-1, 0x8000)
        self.data[:] = chance.randbytes(0x8000)
        self.held = {at for span in IN_PLACE + COPIED for at in range(*span)}

    @property
    def runs(self):
        starts, ends = (array("q", each) for each in zip(*IN_PLACE, strict=True))
        return Runs(self.data, starts, ends, starts)

    def read(self, address, size):
        if not self.held.issuperset(range(address, address + size)):
            raise Unreadable(address, size)
        return self.data[address : address + size]

    def or_none(self, address, size):
        try:
            return self.read(address, size)
        except Unreadable:
            return None


@pytest.mark.parametrize("seed", range(5))
def test_pieces_equal_plain_reads(seed):
    chance = random.Random(seed)
    memory = Patchy(chance)
    edges = [edge - back for span in IN_PLACE + COPIED for edge in span for back in range(14)]
    starts = [*edges, 0, -8, 1 << 62, *(chance.randrange(0x8000) for _ in range(500))]
    chance.shuffle(starts)
    sizes = [chance.randint(4, 40) for _ in starts]
    plain = list(map(memory.or_none, starts, sizes))
    pieces = ScatteredPieces(memory, np.array(starts), np.array(sizes))
    assert pieces.is_read.tolist() == [each is not None for each in plain]
    assert pieces.joined() == b"".join(filter(None, plain))
    halves = [struct.unpack_from("<h", each, 1)[0] if each else 0 for each in plain]
    assert pieces.column(1, "h").tolist() == halves
    layout, starts = struct.Struct("<QxxH"), [*starts, 1 << 63, 1 << 70]
    rows = [memory.or_none(start, layout.size) for start in starts]
    assert unpack_many(memory, layout, starts) == [row and layout.unpack(row) for row in rows]


def test_an_array_that_is_unreadable_or_too_long_is_empty():
    memory = Patchy(random.Random(0))
    starts, lengths = [0x1000, 0x3000, 0x1000, 0x1000, 0, 0x4000], [2, 1, -1, 1 << 16, 0, 1]
    found = Arrays.of_words(memory, np.array(starts), np.array(lengths))
    assert found.is_read.tolist() == [True, False, False, False, True, True]
    assert found.owners.tolist() == [0, 0, 5]
    assert found.elements.tobytes() == memory.read(0x1000, 16) + memory.read(0x4000, 8)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_ranks_and_membership(count):
    values = np.random.default_rng(count).integers(-20, 20, count)
    known, places = ranks(values)
    assert known.tolist() == sorted(set(values.tolist()))
    assert known[places].tolist() == values.tolist()
    assert are_among(np.arange(-25, 25), values).tolist() == [n in values for n in range(-25, 25)]
