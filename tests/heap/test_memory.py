"""Finding the region of many addresses at once, beside a plain search."""

import random
from bisect import bisect_right

import numpy as np
import pytest

from sa.heap.memory import _RegionIndex


@pytest.mark.parametrize("seed", range(20))
def test_a_table_and_a_search_count_the_same_regions(seed):
    rng = random.Random(seed)
    grain, spread = 1 << rng.choice([3, 16, 21]), rng.choice([40, 1 << 24])
    starts = sorted({grain * rng.randint(1, spread) for _ in range(rng.randint(1, 30))})
    addresses = [start + step for start in starts for step in (-8, 0, 8, grain - 8, grain)]
    addresses += [0, -1, -1 << 63, (1 << 63) - 1]
    found = _RegionIndex(starts).of(np.array(addresses))
    assert found.tolist() == [bisect_right(starts, each) for each in addresses]
