"""The retry paths, on a target that moves when the test says so."""

import random
from itertools import count

import pytest

from sa.errors import Damaged, PauseBroken, collect_notices, incomplete
from sa.target.steady import until_steady, while_paused
from tests.harness.fake import BASE, FakeTarget


def writer_of_pairs(rng, chance):
    """A live target that keeps two bytes equal, and may change both between any two reads."""

    def run():
        if rng.random() < chance:
            target.write(BASE, bytes([(target.data[0] + 1) % 256]) * 2)

    target = FakeTarget(bytes(2), is_live=True, run=run)
    return target, lambda: (target.u8(BASE), target.u8(BASE + 1))


def test_a_torn_read_is_never_the_answer():
    paused = 0
    for seed in range(500):
        target, read = writer_of_pairs(random.Random(seed), 0.6)
        first, second = until_steady(
            target,
            read,
            lambda pair: pair[0] == pair[1],
            otherwise=lambda target=target, read=read: while_paused(target, read),
        )
        assert first == second
        paused += target.pauses
    assert 70 < paused < 150  # three torn reads in a row: 500 * 0.6 ** 3 = 108


@pytest.mark.parametrize(("is_live", "expected"), [(True, 5), (False, 1)])
def test_lasting_damage_is_raised_and_a_core_is_read_once(is_live, expected):
    attempts = count(1)

    def read():
        raise Damaged(f"attempt {next(attempts)}")

    with pytest.raises(Damaged, match=f"attempt {expected}"):
        until_steady(FakeTarget(is_live=is_live), read, attempts=5)


def test_only_the_answers_warnings_are_given():
    attempts = count(1)

    def read():
        incomplete(f"attempt {(number := next(attempts))}")
        return number

    with collect_notices() as notices:
        assert until_steady(FakeTarget(is_live=True), read, lambda number: number == 3) == 3
    assert list(map(str, notices)) == ["attempt 3"]


def test_a_broken_pause_is_taken_again_but_not_for_ever():
    target = FakeTarget(is_live=True, broken_pauses=2)
    assert while_paused(target, lambda: target.pauses) == 3
    with pytest.raises(PauseBroken):
        while_paused(FakeTarget(is_live=True, broken_pauses=100), lambda: None)
