"""Reading again until the target has kept still for long enough."""

import time
from collections.abc import Callable
from typing import TypeVar

from sa.errors import Damaged, PauseBroken, give_notices, withhold_notices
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
    broken = 0
    while True:
        damage = None
        try:
            with withhold_notices() as notices:
                result = read()
                is_accepted = accept(result)
        except PauseBroken:
            broken += 1
            if target.is_paused or broken > _BROKEN_PAUSES:  # an outer block must begin again
                raise
            continue
        except Damaged as error:
            damage, is_accepted = error, False
        attempts -= 1
        if is_accepted or attempts <= 0 or not target.is_running:
            break
        if interval:
            time.sleep(interval)
    if otherwise and not is_accepted:
        return until_steady(target, otherwise, attempts=1)
    give_notices(notices)
    if damage:
        raise damage
    return result


def while_paused(target: Target, read: Callable[[], T]) -> T:
    """The result of `read` in a pause that held from its start to its end."""

    def attempt() -> T:
        with target.paused():
            return read()

    return until_steady(target, attempt, attempts=1)
