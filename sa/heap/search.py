"""Finding objects: those of a class, and the one that holds an address."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.errors import incomplete
from sa.gc.moving import guard_of
from sa.gc.registry import collector_of
from sa.heap.fields import JavaValues, OverBudget, ViewName
from sa.heap.large_trees import can_shorten_pause, values_worth_a_copy
from sa.heap.memory import HeapStream
from sa.heap.parse import Parser
from sa.heap.shapes import Ints, Shapes
from sa.heap.stretches import stretches_of
from sa.heap.tree import MAX_NODES, Node, unfold
from sa.heap.view import HeapView
from sa.heap.walk import walk_heap
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject
from sa.schema import json_form


@json_form(total="count", shown="instances")
class Instances(NamedTuple):
    """How many objects some classes have, and the first of them."""

    total: int
    shown: list[Node]


def instances_of(vm: HotSpot, *klasses: int, live: bool = False) -> list[JavaObject]:
    """The objects of exactly the classes at these addresses."""
    addresses, _ = walk_heap(vm, lambda heap: _addresses(heap, klasses), live)
    return [JavaObject(vm, address) for address in addresses.tolist()]


def describe_instances(
    vm: HotSpot, klasses: list[int], depth: int, limit: int | None, live: bool, view: ViewName
) -> Instances:
    def describe(heap: HeapView) -> Instances:
        is_in_pause = heap.vm.target.is_live
        addresses = _addresses(heap, klasses)
        return instances_in(heap.vm, addresses, depth, limit, view, budget if is_in_pause else None)

    budget = values_worth_a_copy(vm) if depth and can_shorten_pause(vm) else None
    with suppress(OverBudget):
        return walk_heap(vm, describe, live)[0]
    return walk_heap(vm, describe, live, needs_copy=True)[0]


def instances_in(
    vm: HotSpot,
    addresses: Ints,
    depth: int,
    limit: int | None,
    view: ViewName,
    budget: int | None = None,
) -> Instances:
    """The first of the objects at these addresses, opened."""
    if limit is None and len(addresses) > MAX_NODES:
        incomplete(f"the list stops at its limit of {MAX_NODES:,} instances")
    values = JavaValues(vm, limit, view, budget)
    shown = (JavaObject(vm, each) for each in addresses[: limit or MAX_NODES].tolist())
    nodes = [unfold(values.of("", each, opens_all=True), depth) for each in shown]
    return Instances(len(addresses), nodes)


def _addresses(heap: HeapView, klasses: Iterable[int]) -> Ints:
    is_wanted = np.zeros(heap.shapes.room, np.bool_)
    is_wanted[[heap.shapes.kind_of[each] for each in klasses if each in heap.shapes.kind_of]] = True
    parts = [found.select(is_wanted.take(found.kinds)).addresses for found in heap.objects()]
    return np.concatenate([np.zeros(0, np.int64), *parts])


def object_holding(vm: HotSpot, address: int) -> JavaObject | None:
    """The object, dead or alive, in which an address lies. The VM must stand still."""
    if address not in collector_of(vm).reserved:
        return None
    guard_of(vm).check()
    address = collector_of(vm).canonical(address)
    regions = [each for each in collector_of(vm).regions() if each.start <= address < each.top]
    stretches = [each for each in stretches_of(vm, regions) if each.start <= address]
    if not stretches:
        return None
    for found in Parser(Shapes(vm), HeapStream(vm.target)).objects(stretches[-1]):
        starts = found.addresses
        holds = (starts <= address) & (address < starts + 8 * found.sizes)
        if holds.any() and found.kinds[holds][0]:
            return JavaObject(vm, int(starts[holds][0]))
        if starts[-1] > address:
            break
    return None
