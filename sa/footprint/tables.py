"""The memory that a collector maps for itself: card tables, bitmaps and their like.

The VM's tables describe few of these, and they differ with each collector and release. But each is
known to some object of the collector, or to a variable of libjvm, by its first page and then its
size or end. So each such pair of words that spans memory without another owner is taken for one.
"""

from contextlib import suppress

import numpy as np

from sa.errors import Damaged
from sa.footprint.spans import Spans
from sa.footprint.stacks import MAX_GUARD
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.target.base import Target
from sa.target.batch import Integers, read_batch
from sa.target.memory import PAGE

# How many bytes are looked at in the objects at each distance from a start.
_FROM_COLLECTOR, _FROM_VARIABLES = (8192, 4096, 512), (4096,)
_IN_ANOTHER, _MAX_OBJECT = 256, 1 << 20  # bytes: for an object without a header, and for any
_HEAP_TO_BITMAP = 64
_MAX_OBJECTS = 1 << 12  # at each distance


def collector_tables(
    vm: HotSpot, unowned: Spans, readable: Spans, stacks: list[range], is_glibc: bool
) -> Spans:
    """`readable` is the resident memory in which the VM's objects may lie."""
    collector = np.array([collector_of(vm).address], np.int64)
    variables = np.concatenate([_words(vm, span) for span in vm.libjvm.variables()])
    from_collector = _follow(vm.target, collector, _FROM_COLLECTOR, readable, is_glibc)
    from_variables = _follow(vm.target, variables, _FROM_VARIABLES, readable, is_glibc)
    words = np.concatenate([variables, *from_collector, *from_variables])
    at = np.flatnonzero((words[:-1] % PAGE == 0) & (words[:-1] > 0))
    at = at[unowned.holds(words[at])]
    starts, following = words[at], words[at + 1]
    # A MemRegion has its size in words. A bitmap has one or two bits for each word of heap.
    bitmap = len(collector_of(vm).reserved) // _HEAP_TO_BITMAP
    is_in_words = (following >= bitmap // 8) & (following < bitmap // 2)
    is_in_words &= starts + 8 * following <= unowned.end_of_piece(starts)
    ends = np.where(following > starts, following, starts + following * np.where(is_in_words, 8, 1))
    is_table = (ends > starts) & (ends % PAGE == 0) & (ends <= unowned.end_of_piece(starts))
    # A thread keeps its stack's size after the stack's end, where something else may start.
    sizes = {stack.stop: len(stack) for stack in stacks}
    rows = zip(*(each[is_table].tolist() for each in (starts, following, ends)), strict=True)
    found = [
        range(start, end)
        for start, word, end in rows
        if start not in sizes or not 0 <= sizes[start] - word <= MAX_GUARD
    ]
    return Spans.of([*found, *collector_of(vm).tables()])


def _words(vm: HotSpot, span: range) -> Integers:
    with suppress(Damaged):
        return np.frombuffer(vm.target.read(span.start, len(span) & -8), np.int64)
    return np.zeros(0, np.int64)


def _follow(
    target: Target, words: Integers, sizes: tuple[int, ...], readable: Spans, is_glibc: bool
) -> list[Integers]:
    """The words of the objects that these point to, then of those that they point to, and so on."""
    found = []
    for size in sizes:
        pointers = words[(words % 8 == 0) & (words > 16)]
        distinct = dict.fromkeys(pointers[readable.holds(pointers - 16)].tolist())
        starts = np.sort(np.array(list(distinct)[:_MAX_OBJECTS], np.int64))
        lengths = np.minimum(readable.end_of_piece(starts - 16) - starts, size)
        if is_glibc:
            lengths = np.minimum(lengths, _block_sizes(target, starts))
        starts, lengths = starts[lengths >= 8], lengths[lengths >= 8] & -8
        batch = read_batch(target, starts, lengths)
        pieces = zip(batch.offsets.tolist(), lengths.tolist(), strict=True)
        words = np.frombuffer(
            b"".join(batch.data[at : at + n] for at, n in pieces if at >= 0), np.int64
        )
        found.append(words)
    return found


def _block_sizes(target: Target, starts: Integers) -> Integers:
    """So that a neighbour, which may be a native library's, is not taken for part of an object."""
    headers = read_batch(target, starts - 16, 16)
    sizes = np.full(len(starts), _IN_ANOTHER)
    for size in (headers.column(0, "q"), headers.column(8, "q")):  # NMT's header, then malloc's
        sizes = np.where((size >= 8) & (size < _MAX_OBJECT), size, sizes)
    return sizes
