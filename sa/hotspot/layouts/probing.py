"""Following words that may or may not be pointers."""

import struct
from collections.abc import Iterable
from contextlib import suppress

from sa.errors import Damaged
from sa.target.base import Target
from sa.target.memory import Row


def words_at(target: Target, guess: int, count: int) -> Row:
    """The words at a guessed address; empty if the guess is no pointer.

    It never sends a core looking for a file.
    """
    if guess % 8 == 0 and guess >> 16 and (target.is_live or target.held(guess, guess + 8)):
        with suppress(Damaged):
            return target.array(guess, "Q", count)
    return ()


def rows_at(target: Target, layout: struct.Struct, guesses: Iterable[int]) -> list[tuple[int, Row]]:
    """Those of many guesses that are pointers, each with what it points to."""
    likely = [each for each in guesses if each >> 16 and not each >> 56 and each % 8 == 0]
    if not target.is_live:
        likely = [each for each in likely if target.held(each, each + layout.size)]
    rows = zip(likely, target.unpack_each(layout, likely), strict=True)
    return [(address, row) for address, row in rows if row]
