"""Why an object is alive: the shortest path from a root, and who refers to it."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from sa.errors import NoMatch
from sa.graph.roots import RootKind, Roots
from sa.heap.capture import CapturedHeap, capture_heap
from sa.heap.edges import Wanted
from sa.heap.members import Step, step_from
from sa.heap.parked import virtual_thread_kind, with_parked
from sa.heap.thread_roots import RootThread
from sa.heap.view import HeapScope
from sa.hotspot.vm import HotSpot
from sa.schema import json_form

T = TypeVar("T")
RootName = Literal[
    "class", "frame", "thread", "JNI local", "JNI global", "launcher", "VM", "loader", "weak"
]
_NAMES: dict[int, RootName] = {
    RootKind.CLASS: "class",
    RootKind.FRAME: "frame",
    RootKind.THREAD: "thread",
    RootKind.JNI_LOCAL: "JNI local",
    RootKind.JNI_GLOBAL: "JNI global",
    RootKind.LAUNCHER: "launcher",
    RootKind.VM: "VM",
    RootKind.LOADER: "loader",
    RootKind.CODE: "frame",
    RootKind.HANDLE: "VM",
    RootKind.WEAK: "weak",
}


class GcRoot(NamedTuple):
    """What holds an object from outside the heap."""

    kind: RootName
    thread: str | None = None
    frame: str | None = None


@json_form(steps="path")
class RootPath(NamedTuple):
    """A shortest chain of references from a root to an object."""

    address: int
    root: GcRoot | None  # None if the object is unreachable
    steps: list[Step]  # from the root's object to the one that was asked for
    is_weak: bool  # no path keeps it alive, and this one leads through a weak reference


@json_form(objects="referrers", total="count")
class Referrers(NamedTuple):
    """The roots and the reachable objects that refer to an object."""

    address: int
    roots: list[GcRoot]
    objects: list[Step]  # the first few
    total: int


def path_to(vm: HotSpot, find: Callable[[], int]) -> RootPath:
    """A shortest path from a root to an object.

    `find` gives the object's address. It is called in the pause, since objects move.
    """
    return _about(vm, find, _path_to)


def referrers(vm: HotSpot, find: Callable[[], int], limit: int | None) -> Referrers:
    return _about(vm, find, lambda heap, address: _referrers(heap, address, limit))


def describe_roots(heap: CapturedHeap, roots: Roots, threads: list[RootThread]) -> list[GcRoot]:
    """Descriptions of some roots, each once, in the order of the table."""
    described = []
    for kind, index, depth in zip(roots.kinds.tolist(), roots.threads, roots.depths, strict=True):
        label = threads[index].label(heap.vm) if index >= 0 else None
        frame = heap.frame_text(threads[index].frames[depth]) if depth >= 0 else None
        described.append(GcRoot(_NAMES[kind], label, frame))
    return list(dict.fromkeys(described))


def _path_to(heap: CapturedHeap, address: int) -> RootPath:
    for with_weak in (False, True):
        if (graph := heap.graph_towards(address, with_weak)) is None:
            continue
        ids = graph.path_to(graph.id_at(address))
        path = graph.addresses[ids]
        own = graph.roots._replace(objects=graph.addresses[graph.roots.objects])
        # A parked thread explains what it holds better than whatever holds the thread.
        passed = path[graph.classes[ids] == virtual_thread_kind(heap)]
        roots, threads = with_parked(heap, own, passed)
        addresses = path[np.flatnonzero(np.isin(path, roots.objects))[-1] :].tolist()
        root = describe_roots(heap, roots.at(addresses[0]), threads)[0]
        steps = [step_from(heap, *hop) for hop in pairwise([*addresses, 0])]
        return RootPath(address, root, steps, with_weak)
    return RootPath(address, None, [], False)


def _referrers(heap: CapturedHeap, address: int, limit: int | None) -> Referrers:
    """An object's referrers, from one pass over the edges, which needs no room for a graph."""
    is_class = address in heap.classes.mirrors
    wanted, virtual = Wanted(True, lasting_classes=is_class), virtual_thread_kind(heap)
    holders, parked = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for found in heap.view.objects():
        refers = np.zeros(len(found.starts), np.bool_)
        for edges in heap.reader.edges(heap.image.place(found.origin) + found.starts, wanted):
            refers[edges.owners[edges.addresses == address]] = True
        holders.append(found.origin + 8 * found.starts[refers])
        parked.append(found.origin + 8 * found.starts[found.kinds == virtual])
    roots, threads = with_parked(heap, heap.roots_in_scope, np.concatenate(parked))
    addresses = np.concatenate(holders)
    steps = [step_from(heap, holder, address) for holder in addresses[:limit].tolist()]
    described = describe_roots(heap, roots.at(address), threads)
    return Referrers(address, described, steps, len(addresses))


def _about(vm: HotSpot, find: Callable[[], int], search: Callable[[CapturedHeap, int], T]) -> T:
    found: list[int] = []

    def use(heap: CapturedHeap) -> T:
        if heap.image.place(found[-1]) < 0:
            raise NoMatch(
                f"the object at {found[-1]:#x} is not in the heap that {vm.target.name} holds"
            )
        return search(heap, found[-1])

    return capture_heap(vm, use, HeapScope.REACHABLE, lambda shapes: found.append(find()))[0]
