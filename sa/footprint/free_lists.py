"""The free chunks of an arena of glibc, read while its threads take and give back others.

A free chunk has two sizes, then its links. Chunks in a thread's own cache count as in use, as they
do for `malloc_info`.
"""

import struct
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from sa.errors import Damaged, incomplete
from sa.footprint.malloc import BINS, INTERVAL, MAX_SIZE, PATIENT_ATTEMPTS, SIZE_MASK, TOP, Arena
from sa.footprint.spans import Spans
from sa.target.base import Target
from sa.target.memory import PAGE
from sa.target.steady import moments

_FAST_BINS = 10
_CHUNK = struct.Struct("<4Q")
_MAX_CHUNKS = 1 << 26  # in one list
_QUICK_ATTEMPTS = 500  # nearly all are short, as a list changes at its ends


def free_memory(target: Target, arenas: list[Arena]) -> Iterator[Spans]:
    """What is free in each arena."""
    later = moments(target, PATIENT_ATTEMPTS, INTERVAL)  # all share them, to bound the wait
    return (_free_in(target, arena, later) for arena in arenas)


def _free_in(target: Target, arena: Arena, later: Iterator[int]) -> Spans:
    firsts = target.array(arena.bins, "Q", 2 * BINS)[::2]
    heads = range(arena.bins - 16, arena.bins - 16 + 16 * BINS, 16)
    rings = [head for head, first in zip(heads, firsts, strict=True) if first != head]
    walks = [partial(_walk_ring, target, head, heads) for head in rings]
    fast_bins = range(arena.bins + TOP - 8 * _FAST_BINS, arena.bins + TOP, 8)
    if fast_bins.start > arena.address:  # glibc 2.43 has none
        walks += [partial(_walk_stack, target, head, arena.memory) for head in fast_bins]
    lists = (
        _whole_list(arena, each, chain(moments(target, _QUICK_ATTEMPTS), later)) for each in walks
    )
    chunks = np.frombuffer(b"".join(lists), np.int64)
    starts, sizes = chunks[::2], chunks[1::2]
    return (Spans.between(starts, starts + sizes) | Spans.of(arena.unused)) & arena.memory


def _whole_list(
    arena: Arena, walk: "Callable[[array[int]], None]", tries: Iterator[int]
) -> "array[int]":
    """The start and size of each chunk. After a break it backs up, further each time."""
    chunks = array("q")
    for attempt, _ in enumerate(tries):
        del chunks[-(1 << min(attempt, 32)) :]
        try:
            walk(chunks)
            return chunks
        except Damaged as error:
            problem = error.cause
    incomplete(f"some free memory of the arena {arena.address:#x} counts as in use: {problem}")
    return chunks


def _walk_ring(target: Target, head: int, heads: range, chunks: "array[int]") -> None:
    """Go on from the last of `chunks`. The back links vouch for each step, and rule out a loop."""
    read, unpack = target.read, _CHUNK.unpack
    previous = chunks[-2] if chunks else head
    at = target.word(previous + 16)
    for _ in range(_MAX_CHUNKS):
        if at == head:
            return
        _, size, following, back = unpack(read(at, _CHUNK.size))
        if back != previous or at in heads or not _CHUNK.size <= size < MAX_SIZE > at:
            break
        chunks.extend((at, size & SIZE_MASK))
        previous, at = at, following
    raise Damaged(f"a list of free chunks breaks at {at:#x}")


def _walk_stack(target: Target, head: int, memory: Spans, chunks: "array[int]") -> None:
    """A fast bin, whose chunks have one size. From glibc 2.32 on its links are scrambled."""
    del chunks[:]
    at, seen = target.word(head), set[int]()
    while at:
        _, size, link, _ = _CHUNK.unpack(target.read(at, _CHUNK.size))
        size &= SIZE_MASK
        is_sound = _CHUNK.size <= size < PAGE and at < MAX_SIZE and at % 16 == 0
        if not is_sound or at in seen or (chunks and size != chunks[1]):
            raise Damaged(f"a list of small free chunks breaks at {at:#x}")
        seen.add(at)
        chunks.extend((at, size))
        is_plain = link == 0 or (link % 16 == 0 and memory.holds(np.array(link % MAX_SIZE)))
        at = link if is_plain else link ^ at + 16 >> 12
