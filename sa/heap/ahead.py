"""Work for a second core: long calls that release the GIL, made while the caller goes on."""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from contextvars import copy_context
from functools import partial
from itertools import repeat
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")


def ahead(calls: Iterable[Callable[[], T]], lead: int) -> Generator[T, None, None]:
    """The results of `calls`, which one other thread makes in order, at most `lead` in advance.

    The first that fails ends them, and its error is raised here. None runs once this is closed.
    `concurrent.futures` would take as long to load as this saves on a small heap.
    """
    waiting: SimpleQueue[Callable[[], T] | None] = SimpleQueue()
    outcomes: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()

    def work() -> None:
        try:
            for call in iter(waiting.get, None):
                outcomes.put((call(),))
        except BaseException as error:
            outcomes.put(error)

    def take() -> T:
        if isinstance(outcome := outcomes.get(), BaseException):
            raise outcome
        return outcome[0]

    worker, owed = threading.Thread(target=copy_context().run, args=[work], daemon=True), 0
    worker.start()
    try:
        for call in calls:
            waiting.put(call)
            if owed == lead:
                yield take()
            else:
                owed += 1
        for _ in range(owed):
            yield take()
    finally:
        waiting.put(None)
        worker.join()


def drawn_ahead(items: Iterator[T], lead: int) -> Iterator[T]:
    """The same items, none of which is None, drawn by another thread."""
    with closing(ahead(repeat(partial(next, items, None)), lead)) as drawn:
        while (item := next(drawn)) is not None:
            yield item
