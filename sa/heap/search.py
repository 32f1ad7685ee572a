"""Finding objects: those of a class, and the one that holds an address."""

from collections.abc import Iterable

import numpy as np

from sa.heap.memory import Stream
from sa.heap.parse import Parser
from sa.heap.regions import heap_regions, reserved_range
from sa.heap.shapes import Ints, Shapes
from sa.heap.stretches import stretches_of
from sa.heap.walk import Heap, read_heap
from sa.hotspot.launch import collector_name
from sa.hotspot.layouts.zgc import zgc
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject


def instance_addresses(vm: HotSpot, klasses: Iterable[int], live: bool = False) -> Ints:
    """Of the objects of exactly these classes, which are given by their addresses."""
    wanted = set(klasses)

    def collect(heap: Heap) -> Ints:
        is_wanted = np.zeros(heap.shapes.room, np.bool_)
        is_wanted[[kind for at, kind in heap.shapes.kind_of.items() if at in wanted]] = True
        parts = [found.select(is_wanted.take(found.kinds)).addresses for found in heap.objects()]
        return np.concatenate([np.zeros(0, np.int64), *parts])

    return read_heap(vm, collect, live)[0]


def instances_of(vm: HotSpot, *klasses: int, live: bool = False) -> list[JavaObject]:
    """To read them in a live VM, call this and read them inside one `paused()` block."""
    return [JavaObject(vm, each) for each in instance_addresses(vm, klasses, live).tolist()]


def object_holding(vm: HotSpot, address: int) -> JavaObject | None:
    """The object, dead or alive, in which an address lies."""
    if address not in reserved_range(vm):
        return None
    with vm.target.paused():
        if collector_name(vm) == "ZGC":
            address = zgc(vm).canonical(address)
        regions = [each for each in heap_regions(vm) if each.start <= address < each.top]
        stretches = [each for each in stretches_of(vm, regions) if each.start <= address]
        if not stretches:
            return None
        for found in Parser(Shapes(vm), Stream(vm.target)).objects(stretches[-1]):
            holds = (found.addresses <= address) & (address < found.addresses + 8 * found.sizes)
            if holds.any() and found.kinds[holds][0]:
                return JavaObject(vm, int(found.addresses[holds][0]))
            if found.addresses[-1] > address:
                break
    return None
