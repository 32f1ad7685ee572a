"""Following words that may or may not be pointers."""

from contextlib import suppress

from sa.errors import Damaged
from sa.target.base import Target
from sa.target.memory import Row


def words_at(target: Target, guess: int, count: int) -> Row:
    """Empty if the guess is no pointer. It never sends a core looking for a file."""
    if guess % 8 == 0 and guess >> 16 and (target.is_live or target.held(guess, guess + 8)):
        with suppress(Damaged):
            return target.array(guess, "Q", count)
    return ()
