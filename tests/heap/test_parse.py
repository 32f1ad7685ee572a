"""The array arithmetic under the walk, against plain loops on seeded random input."""

import random

import numpy as np
import pytest

from sa.heap import edges
from sa.heap.parse import Chain
from sa.heap.shapes import Objects
from sa.heap.stretches import Bitmap


@pytest.mark.parametrize("seed", range(50))
def test_the_chain_steps_over_false_candidates(seed):
    chance = random.Random(seed)
    true, end = {}, 0
    for _ in range(chance.randrange(1, 200)):
        true[end] = chance.randrange(2, 12)
        end += true[end]
    false = {chance.randrange(end): chance.randrange(2, 40) for _ in range(chance.randrange(end))}
    starts, sizes = np.array(sorted((false | true).items())).T
    chain = Chain(starts, starts + sizes)
    assert chain.follow(0, end) == end
    assert chain.keep(Objects(0, starts, sizes, sizes)).starts.tolist() == list(true)


@pytest.mark.parametrize("seed", range(20))
def test_slots_come_in_bounded_batches(seed, monkeypatch):
    monkeypatch.setattr(edges, "_BATCH", 16)
    chance = random.Random(seed)
    rows = [(n, chance.randrange(999), chance.choice([0, 0, 1, 3, 16, 50])) for n in range(30)]
    batches = list(edges._slots_of(*np.array(rows).T[1:]))
    assert all(len(owners) <= 16 for owners, _ in batches)
    found = [pair for batch in batches for pair in zip(*batch, strict=True)]
    assert found == [(owner, first + i) for owner, first, count in rows for i in range(count)]


@pytest.mark.parametrize("step", [8, 32])
def test_a_bitmap_is_read_from_any_bit(step):
    chance = random.Random(step)
    bits = np.frombuffer(chance.randbytes(64), np.uint8)
    for _ in range(100):
        first, last = sorted(chance.sample(range(512), 2))
        marked = [(i - first) * step // 8 for i in range(first, last) if bits[i // 8] >> i % 8 & 1]
        found = Bitmap(bits, 4096, step).starts(4096 + first * step, 4096 + last * step)
        assert found.tolist() == marked
