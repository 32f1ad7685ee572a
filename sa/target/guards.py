"""Reading around the guard pages of stacks, which no mapping may show.

From glibc 2.42 and Linux 6.13 on, the guard below a thread's stack is no mapping of its own. The
stacks of several threads then share one, with a page between them that cannot be read.
"""

from collections.abc import Iterator
from contextlib import suppress

from sa.errors import Unreadable
from sa.target.arch import Registers
from sa.target.base import Target
from sa.target.memory import PAGE, Mapping, Memory, Span

MAX_STACK = 256 << 20
LARGE_FRAME = 1 << 20  # how far a stack pointer may step beyond the end of its stack
_USUAL_STACK = 1 << 20  # the mapping that holds it may go on far beyond it
_THREAD_BLOCK = 1 << 16


def stack_mapping(target: Target, sp: int) -> Mapping | None:
    """The one that holds the stack, whose pointer has left it if it overflowed."""
    mapping = target.mapping_at(sp)
    if mapping and mapping.permissions != "---":
        return mapping
    above = (it for it in target.mappings if 0 < it.start - sp < LARGE_FRAME)
    return next((it for it in above if "w" in it.permissions), None)


def stack_in_use(target: Target, registers: Registers, red_zone: int) -> Span | None:
    """For a thread of which only the registers are known."""
    if not (mapping := stack_mapping(target, sp := registers.sp)):
        return None
    # The C library keeps a thread's own data just above its stack.
    block = registers.named.get("fs_base", 0)
    top = block + _THREAD_BLOCK if sp < block < min(mapping.end, sp + MAX_STACK) else 0
    return max(sp - red_zone, mapping.start) & -8, min(mapping.end, max(sp + _USUAL_STACK, top))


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
