"""How long jobs tell their caller how far they are, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]
_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def report_progress(job: str, done: int, total: int) -> None:
    if listener := _listener.get():
        listener(job, done, total)


@contextmanager
def watch_progress(listener: Listener) -> Iterator[None]:
    """Call `listener(job, done, total)` as long jobs inside the block advance."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
