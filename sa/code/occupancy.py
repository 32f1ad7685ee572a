"""How full the code cache is."""

from typing import NamedTuple

from sa.code.cache import CodeHeap, HeapBlock, code_heaps
from sa.errors import Damaged, salvage
from sa.hotspot.layouts.code import heap_details
from sa.hotspot.vm import HotSpot
from sa.schema import SHOWN, json_form


@json_form(free=SHOWN)
class HeapOccupancy(NamedTuple):
    """One code heap. Sizes are in bytes."""

    name: str  # "CodeCache", or "CodeHeap 'profiled nmethods'" and so on
    address: int
    reserved: int
    committed: int
    used: int
    largest_free: int  # no larger blob fits
    blobs: int
    full_count: int | None  # how often the VM found it full; None where that cannot be read

    @property
    def free(self) -> int:
        return self.reserved - self.used


def heap_occupancy(vm: HotSpot) -> list[HeapOccupancy]:
    heaps = []
    for heap in code_heaps(vm):
        with salvage(f"the occupancy of the code heap at {heap.address:#x}"):
            heaps.append(_occupancy(heap))
    return heaps


def _occupancy(heap: CodeHeap) -> HeapOccupancy:
    memory, shift = heap.memory, heap.segment_shift
    blocks = heap.block_addresses()
    rows = HeapBlock.rows(heap.vm, blocks, HeapBlock.segments, HeapBlock.used)
    used = count = largest_free = 0
    free_from = memory.low
    for block, row in zip(blocks, rows, strict=True):
        segments, is_used = row or (0, False)
        end = block + (segments << shift)
        if row is None or (is_used and end > memory.high_boundary):
            if heap.vm.target.is_live:  # the block was merged into another meanwhile
                continue
            raise Damaged(f"the block at {block:#x} cannot be read")
        if is_used:
            largest_free = max(largest_free, block - free_from)
            free_from = end
            used += end - block
            count += 1
    name, full_count = heap_details(heap.vm, heap.address)
    return HeapOccupancy(
        name,
        memory.low,
        memory.high_boundary - memory.low,
        memory.high - memory.low,
        used,
        max(largest_free, memory.high_boundary - free_from),
        count,
        full_count,
    )
