"""Reading around guard pages that no mapping shows.

From glibc 2.42 and Linux 6.13 on, the guard below a thread's stack is no mapping of its own. The
stacks of several threads then share one, with a page between them that cannot be read.
"""

from collections.abc import Iterator
from contextlib import suppress

from sa.errors import Unreadable
from sa.target.memory import PAGE, Memory


def readable_part(memory: Memory, start: int, end: int) -> bytes:
    """The bytes up to the first page that cannot be read. `Unreadable` if there are none."""
    with suppress(Unreadable):
        return memory.read(start, end - start)
    pages = [memory.read(start, min(PAGE - start % PAGE, end - start))]
    with suppress(Unreadable):
        for page in range(start + len(pages[0]), end, PAGE):
            pages.append(memory.read(page, min(PAGE, end - page)))
    return b"".join(pages)


def readable_runs(memory: Memory, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """The address and bytes of each part between the pages that cannot be read."""
    while start < end:
        with suppress(Unreadable):
            data = readable_part(memory, start, end)
            yield start, data
            start += len(data)
        start += PAGE - start % PAGE
