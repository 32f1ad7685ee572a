"""A thread's handle area, in which the VM's own code keeps the objects that it works with.

No table describes it. An arena has four words in a row: its first chunk, its present chunk, and how
far that is used and how far it goes. A chunk starts with its successor and its content's length.
"""

from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts.probing import words_at
from sa.target.base import Target

_THREAD_WORDS, _ARENA_WORDS = 160, 10  # in which the members lie
_CHUNK_HEADERS = (16, 24, 32)  # bytes before the content
_MAX_CHUNKS, _MAX_CHUNK_SIZE = 1 << 16, 1 << 24
_THREADS_TRIED = 3


class _Arena(NamedTuple):
    first: int
    present: int
    used_to: int
    header_size: int  # of each chunk


def find_handle_area(target: Target, threads: list[int]) -> int | None:
    """The offset in a Thread. It is the second of two arenas, which follows the resource area."""
    for thread in threads[:_THREADS_TRIED]:
        follows_arena = False
        for index, word in enumerate(words_at(target, thread, _THREAD_WORDS) or ()):
            if (is_arena := bool(_arena_at(target, word))) and follows_arena:
                return 8 * index
            follows_arena = is_arena
    return None


def vm_handles(target: Target, slot: int) -> list[int]:
    """What the handles hold in the area that `slot` points to."""
    if not (arena := _arena_at(target, target.word(slot))):
        raise Damaged("a thread has no handle area")
    held: list[int] = []
    chunk = arena.first
    for _ in range(_MAX_CHUNKS):
        start = chunk + arena.header_size
        following, size = (
            (0, arena.used_to - start) if chunk == arena.present else target.array(chunk, "Q", 2)
        )
        held += target.array(start, "Q", bounded(size, _MAX_CHUNK_SIZE, "a chunk's size") // 8)
        if not (chunk := following):
            return held
    raise Damaged("the chunks of a handle area form a loop")


def _arena_at(target: Target, address: int) -> _Arena | None:
    words = words_at(target, address, _ARENA_WORDS) or ()
    for first, present, used_to, end in zip(words, words[1:], words[2:], words[3:], strict=False):
        if first and present < used_to <= end < present + _MAX_CHUNK_SIZE:
            (length,) = words_at(target, present + 8, 1) or (0,)
            if (header_size := end - length - present) in _CHUNK_HEADERS:
                return _Arena(first, present, used_to, header_size)
    return None
