"""Work for a second core: long calls that release the GIL, made while the caller goes on."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from itertools import repeat
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

T = TypeVar("T")


class _Task(Generic[T]):
    """A call, and its outcome once some thread has made it."""

    def __init__(self, call: Callable[[], T]) -> None:
        self._call = call
        self.outcome: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()

    def run(self, kept: type[BaseException]) -> bool:
        """Make the call, and say whether it succeeded. Errors that are `kept` are its outcome."""
        try:
            self.outcome.put((self._call(),))
        except kept as error:
            self.outcome.put(error)
            return False
        return True


def ahead(
    calls: Iterable[Callable[[], T]], lead: int, are_independent: bool = False
) -> Generator[T, None, None]:
    """The results of `calls`, which one other thread makes in order, at most `lead` in advance.

    If they `are_independent`, the caller makes some too, rather than wait for a result.
    The first that fails ends them, and its error is raised here. None runs once this is closed.
    `concurrent.futures` would take as long to load as this saves on a small heap.
    """
    waiting: SimpleQueue[_Task[T] | None] = SimpleQueue()
    owed: deque[_Task[T]] = deque()

    def work() -> None:
        while (task := waiting.get()) and task.run(BaseException):
            del task  # with its result

    def take() -> T:
        first = owed.popleft()
        with suppress(Empty):
            while are_independent and first.outcome.empty() and (task := waiting.get_nowait()):
                task.run(Exception)  # an interrupt does not wait for its turn
        if isinstance(outcome := first.outcome.get(), BaseException):
            raise outcome
        return outcome[0]

    worker = threading.Thread(target=copy_context().run, args=[work], daemon=True)
    worker.start()
    try:
        for call in calls:
            owed.append(_Task(call))
            waiting.put(owed[-1])
            if len(owed) > lead:
                yield take()
        while owed:
            yield take()
    finally:
        waiting.put(None)
        worker.join()


def drawn_ahead(items: Iterator[T], lead: int) -> Iterator[T]:
    """The same items, none of which is None, drawn by another thread."""
    with closing(ahead(repeat(partial(next, items, None)), lead)) as drawn:
        while (item := next(drawn)) is not None:
            yield item
