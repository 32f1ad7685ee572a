"""Opening many Java values as they were at one moment, without holding the VM while they are read.

A rehearsal reads them from the running VM, and notes which memory that takes. A pause copies just
that memory, and if any of it has changed, the values are read again from the copy. If this needs no
other memory, it gives what a reading in that pause would have. Otherwise the values have moved, and
they are read in a pause or from a copy of the whole heap, whichever holds the VM for less time.
"""

from array import array
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TypeVar

from sa.errors import Damaged, give_notices, withhold_notices
from sa.gc.moving import guard_of, while_held
from sa.gc.registry import collector_of
from sa.heap.fields import OverBudget
from sa.heap.overlay import OverlaidVm, Overlay
from sa.heap.tree import Node
from sa.hotspot.vm import HotSpot
from sa.target.base import Target

Start = TypeVar("Start")
T = TypeVar("T")
Opener = Callable[[HotSpot, Start, int | None], Node]  # from a VM, with a budget of values
_FEW_VALUES = 500  # so many are read in the pause itself
_BYTES_PER_VALUE = 128 << 10  # of heap, which take as long to copy as one value takes to read
_BLOCK = 256  # bytes


def open_at_one_moment(
    vm: HotSpot, find: Callable[[], Start], open_tree: Opener[Start], is_all_in_heap: bool = True
) -> Node:
    """The tree that `open_tree` reads from what `find` gives, with as short a pause as can be had.

    `find` is called in the pause. `open_tree` must read only from the VM that it is given.
    A copy of the heap will only do for a tree that `is_all_in_heap`.
    """
    starts: list[Start] = []

    def in_pause(budget: int | None) -> Node:
        starts.append(find())
        return open_tree(vm, starts[-1], budget)

    with suppress(OverBudget):
        return while_held(vm, partial(in_pause, _FEW_VALUES if can_shorten_pause(vm) else None))
    rehearsal, tree = _Rehearsal(vm.target), None
    with withhold_notices() as rehearsed, suppress(Damaged):
        tree = open_tree(OverlaidVm(vm, rehearsal), starts[-1], None)
    value_count = sum(1 for _ in tree.walk()) if tree else 0
    excerpt = _Excerpt(vm.target, rehearsal.blocks)

    def copy() -> Start:
        excerpt.copy()
        return find()

    with suppress(_Missed):
        with withhold_notices() as notices:
            start = while_held(vm, copy)
            if tree and start == starts[-1] and excerpt.is_as_in(rehearsal):
                give_notices(rehearsed)
            else:
                del tree, rehearsal
                tree = open_tree(OverlaidVm(vm, excerpt), start, None)
        give_notices(notices)
        return tree
    if not is_all_in_heap:
        return while_held(vm, partial(in_pause, None))
    if value_count <= (budget := values_worth_a_copy(vm)):
        with suppress(OverBudget):  # a collection had cut the rehearsal short
            return while_held(vm, partial(in_pause, budget))
    return from_whole_copy(vm, find, lambda copy, start: open_tree(copy, start, None))


def can_shorten_pause(vm: HotSpot) -> bool:
    """Whether the VM would run on if it were not held for this reading."""
    return vm.target.is_running and not guard_of(vm).is_held


def values_worth_a_copy(vm: HotSpot) -> int:
    """How many values take as long to read as the whole heap takes to copy."""
    used = 0
    with withhold_notices(), suppress(Damaged):  # regions change under a reading without a pause
        used = sum(each.top - each.start for each in collector_of(vm).regions())
    return max(used // _BYTES_PER_VALUE, _FEW_VALUES)


def from_whole_copy(
    vm: HotSpot, find: Callable[[], Start], read: Callable[[HotSpot, Start], T]
) -> T:
    """What `read` makes of a copy of the heap, from what `find` gave in the pause."""
    from sa.heap.capture import capture_heap  # with numpy and the stack walker
    from sa.heap.view import HeapScope

    starts: list[Start] = []
    return capture_heap(
        vm,
        lambda heap: read(heap.vm, starts[-1]),
        HeapScope.LIVE,
        lambda shapes: starts.append(find()),
    )[0]


class _Rehearsal(Overlay):
    """The running process itself. It keeps the `blocks` that were read, as they were then."""

    def __init__(self, process: Target) -> None:
        super().__init__(process)
        self.blocks: dict[int, bytes] = {}
        self.has_failed = False  # to read something, which the pause might have read

    def read(self, address: int, size: int) -> bytes:
        offset, first = address % _BLOCK, self.blocks.get(address // _BLOCK)
        if first and 0 <= size <= _BLOCK - offset:
            return first[offset : offset + size]
        blocks = _blocks_of(address, size)
        try:
            data = self.process.read(blocks.start * _BLOCK, len(blocks) * _BLOCK)
        except Damaged:
            self.has_failed = True
            raise
        parts = (data[at : at + _BLOCK] for at in range(0, len(data), _BLOCK))
        return b"".join(map(self.blocks.setdefault, blocks, parts))[offset : offset + size]


class _Missed(Exception):
    """A sign that an excerpt lacks some memory. A reader would go on after a `Damaged`."""


class _Excerpt(Overlay):
    """A copy of some blocks of a process."""

    def __init__(self, process: Target, blocks: Collection[int]) -> None:
        super().__init__(process)
        self._offsets = {block: index * _BLOCK for index, block in enumerate(sorted(blocks))}
        self._bytes = memoryview(bytearray(len(blocks) * _BLOCK))
        self._runs = array("Q")  # the address and then the size of each
        for block in self._offsets:
            if block - 1 in blocks:
                self._runs[-1] += _BLOCK
            else:
                self._runs.extend((block * _BLOCK, _BLOCK))

    def copy(self) -> None:
        """Fill it. Call this in a pause."""
        if self.process.gather(memoryview(self._runs), self._bytes):
            raise _Missed

    def is_as_in(self, rehearsal: _Rehearsal) -> bool:
        """Whether a reading of it would repeat the rehearsal."""
        content = b"".join(map(rehearsal.blocks.__getitem__, self._offsets))
        return not rehearsal.has_failed and content == self._bytes.obj

    def read(self, address: int, size: int) -> bytes:
        blocks = _blocks_of(address, size)
        first, last = self._offsets.get(blocks[0]), self._offsets.get(blocks[-1])
        if first is None or last != first + (len(blocks) - 1) * _BLOCK:
            raise _Missed
        return bytes(self._bytes[first + address % _BLOCK :][:size])


def _blocks_of(address: int, size: int) -> range:
    return range(address // _BLOCK, (address + max(size, 1) - 1) // _BLOCK + 1)
