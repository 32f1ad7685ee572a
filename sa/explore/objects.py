"""Java objects by where they lie."""

from typing import NamedTuple

import numpy as np

from sa.gc.moving import while_held
from sa.heap.search import object_holding
from sa.heap.view import HeapView
from sa.heap.walk import walk_heap
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject

_FEW = 4  # addresses; for more, one walk of the heap is quicker than one of a region for each


class PlacedObject(NamedTuple):
    address: int
    class_name: str


def objects_holding(vm: HotSpot, addresses: list[int]) -> dict[int, PlacedObject]:
    """For each of these addresses of the heap that lies in an object, that object."""

    def one_by_one() -> dict[int, PlacedObject]:
        holders = {address: object_holding(vm, address) for address in addresses}
        return {at: PlacedObject(it.address, it.klass.name) for at, it in holders.items() if it}

    if len(addresses) <= _FEW:
        return while_held(vm, one_by_one)
    wanted = np.array(addresses, np.int64)

    def collect(heap: HeapView) -> dict[int, PlacedObject]:
        holders = {}
        for found in heap.objects():
            if not len(starts := found.addresses):
                continue
            at = np.maximum(np.searchsorted(starts, wanted, "right") - 1, 0)
            holds = (starts[at] <= wanted) & (wanted < starts[at] + 8 * found.sizes[at])
            for address, index in zip(wanted[holds].tolist(), at[holds].tolist(), strict=True):
                if kind := int(found.kinds[index]):
                    holders[address] = PlacedObject(int(starts[index]), heap.shapes.name(kind))
        return holders

    return walk_heap(vm, collect)[0]


def objects_between(vm: HotSpot, start: int, end: int) -> list[JavaObject]:
    def collect(heap: HeapView) -> list[JavaObject]:
        parts = (found.addresses[found.kinds != 0] for found in heap.objects())
        inside = (part[(start <= part) & (part < end)].tolist() for part in parts)
        return [JavaObject(vm, address) for part in inside for address in part]

    return walk_heap(vm, collect)[0]
