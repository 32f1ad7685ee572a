"""What can go wrong. An error ends a query and carries its remedy; a warning rides beside one."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_MAX_LISTED = 20


class SaError(Exception):
    """There is no answer. `cause` says why and `remedy` says what to do about it."""

    remedy = ""

    def __init__(self, cause: str, remedy: str | None = None) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        if remedy is not None:
            self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}" if self.remedy else f"{self.cause}."


class BadTarget(SaError):
    """The pid or file is not something that can be read."""


class TargetGone(SaError):
    remedy = "Start it again, or read its core file if it left one."

    def __init__(self, pid: int) -> None:
        super().__init__(f"process {pid} exited while it was being read")


class PauseBroken(SaError):
    """The target ran during a pause, so nothing that was read in it can be trusted."""

    remedy = "Try again, or read a core file."


class Damaged(SaError):
    """The bytes at hand are not what they should be. Walks catch this to lose one item only."""

    remedy = "A running VM may have changed it meanwhile, so try again; a core is damaged there."


class Unreadable(Damaged):
    """The target has no bytes at this address."""

    def __init__(self, address: int, size: int, why: str = "", remedy: str | None = None) -> None:
        super().__init__(f"cannot read {size} bytes at {address:#x}{why and ': '}{why}", remedy)
        self.address = address


class Unsupported(SaError):
    """This VM lacks something that the query needs."""

    remedy = "docs/support.md lists what works on which VM."


class NoMatch(SaError):
    """Nothing in the VM, or more than one thing, fits what was asked for."""


class Notice(UserWarning):
    """Something to know about an answer that is nevertheless whole."""


class Incomplete(Notice):
    """Part of the answer is missing. The command line exits with status 3."""


class CollectionUnderWay(Incomplete):
    """Java objects were read while a collection moved them."""


_withheld: ContextVar[list[Notice] | None] = ContextVar("withheld notices", default=None)


def notice(message: str) -> None:
    give_notices([Notice(message)])


def incomplete(message: str) -> None:
    give_notices([Incomplete(message)])


def give_notices(notices: Sequence[Notice]) -> None:
    if (withheld := _withheld.get()) is not None:
        withheld.extend(notices)
        return
    for each in notices:
        warnings.warn(each, stacklevel=3)


@contextmanager
def withhold_notices() -> Iterator[list[Notice]]:
    """Keep back this thread's notices, for the caller to drop or to pass to `give_notices`."""
    notices: list[Notice] = []
    token = _withheld.set(notices)
    try:
        yield notices
    finally:
        _withheld.reset(token)


def incomplete_each(problems: Sequence[str], rest: str, limit: int = _MAX_LISTED) -> None:
    """Report the first few of many losses, and count the rest: "12 more {rest}"."""
    for problem in problems[:limit]:
        incomplete(problem)
    if len(problems) > limit:
        incomplete(f"{len(problems) - limit:,} more {rest}")


@contextmanager
def collect_notices() -> Iterator[list[Notice]]:
    """Gather the notices that queries give, instead of letting Python show them.

    with sa.collect_notices() as notices:
        methods = vm.methods()
    complete = not any(isinstance(notice, sa.Incomplete) for notice in notices)
    """
    notices: list[Notice] = []

    def keep(message: Warning | str, *where: object, **more: object) -> None:
        if isinstance(message, Notice):
            notices.append(message)

    with warnings.catch_warnings(), withhold_notices():
        _withheld.set(None)  # the innermost block gets them
        warnings.simplefilter("always", Notice)
        warnings.showwarning = keep
        yield notices


def is_complete(notices: Sequence[Notice]) -> bool:
    return not any(isinstance(each, Incomplete) for each in notices)


def distinct_messages(notices: Sequence[Notice]) -> list[str]:
    return list(dict.fromkeys(map(str, notices)))


@contextmanager
def salvage(what: str) -> Iterator[None]:
    """Let damage inside the block cost `what` alone, and mark the answer as incomplete."""
    try:
        yield
    except Damaged as error:
        incomplete(f"{what} is missing: {error.cause}")


def bounded(value: int, limit: int, what: str) -> int:
    """Pass a length or count from the target, unless it is negative or above `limit`."""
    if not 0 <= value <= limit:
        raise Damaged(f"{what} is {value}, outside the limit of 0 to {limit}")
    return value
