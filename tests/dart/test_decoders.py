import random

import numpy as np

from sa.dart.positions import decode_calls
from sa.errors import Unreadable
from sa.target.batch import read_batch
from sa.target.memory import PAGE, Memory


def leb128(value):
    if -64 <= value < 64:
        return bytes([value & 0x7F])
    return bytes([value & 0x7F | 0x80]) + leb128(value >> 7)


def test_descriptors_round_trip():
    chance = random.Random(1)
    for _ in range(200):
        encoded, calls, last = b"", [], (0, 0, 0)
        for _ in range(chance.randrange(20)):
            kind = chance.randrange(8)
            row = tuple(chance.randrange(-(1 << 30), 1 << 30) >> chance.randrange(31) for _ in last)
            steps = (new - old for new, old in zip(row, last, strict=True))
            encoded += b"".join(map(leb128, (kind | chance.randrange(1000) << 3, *steps)))
            calls += [row] if kind in (1, 2) else []
            last = row
        assert decode_calls(encoded) == calls
        cut = decode_calls(encoded[: chance.randrange(len(encoded) + 1)])
        assert cut == calls[: len(cut)]


class WithHoles(Memory):
    def __init__(self, data, holes):
        self.data, self.holes = data, holes

    def read(self, address, size):
        pages = range(address // PAGE, (address + size - 1) // PAGE + 1)
        if address + size > len(self.data) or self.holes.intersection(pages):
            raise Unreadable(address, size)
        return self.data[address : address + size]


def test_a_batch_equals_single_reads():
    chance = random.Random(2)
    for _ in range(100):
        memory = WithHoles(chance.randbytes(20 * PAGE), set(chance.sample(range(20), 3)))
        starts = sorted(chance.randrange(21 * PAGE) for _ in range(chance.randrange(60)))
        sizes = [chance.randrange(1, 600) for _ in starts]
        data, offsets = read_batch(memory, np.array(starts, np.int64), np.array(sizes, np.int64))
        for start, size, offset in zip(starts, sizes, offsets, strict=True):
            try:
                expected = memory.read(start, size)
            except Unreadable:
                assert offset == -1
            else:
                assert data[offset : offset + size] == expected
