"""Work for a second core: long calls that release the GIL, made while the caller goes on."""

import threading
from collections.abc import Callable, Generator, Iterable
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

    worker, owed = threading.Thread(target=work, name="sa ahead", daemon=True), 0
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
