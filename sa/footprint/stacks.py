"""The stacks of all threads: Java's, the VM's own, and those that native code started.

The VM lists only Java threads. The C library has all in a ring, and each one's struct, which its
`pthread_t` points to, has its stack's start and size. Where they lie in it is found by comparing
with what the VM knows of two Java threads.
"""

from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts.probing import words_at
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import MAX_THREADS, JavaThread, java_threads
from sa.target import elf
from sa.target.base import Target
from sa.target.memory import PAGE
from sa.target.steady import until_steady

_MAX_STRUCT = 2304  # bytes, in glibc
_MAX_STACK = 1 << 36
MAX_GUARD = 128 << 10  # what the C library adds to a stack
_ATTEMPTS = 30  # threads come and go under the walk


class StackRanges(NamedTuple):
    java: list[range]
    every: list[range]  # one for each thread


def thread_stacks(vm: HotSpot) -> StackRanges:
    def read() -> StackRanges:
        threads, java = java_threads(vm), {}
        for thread in threads:
            with suppress(Damaged):  # it has just ended
                if 0 < thread.stack_size < min(thread.stack_base, _MAX_STACK):
                    java[thread] = range(thread.stack_base - thread.stack_size, thread.stack_base)
        found = _from_library(vm, dict(list(java.items())[1:3])) or list(java.values())
        return StackRanges(list(java.values()), [*found, *_first_stack(vm.target)])

    return until_steady(vm.target, read, attempts=_ATTEMPTS)


def _first_stack(target: Target) -> list[range]:
    """That of the thread which the kernel started."""
    mapping = target.mapping_at(elf.parse_tags(target.auxv).get(elf.AT_RANDOM, 0))
    return [range(mapping.start, mapping.end)] if mapping else []


def _from_library(vm: HotSpot, samples: dict[JavaThread, range]) -> list[range]:
    """Empty if the library's structs are not understood."""
    target, field = vm.target, vm.types.lookup("OSThread::_pthread_id")
    if not field or len(samples) < 2:
        return []
    (one, stack), (other, _) = (
        (target.word(thread.raw(JavaThread.os_thread) + field.offset), stack)
        for thread, stack in samples.items()
    )
    words = target.array(one, "Q", min(-one % PAGE or PAGE, _MAX_STRUCT) // 8)
    extent = next((8 * i for i in range(len(words) - 1) if _is_block(words[i : i + 2], stack)), 0)
    for index, word in enumerate(words if extent else ()):
        # glibc's links point to links, and musl's to the structs.
        for link, inner in ((8 * index, 8 * index), (8 * index, 0)):
            if word != one + inner and words_at(target, word - inner + link + 8, 1) == (
                one + inner,
            ):
                ring = _ring(target, one, link, inner)
                if other in ring:
                    blocks = {each: words_at(target, each + extent, 2) for each in ring}
                    spans = {at: range(it[0], it[0] + it[1]) for at, it in blocks.items() if it}
                    # The ring's head is no thread, and the first thread has no block.
                    return [it for at, it in spans.items() if at in it and _is_plausible(it)]
    return []


def _is_block(pair: tuple[int, ...], stack: range) -> bool:
    """Whether a start and a size are those of a stack with its guard."""
    start, size = pair
    return 0 <= stack.start - start <= MAX_GUARD and 0 <= start + size - stack.stop <= PAGE


def _is_plausible(stack: range) -> bool:
    return stack.start > 0 and stack.stop - stack.start < _MAX_STACK


def _ring(target: Target, first: int, link: int, inner: int) -> set[int]:
    found, at = {first}, first
    while (at := target.word(at + link) - inner) != first:
        if at in found or len(found) == MAX_THREADS:
            raise Damaged("the C library's list of threads is broken")
        found.add(at)
    return found
