"""Reading again until the target has kept still for long enough."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from sa.errors import Damaged, Notice, PauseBroken, give_notices, withhold_notices
from sa.target.base import Target

T = TypeVar("T")
_BROKEN_PAUSES = 4  # a pause that follows a broken one leaves fewer threads asleep


def until_steady(
    target: Target,
    read: Callable[[], T],
    accept: Callable[[T], bool] = lambda result: True,
    *,
    attempts: int = 3,
    interval: float = 0.0,
    otherwise: Callable[[], T] | None = None,
) -> T:
    """The first result of `read` that raises no `Damaged` and that `accept` agrees to.

    Attempts are `interval` seconds apart, and a target that is not running gets just one. If all
    fail, the answer is that of `otherwise`, or without it the last attempt's result or error.
    An attempt whose pause was broken off does not count. Only the answer's notices are given.
    """
    for _ in moments(target, attempts, interval):
        outcome, is_accepted, notices = _attempt(target, read, accept)
        if is_accepted:
            break
    if otherwise and not is_accepted:
        return until_steady(target, otherwise, attempts=1)
    give_notices(notices)
    if isinstance(outcome, Damaged):
        raise outcome
    return outcome


def moments(target: Target, count: int, interval: float = 0.0) -> Iterator[int]:
    """Now, and later for as long as the target runs. For reading again only what has changed."""
    yield 0
    for number in range(1, count):
        if not target.is_running:
            return
        if interval:
            time.sleep(interval)
        yield number


def while_paused(target: Target, read: Callable[[], T]) -> T:
    """The result of `read` in a pause that held from its start to its end."""

    def attempt() -> T:
        with target.paused():
            return read()

    return until_steady(target, attempt, attempts=1)


def _attempt(
    target: Target, read: Callable[[], T], accept: Callable[[T], bool]
) -> tuple[T | Damaged, bool, list[Notice]]:
    broken = 0
    while True:
        with withhold_notices() as notices:
            try:
                result = read()
                return result, accept(result), notices
            except Damaged as error:
                return error, False, notices
            except PauseBroken:
                broken += 1
                if target.is_paused or broken > _BROKEN_PAUSES:  # an outer block must begin again
                    raise
