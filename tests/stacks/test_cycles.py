import random

import pytest

from sa.stacks.cycles import awaited_by, cycles_of_waits
from sa.stacks.results import Obstacle, ThreadStack


@pytest.mark.parametrize("seed", range(200))
def test_cycles_are_real_and_none_is_left_among_the_other_threads(seed):
    rng = random.Random(seed)
    threads = [ThreadStack(str(n), "platform") for n in range(rng.randint(1, 12))]
    for thread in threads:
        others = rng.sample(threads, min(rng.choice((0, 1, 1, 2)), len(threads)))
        thread.waits_for = [Obstacle("reader", each) for each in others]
    cycles = cycles_of_waits(threads)
    members = [thread for cycle in cycles for thread in cycle]
    assert len(members) == len(set(members))
    for cycle in cycles:
        assert all(cycle[n] in awaited_by(cycle[n - 1]) for n in range(len(cycle)))
    rest = set(threads) - set(members)
    while free := {each for each in rest if rest.isdisjoint(awaited_by(each))}:
        rest -= free
    assert not rest
