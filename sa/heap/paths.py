"""Why an object is alive: the shortest path from a root, and who refers to it."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from sa.errors import NoMatch
from sa.heap.capture import CapturedHeap, capture_heap
from sa.heap.fields import named_fields, type_name
from sa.heap.roots import Root, RootKind
from sa.heap.view import Scope
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ArrayKlass, InstanceKlass, instance_klass_at, klass_at

T = TypeVar("T")
_PIECE = 1 << 18  # elements of an array that are searched at once


class Step(NamedTuple):
    """An object, and the member of it that leads on."""

    address: int
    type: str  # "class NAME" for a java.lang.Class
    member: str | None  # a field, "[index]", or a tie that the VM keeps, such as "<class>"


class GcRoot(NamedTuple):
    kind: str  # a value of RootKind, such as "class", "frame" or "JNI global"
    thread: str | None = None
    frame: str | None = None


class RootPath(NamedTuple):
    address: int
    root: GcRoot | None  # None if the object is unreachable
    steps: list[Step]  # from the root's object to the one that was asked for
    is_weak: bool  # no path keeps it alive, and this one leads through a weak reference


class Referrers(NamedTuple):
    address: int
    roots: list[GcRoot]
    objects: list[Step]  # the first few
    total: int


def path_to(vm: HotSpot, find: Callable[[], int]) -> RootPath:
    """`find` gives the object's address. It is called in the pause, since objects move."""

    def search(heap: CapturedHeap, address: int) -> RootPath:
        goal = heap.image.place(address)
        for with_weak in (False, True):
            if (trace := heap.trace(with_weak, goal)).is_marked(goal):
                addresses = [heap.image.address(place) for place in trace.path_to(goal)]
                hops = pairwise([*addresses, 0])
                root = _roots_at(heap, addresses[0], with_weak)[0]
                return RootPath(address, root, [_step(heap, *hop) for hop in hops], with_weak)
        return RootPath(address, None, [], False)

    return _about(vm, find, search)


def referrers(vm: HotSpot, find: Callable[[], int], limit: int | None) -> Referrers:
    """Only those that are themselves reachable."""

    def search(heap: CapturedHeap, address: int) -> Referrers:
        graph, places = heap.graph(with_weak=True), set[int]()
        for found in heap.view.objects():
            batch = heap.image.place(found.origin) + found.starts
            for owners, targets in graph.edges(batch):
                places.update(owners[targets == address].tolist())
        holders = sorted(map(heap.image.address, places))
        steps = [_step(heap, owner, address) for owner in holders[:limit]]
        return Referrers(address, _roots_at(heap, address, True), steps, len(holders))

    return _about(vm, find, search)


def _about(vm: HotSpot, find: Callable[[], int], search: Callable[[CapturedHeap, int], T]) -> T:
    found: list[int] = []

    def use(heap: CapturedHeap) -> T:
        if heap.image.place(found[-1]) < 0:
            raise NoMatch(
                f"the object at {found[-1]:#x} is not in the heap that {vm.target.name} holds"
            )
        return search(heap, found[-1])

    return capture_heap(vm, use, Scope.REACHABLE, in_pause=lambda heap: found.append(find()))[0]


def _roots_at(heap: CapturedHeap, address: int, with_weak: bool) -> list[GcRoot]:
    order = list(RootKind)
    roots = [root for root in heap.roots.select(with_weak) if root.address == address]
    roots.sort(key=lambda root: order.index(root.kind))
    return list(dict.fromkeys(_describe(heap, root) for root in roots))


def _describe(heap: CapturedHeap, root: Root) -> GcRoot:
    if root.thread < 0:
        return GcRoot(root.kind.value)
    thread = heap.roots.threads[root.thread]
    frame = str(thread.frames[root.depth]) if root.depth >= 0 else None
    return GcRoot(root.kind.value, thread.label, frame)


def _step(heap: CapturedHeap, address: int, target: int) -> Step:
    vm, shapes, words = heap.vm, heap.shapes, heap.image.words
    place = heap.image.place(address)
    kind = shapes.kind(int(words[place + shapes.header_word]))
    if not kind:
        return Step(address, "?", None)
    klass = shapes.classes[kind]
    if isinstance(klass, ArrayKlass):
        member = _index_of(heap, klass, place, target) if target else None
        return Step(address, type_name(klass), member)
    name, fields = klass.name, list(named_fields(instance_klass_at(vm, klass.address)))
    if kind == shapes.mirror and (own := int(words[place + shapes.mirrored_class_word])):
        mirrored = klass_at(vm, own)
        name = f"class {type_name(mirrored)}"
        if isinstance(mirrored, InstanceKlass):
            fields += [(field.name, field) for field in mirrored.fields if field.is_static]
    if not target:
        return Step(address, name, None)
    unit, pointers = shapes.model.reference_size, heap.pointers
    for label, field in fields:
        slot = (8 * place + field.offset) // unit
        if field.is_reference and pointers.address(int(pointers.slots[slot])) == target:
            return Step(address, name, label)
    if target == heap.roots.mirrors.get(kind):
        return Step(address, name, "<class>")
    return Step(address, name, "<frame>" if kind == shapes.stack_chunk else "<class loader data>")


def _index_of(heap: CapturedHeap, klass: ArrayKlass, place: int, target: int) -> str:
    first = (8 * place + klass.header_size) // klass.element_size
    length = int(heap.shapes.lengths(heap.image.words, np.array([place]))[0])
    for at in range(0, length if klass.holds_references else 0, _PIECE):
        stored = heap.pointers.slots[first + at : first + min(at + _PIECE, length)]
        if (matches := heap.pointers.addresses(stored) == target).any():
            return f"[{at + matches.argmax()}]"
    return "<class>"
