"""The sets of addresses from which a snapshot is put together, and the blanking of stray text."""

import random
import struct
from itertools import pairwise

import numpy as np
import pytest

from sa.errors import Unreadable
from sa.snapshot.pieces import Pieces, SparsePieces
from sa.snapshot.spans import aligned, index_in, merged, numbers, spans_of, within, without
from sa.snapshot.stray_text import blank_text
from sa.target.memory import PAGE, Memory

POINTER = 0x7F4142434448  # its bytes are letters


def points(spans):
    return {point for start, end in spans.tolist() for point in range(start, end)}


def test_spans_behave_as_sets():
    chance = random.Random(7)
    for _ in range(300):
        starts = [chance.sample(range(8, 100), chance.randrange(7)) for _ in range(2)]
        raw = [spans_of((at, at + chance.randrange(12)) for at in each) for each in starts]
        one, other = map(merged, raw)
        assert points(one) == points(raw[0])
        assert points(without(one, other)) == points(one) - points(other)
        assert points(within(one, other)) == points(one) & points(other)
        assert {at // 8 for at in points(aligned(one, 8))} == {at // 8 for at in points(one)}
        assert all(left[1] < right[0] for left, right in pairwise(one))
        found = index_in(one, numbers(range(120))).tolist()
        assert {at for at, index in enumerate(found) if index >= 0} == points(one)


class Holey(Memory):
    """Mostly zeros, with a page and a few bytes that cannot be read."""

    def __init__(self, chance):
        self.content = bytearray(9 * PAGE)
        for at in chance.sample(range(len(self.content)), 60):
            self.content[at] = chance.randrange(1, 256)
        self.readable = spans_of(
            [(PAGE, 3 * PAGE), (4 * PAGE, 6 * PAGE + 40), (6 * PAGE + 48, 9 * PAGE)]
        )

    def held(self, start, end):
        return list(map(tuple, within(spans_of([(start, end)]), self.readable).tolist()))

    def read(self, address, size):
        if self.held(address, address + size) != [(address, address + size)]:
            raise Unreadable(address, size)
        return bytes(self.content[address : address + size])


def test_sparse_pieces_give_what_was_there_and_no_more():
    chance = random.Random(11)
    memory = Holey(chance)
    sparse = SparsePieces(memory, spans_of([(PAGE, 9 * PAGE)]))
    copy = Pieces(memory.readable)
    for part in (sparse, *sparse.rest):
        copy.take_from(part, memory.readable)
    assert (
        merged(sparse.spans, *(it.spans for it in sparse.rest)).tolist() == memory.readable.tolist()
    )
    assert copy.data.tobytes() == b"".join(memory.content[a:b] for a, b in memory.readable.tolist())
    for size in (1, 8, 300):
        starts = numbers(chance.sample(range(PAGE, 9 * PAGE), 200))
        rows = np.zeros((len(starts), size), np.uint8)
        absent = sparse.fill(rows, starts, np.arange(len(starts)))
        for index, at in enumerate(starts.tolist()):
            if index in absent:
                assert sparse.at(at, size) is None
            else:
                assert sparse.at(at, size) == rows[index].tobytes() == memory.read(at, size)


def blanked(data, values=()):
    pieces = Pieces.of([(4096, data + bytes(-len(data) % 8))])
    blank_text(pieces, spans_of([(POINTER, POINTER + 8)]), values)
    return pieces.data.tobytes()


@pytest.mark.parametrize("skip", range(0, 8, 2))
@pytest.mark.parametrize(
    "text, encoding",
    [("correct horse", "utf-8"), ("пароль-от-базы", "utf-8"), ("battery", "utf-16-le")],
)
def test_at_most_two_characters_of_a_text_are_left_at_an_end(text, encoding, skip):
    left = blanked(bytes(skip) + text.encode(encoding))
    assert not any(text[at : at + 3].encode(encoding) in left for at in range(len(text) - 2))


def test_numbers_and_pointers_stay():
    words = struct.pack("<QqQ", POINTER, -1, 65)
    assert blanked(b"sixteen letters!" + words) == bytes(16) + words


def test_a_short_known_value_goes():
    assert blanked(b"\1\2hunter2\3", ["hunter2"]) == b"\1\2" + bytes(7) + b"\3" + bytes(6)
