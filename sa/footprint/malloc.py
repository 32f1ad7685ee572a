"""glibc's malloc: its arenas, and the large blocks that are mapped one by one.

It needs no symbol. An arena has 127 bins, each the head of a ring of free chunks, and the last is
never used, so it points to itself. That finds the main arena among libc's variables, and the others
are in a ring with it. A chunk starts with its predecessor's size, then its own.
"""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged, bounded
from sa.footprint.spans import Spans
from sa.target.base import Target
from sa.target.batch import read_batch
from sa.target.memory import PAGE
from sa.target.steady import until_steady

BINS = 127
# Offsets from an arena's bins.
TOP, _NEXT, _SYSTEM_SIZE = -16, 16 * BINS + 16, 16 * BINS + 40
_MAX_BINS_OFFSET = 256
_IS_SCATTERED = 2  # in the main arena's flags: `brk` failed, so it took memory from elsewhere
_IS_MAPPED, SIZE_MASK = 2, ~7  # in a chunk's size
_HEAP_ALIGNMENTS = (64 << 20, 8 << 20, 4 << 30)  # the usual one, then those for huge pages
_MAX_ARENAS, _MAX_HEAPS, MAX_SIZE = 1 << 14, 1 << 18, 1 << 48
# A thread that is changing an arena may have to wait for a core before it can finish.
PATIENT_ATTEMPTS, INTERVAL = 300, 0.01
_MOST_PAGES_AT_ONCE = 1 << 14
_LIBC = re.compile(r"libc(\.so\.6|-2\.\d+\.so)")
_GLIBC = re.compile(r"(libc|ld)[-.]")
_OTHERS = ("jemalloc", "tcmalloc", "mimalloc", "musl")


class Arena(NamedTuple):
    address: int
    bins: int
    memory: Spans
    unused: list[range]  # the top chunk, and what its heaps have given up
    is_main: bool


def other_allocator(target: Target) -> str:
    """The name of the allocator of a process in which glibc's arenas were not found at work."""
    names = " ".join(module.name for module in target.modules)
    if known := next((each for each in _OTHERS if each in names), None):
        return known
    others = (each for each in target.modules if not _GLIBC.match(each.name))
    if not any("malloc" in each.exports for each in others):
        raise Damaged("no library replaces glibc's malloc, but its arenas cannot be found")
    return "unknown"


def find_arenas(target: Target) -> list[Arena]:
    """The main one first. There are none if nothing was ever taken from glibc's malloc."""
    libc = next((each for each in target.modules if _LIBC.fullmatch(each.name)), None)
    for span in libc.variables() if libc else ():
        if bins := _bins_in(target, span):
            read = partial(_ring, target, bins, span)
            return until_steady(target, read, attempts=PATIENT_ATTEMPTS, interval=INTERVAL)
    return []


def mapped_blocks(target: Target, unowned: Spans, resident: Spans) -> Spans:
    """The blocks that have a mapping of their own. No list has them, so their headers are sought.

    The kernel joins neighbouring mappings, so one may start at any page. That page is resident.
    """
    blocks: list[range] = []
    for run in unowned & resident:
        limit = int(unowned.end_of_piece(np.array([run.start]))[0])
        at, count = run.start + PAGE - 1 & -PAGE, 1
        while (at := max(at, blocks[-1].stop if blocks else 0)) < run.stop:
            pages = np.arange(at, min(at + count * PAGE, run.stop), PAGE)
            headers = read_batch(target, pages, 16)
            before, size = headers.column(0, "q"), headers.column(8, "q")
            # From glibc 2.43 on the size lacks the header, and `before` flags huge pages.
            length = (size & SIZE_MASK) + 16 & -PAGE
            is_header = (headers.offsets >= 0) & (before >> 1 == 0) & (length > 0)
            is_header &= (size % PAGE == _IS_MAPPED) | (size % PAGE == PAGE - 16 + _IS_MAPPED)
            is_header &= length <= limit - pages
            for start, extent in zip(pages[is_header], length[is_header], strict=True):
                if not blocks or start >= blocks[-1].stop:
                    blocks.append(range(start, start + extent))
            at += count * PAGE
            count = 1 if is_header.any() else min(8 * count, _MOST_PAGES_AT_ONCE)
    return Spans.of(blocks)


def _bins_in(target: Target, span: range) -> int | None:
    """The bins of the arena that lies in a span. An empty one points 16 bytes before itself."""
    words = np.frombuffer(target.read(span.start, len(span) & -8), np.int64)
    before = span.start - 16 + 8 * np.arange(len(words) - 1)
    empty = np.flatnonzero((words[:-1] == before) & (words[1:] == before))
    return span.start + 8 * int(empty[-1]) - 16 * (BINS - 1) if len(empty) else None


def _ring(target: Target, main_bins: int, libc: range) -> list[Arena]:
    second = target.word(main_bins + _NEXT)
    near = range(second, second + _MAX_BINS_OFFSET + 16 * BINS)
    bins = main_bins if second in libc else _bins_in(target, near) or 0
    offset = bounded(bins - second, _MAX_BINS_OFFSET, "the offset of the bins in malloc's arena")
    main = main_bins - offset
    arenas, address = {main: _main_arena(target, main, main_bins)}, second
    while address != main:
        if address in arenas or len(arenas) == _MAX_ARENAS:
            raise Damaged("the ring of malloc's arenas is broken")
        arenas[address] = _secondary_arena(target, address, address + offset)
        address = target.word(address + offset + _NEXT)
    return list(arenas.values())


def _top(target: Target, bins: int) -> range:
    top = target.word(bins + TOP)
    size = bounded(target.word(top + 8) & SIZE_MASK, MAX_SIZE, "the size of malloc's top chunk")
    return range(top, top + size)


def _main_arena(target: Target, address: int, bins: int) -> Arena:
    top = _top(target, bins)
    size = bounded(target.word(bins + _SYSTEM_SIZE), top.stop, "the size of malloc's main arena")
    pieces = [range(top.stop - size, top.stop)]
    if target.u32(address + 4) & _IS_SCATTERED:  # only the newest piece and the oldest are known
        pieces = [range(it.start, it.end) for it in target.mappings if it.path == "[heap]"]
        pieces.append(range(max(top.stop - (1 << 20), top.stop - size), top.stop))
    elif size and top.stop % PAGE:
        raise Damaged("the top chunk of malloc's main arena does not end at a page")
    return Arena(address, bins, Spans.of([*pieces, top]), [top], is_main=True)


def _secondary_arena(target: Target, address: int, bins: int) -> Arena:
    """Its heaps start with the arena, the previous heap, their size, and the largest it was."""
    top, first = _top(target, bins), address & -PAGE
    starts = (top.start & -each for each in _HEAP_ALIGNMENTS if first % each == 0)
    heap = next((start for start in starts if target.word(start) == address), 0)
    heaps: list[range] = []
    unused = [top]
    while not heaps or heaps[-1].start != first:
        owner, previous, size, largest = target.array(heap, "Q", 4)
        if owner != address or not size <= largest < MAX_SIZE or len(heaps) == _MAX_HEAPS:
            raise Damaged(f"the heaps of malloc's arena {address:#x} are malformed")
        heaps.append(range(heap, heap + largest))
        unused.append(range(heap + size, heap + largest))
        heap = previous
    return Arena(address, bins, Spans.of(heaps), unused, is_main=False)
