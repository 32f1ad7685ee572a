"""The counters of Native Memory Tracking, which no table has and a stripped libjvm does not name.

They are three arrays among libjvm's variables, with one entry for each category, and are found by
their shapes: the names; the mapped memory (reserved, committed, perhaps a peak); and malloc's (a
count and a size, perhaps with peaks, for blocks and for arenas), which ends with a counter of all.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import Damaged, bounded
from sa.hotspot.layouts import feature_release, refuse
from sa.hotspot.vm import HotSpot
from sa.target import elf
from sa.target.memory import PAGE
from sa.types import per_vm

HEAP, CLASS, THREAD, STACKS = "Java Heap", "Class", "Thread", "Thread Stack"
_LAST = "Unknown"
_MAX_CATEGORIES, _MAX_NAME, _MAX_SEGMENT = 128, 64, 256 << 20
_HEADER, _FOOTER = 16, 2  # bytes around each block
_FEATURE = "Native Memory Tracking"
Words = NDArray[np.int64]


class NmtLayout(NamedTuple):
    names: list[str]
    mapped: int  # the address of the array
    mapped_words: int  # in each entry
    malloc: int
    counter_words: int  # in each half of an entry
    header_size: int  # what the VM reports as its overhead for each block


@per_vm
def nmt_layout(vm: HotSpot) -> NmtLayout:
    spans = vm.libjvm.variables()
    start, size = spans[0].start, spans[-1].stop - spans[0].start
    data = bytearray(bounded(size, _MAX_SEGMENT, "the size of libjvm's variables") + 7 & -8)
    for span in spans:
        data[span.start - start : span.stop - start] = vm.target.read(span.start, len(span))
    words = np.frombuffer(data, np.int64)
    if not (names := _names(vm, words)):
        raise refuse(_FEATURE, "the names of its categories were not found")
    mapped = dict(_mapped_arrays(words, names, vm.flags.number("MaxHeapSize")))
    alike = dict(_malloc_arrays(words, names))
    malloc = {at: width for at, width in alike.items() if at - 2 not in alike}  # else its peaks
    # `jcmd VM.native_memory baseline` keeps a copy of both, one right after the other.
    for index, width in list(malloc.items()):
        if len(malloc) > 1 and mapped.pop(index + width * (2 * len(names) + 1), 0):
            del malloc[index]
    if len(mapped) != 1 or len(malloc) != 1:
        raise refuse(_FEATURE, f"{len(mapped)} and {len(malloc)} arrays look like its counters")
    (mapped_at, mapped_words), (malloc_at, counter_words) = *mapped.items(), *malloc.items()
    header_size = _HEADER + _FOOTER if feature_release(vm) >= 24 else _HEADER
    return NmtLayout(
        names,
        start + 8 * mapped_at,
        mapped_words,
        start + 8 * malloc_at,
        counter_words,
        header_size,
    )


def skips_some_stacks(vm: HotSpot) -> bool:
    """Whether its figure for stacks is too low even when fresh, so its age cannot be told."""
    return feature_release(vm) >= 26


def _names(vm: HotSpot, words: Words) -> list[str] | None:
    """The names of NMT's categories, if these words are their table.

    From JDK 21 on, each name follows that of its constant.
    """
    for address in _constants(vm, HEAP.encode() + b"\0"):
        for index in np.flatnonzero(words == address).tolist():
            for step in (1, 2):
                names = []
                with suppress(Damaged):
                    for pointer in words[index::step][:_MAX_CATEGORIES].tolist():
                        names.append(vm.target.c_string(pointer, _MAX_NAME))
                        if names[1:2] not in ([], [CLASS]):
                            break
                        if names[-1] == _LAST and {THREAD, STACKS} <= set(names):
                            return names
    return None


def _constants(vm: HotSpot, text: bytes) -> Iterator[int]:
    """Where libjvm's read-only data has this text. A segment without code is the likelier."""
    loads = [it for it in vm.libjvm.segments if it.type == elf.PT_LOAD and not it.flags & elf.PF_W]
    for load in sorted(loads, key=lambda each: (each.flags & elf.PF_X, -each.vaddr)):
        start = vm.libjvm.bias + load.vaddr
        data = vm.target.read(start, bounded(load.filesz, _MAX_SEGMENT, "a segment of libjvm"))
        at = -1
        while (at := data.find(text, at + 1)) >= 0:
            yield start + at


def _mapped_arrays(words: Words, names: list[str], heap_size: int) -> Iterator[tuple[int, int]]:
    """The index and entry width of each. The heap is first, and Thread has no mapping itself."""
    is_heap = (words >= heap_size) & (words % PAGE == 0)
    is_heap[:-1] &= (words[1:] >= 0) & (words[1:] <= words[:-1]) & (words[1:] % PAGE == 0)
    for index in np.flatnonzero(is_heap).tolist():
        for width in (2, 3):
            if len(part := words[index : index + width * len(names)]) == width * len(names):
                reserved, committed = part[::width], part[1::width]
                is_sound = np.all((committed >= 0) & (committed <= reserved))
                is_sound &= np.count_nonzero(reserved % PAGE) <= 1  # musl's stacks are not whole
                has_stacks = reserved[names.index(STACKS)] > 0 and not reserved[names.index(THREAD)]
                if is_sound and has_stacks and reserved[names.index("Code")] > 0:
                    yield index, width


def _malloc_arrays(words: Words, names: list[str]) -> Iterator[tuple[int, int]]:
    """The index and counter width of each. The counts add up to the last, but for a race."""
    is_counter = (words[:-1] > 0) & (words[:-1] < 1 << 32) & (words[1:] > words[:-1])
    counters = np.flatnonzero(is_counter)
    for width in (2, 4):
        size = 2 * width * len(names)
        starts = counters[counters >= size] - size
        for name in (CLASS, THREAD, "Code", "Symbol"):
            starts = starts[is_counter[starts + 2 * width * names.index(name)]]
        for index in starts.tolist():
            counts, sizes = (
                words[at : index + size : 2 * width].tolist() for at in (index, index + 1)
            )
            count, total = words[index + size : index + size + 2].tolist()
            # Before JDK 17 the last counter is of the blocks' headers.
            is_total = _is_close(total, sum(sizes)) or _is_close(total, _HEADER * count)
            if is_total and not counts[names.index(HEAP)] and _is_close(count, sum(counts)):
                yield index, width


def _is_close(one: int, other: int) -> bool:
    return abs(one - other) <= one // 20
