"""Where to go on after damage: at a candidate that others follow without a gap."""

import numpy as np

from sa.heap.shapes import Ints
from sa.hotspot.layouts.marks import LOCK_BITS, UNLOCKED

_PROOF = 4  # so many objects in a row are not there by chance


class Sequels:
    """How well each possible object of a window is followed by others. Positions are in words."""

    def __init__(self, words: Ints, starts: Ints, ends: Ints, count: int, limit: int) -> None:
        """The window has `count` words, and its stretch ends at `limit`."""
        following = np.minimum(np.searchsorted(starts, ends), max(len(starts) - 1, 0))
        lands = starts[following] == ends
        fits, in_row, last = ends <= limit, np.ones(len(starts), np.int64), np.arange(len(starts))
        for _ in range(_PROOF - 1):
            goes_on = lands[last] & fits[following[last]]
            in_row += goes_on
            last = np.where(goes_on, following[last], last)
        # A mark word is something else while its object is locked, or a collection is under way.
        is_plain = fits & (words[starts] & LOCK_BITS == UNLOCKED)
        is_last = (ends[last] >= count) & fits
        self._proven = starts[is_plain & (in_row == _PROOF)]
        self._likely = starts[(is_plain & ((in_row > 1) | is_last)) | (fits & (in_row == _PROOF))]

    def next_likely(self, position: int) -> int | None:
        """The next position that is likely to hold an object."""
        return _first_after(self._likely, position)

    def next_proven(self, position: int, before: int) -> int | None:
        """The next position that is proven to hold an object.

        It is for where an object is less likely than not: inside an array, or in unused memory.
        """
        found = _first_after(self._proven, position)
        return found if found and found < before else None


def _first_after(starts: Ints, position: int) -> int | None:
    first = int(starts.searchsorted(position, "right"))
    return int(starts[first]) if first < len(starts) else None
