"""The cells of many profiles, side by side, with the bodies of their methods."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sa.hotspot.vm import HotSpot
from sa.oops.bodies import Bodies, BodyHeads
from sa.oops.method_data import MAX_CELLS, Kind, MethodData
from sa.target.columns import Column, Mask, ScatteredPieces
from sa.types.columns import columns

_BATCH_BYTES = 16 << 20


class ProfileHeads(NamedTuple):
    """What each MethodData says about itself."""

    address: Column
    cell_count: Column  # 0 if it cannot be read or is impossible
    own_cells: Column  # of the bytecodes' records, which come first
    parameters_offset: Column
    invocation_counter: Column
    decompiles: Column
    recompiles: Column

    @classmethod
    def read(cls, vm: HotSpot, profiles: Column) -> "ProfileHeads":
        it = MethodData
        counters = it.invocation_counter, it.decompiles, it.overflow_recompiles
        sizes, own_sizes, *rest = columns(
            vm, it, profiles, it.size, it.data_size, it.parameters_offset, *counters
        )
        counts = (sizes - it.offset_of(vm, it.data_address)) // 8
        is_sound = (own_sizes >= 0) & (own_sizes <= 8 * counts) & (counts <= MAX_CELLS)
        return cls(profiles, counts * is_sound, own_sizes // 8 * is_sound, *rest)


class ProfileBatch:
    """An `owner` is the position of a method among the heads."""

    def __init__(self, vm: HotSpot, heads: ProfileHeads, body_heads: BodyHeads) -> None:
        self.vm = vm
        self.heads = heads
        self.body_heads = body_heads
        self.bodies = Bodies(vm, body_heads)
        starts = heads.address + MethodData.offset_of(vm, MethodData.data_address)
        is_wanted = self.bodies.is_read & (heads.cell_count > 0)
        pieces = ScatteredPieces(vm.target, starts * is_wanted, 8 * heads.cell_count)
        self.is_read: Mask = pieces.is_read
        content = bytearray(pieces.joined())
        self.cells: Column = np.frombuffer(content, np.int64)
        self.words = memoryview(content).cast("Q")  # the same, for fetching one at a time
        self.ends: Column = np.cumsum(heads.cell_count * self.is_read)
        self.firsts: Column = self.ends - heads.cell_count * self.is_read
        self.own_ends: Column = self.firsts + heads.own_cells * self.is_read
        self.lost: dict[int, list[str]] = {}  # by owner, the parts that could not be decoded

    def lose(self, owner: int, what: str) -> None:
        self.lost.setdefault(owner, []).append(what)

    def profile(self, owner: int) -> MethodData:
        """One of them, whose cells are those in the batch."""
        data = MethodData(self.vm, int(self.heads.address[owner]))
        data.data_size = 8 * int(self.heads.own_cells[owner])
        data.parameters_offset = int(self.heads.parameters_offset[owner])
        data.cells = self.words[self.firsts[owner] : self.ends[owner]]
        return data

    def with_more_records(self) -> list[int]:
        """Those in which anything follows the bytecodes' records but blank argument info."""
        owners = np.flatnonzero(self.own_ends < self.ends)
        ends = self.ends[owners]
        filled = np.append(np.flatnonzero(self.cells), len(self.cells))
        first = np.searchsorted(filled, self.own_ends[owners])
        count = np.searchsorted(filled, ends) - first
        start = filled[first]
        header, length = (
            self.cells.take(start, mode="clip"),
            self.cells.take(start + 1, mode="clip"),
        )
        is_blank = (header & 0xFF == Kind.ARG_INFO) & (start + 2 + length == ends)
        is_blank &= (count == 1 + (length > 0)) & (self.heads.parameters_offset[owners] < 0)
        return list(owners[~is_blank].tolist())


def batches(vm: HotSpot, heads: ProfileHeads, body_heads: BodyHeads) -> Iterator[ProfileBatch]:
    """In order. They bound the memory that is needed at a time, whatever the sizes claim."""
    numbers = np.cumsum(8 * heads.cell_count + body_heads.size) // _BATCH_BYTES
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    for first, end in pairwise([*firsts, len(numbers)]):
        yield ProfileBatch(
            vm,
            ProfileHeads(*(column[first:end] for column in heads)),
            BodyHeads(*(column[first:end] for column in body_heads)),
        )
