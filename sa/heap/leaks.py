"""Who retains the heap: its holders, what lies below an object, and retained sizes."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from sa.errors import NoMatch
from sa.graph.holders import HolderSearch
from sa.graph.objects import ObjectGraph
from sa.graph.retention import Retention, SizedTree
from sa.graph.search import Ids, load_search
from sa.heap.capture import CapturedHeap, capture_heap
from sa.heap.fields import JavaValues, ViewName
from sa.heap.holder_lines import HeldAlike, HolderLines
from sa.heap.leak_results import Holder, Leaks, LoaderGroup, RetainedByClass
from sa.heap.loader_leaks import loader_groups
from sa.heap.retained_parts import parts_below
from sa.heap.search import Instances, instances_in
from sa.heap.tree import Node, unfold
from sa.heap.view import HeapScope
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject

T = TypeVar("T")
_MAX_SIZED = 5000  # collections of one holder whose sizes are read
_BYTES_PER_OBJECT = 48  # beside the graph


def leaks(vm: HotSpot, depth: int) -> Leaks:
    found, seconds = _with_retention(vm, lambda heap, retention: leaks_in(heap, retention, depth))
    return found._replace(pause_seconds=seconds)


def retention_of(heap: CapturedHeap) -> Retention:
    def graph() -> ObjectGraph:
        count = (found := heap.graph(to_lasting_classes=False)).object_count
        heap.image.release()
        heap.room.require(count * _BYTES_PER_OBJECT, f"the dominator tree of {count:,} objects")
        return found

    return Retention.of(graph())


def leaks_in(heap: CapturedHeap, retention: Retention, depth: int = 0) -> Leaks:
    lines, tree = HolderLines(heap, retention), retention.dominators
    search = HolderSearch.among_retained(retention, lines.roles)
    holders = _holders(heap, retention, lines, search, depth)
    if shared := search.among_shared():
        holders += _holders(heap, retention, lines, shared, depth)
    holders.sort(key=lambda each: -each.retained)
    loaders = loader_groups(heap, retention, lines, only_suspects=True)
    return Leaks(holders, loaders, int(tree.sizes[0]), int(tree.counts[0]), 0.0)


def holder_at(vm: HotSpot, find: Callable[[], int], depth: int) -> Holder:
    """What one object retains.

    `find` gives the object's address. It is called in the pause, since objects move.
    """

    def describe(heap: CapturedHeap, retention: Retention, address: int) -> Holder:
        if not (nodes := retention.nodes_at(np.array([address]))).all():
            raise NoMatch(
                f"the object at {address:#x} is not alive, so it retains nothing",
                "`sa inspect --path` shows whether a weak reference leads to it.",
            )
        lines, tree = HolderLines(heap, retention), retention.dominators
        (alike,) = lines.sort_out([nodes])
        totals = int(tree.sizes[nodes].sum()), int(tree.counts[nodes].sum())
        holder = _holder(retention, lines, tree, alike, *totals)
        return holder._replace(parts=parts_below(heap, retention, tree, [nodes], depth)[0])

    return _about(vm, find, describe)


def class_loaders(vm: HotSpot) -> list[LoaderGroup]:
    return _with_retention(
        vm, lambda heap, retention: loader_groups(heap, retention, HolderLines(heap, retention))
    )[0]


def retained_by_class(vm: HotSpot) -> list[RetainedByClass]:
    def rows(heap: CapturedHeap, retention: Retention) -> list[RetainedByClass]:
        columns = (column.tolist() for column in retention.by_class())
        found = map(RetainedByClass, retention.graph.class_names, *columns)
        shown = (each for each in found if each.instances and each.class_name)
        return sorted(shown, key=lambda each: (-each.retained, each.class_name))

    return _with_retention(vm, rows)[0]


def inspect_retained(
    vm: HotSpot, find: Callable[[], int], depth: int, limit: int | None, view: ViewName
) -> Node:
    def describe(heap: CapturedHeap, retention: Retention, address: int) -> Node:
        opening = JavaValues(heap.vm, limit, view).of("", JavaObject(heap.vm, address), True)
        _add_sizes(retention, [node := unfold(opening, depth)])
        return node

    return _about(vm, find, describe)


def largest_instances(
    vm: HotSpot, klasses: list[int], depth: int, limit: int | None, view: ViewName
) -> Instances:
    """The live instances of some classes, those that retain most first."""

    def describe(heap: CapturedHeap, retention: Retention) -> Instances:
        kinds = [heap.shapes.kind_of.get(each, -1) for each in klasses]
        nodes = retention.paths.nodes[np.isin(retention.graph.classes, kinds)]
        nodes = nodes[nodes > 0]
        nodes = nodes[np.argsort(-retention.dominators.sizes[nodes], kind="stable")]
        found = instances_in(heap.vm, retention.addresses_of(nodes), depth, limit, view)
        _add_sizes(retention, found.shown)
        return found

    return _with_retention(vm, describe)[0]


def _holders(
    heap: CapturedHeap, retention: Retention, lines: HolderLines, search: HolderSearch, depth: int
) -> list[Holder]:
    tree = search.tree
    found = lines.sort_out(list(search.groups()))
    found = [each for each in found if tree.sizes[each.nodes].sum() >= search.least]
    groups: list[Ids] = [np.array(each.nodes, np.int32) for each in found]
    if not groups:
        return []
    sizes, counts = search.without_inner(np.concatenate(groups))
    rows = (slice(*ends) for ends in pairwise(accumulate(map(len, groups), initial=0)))
    below = parts_below(heap, retention, tree, groups, depth)
    holders = (
        _holder(retention, lines, tree, alike, int(sizes[own].sum()), int(counts[own].sum()))
        for alike, own in zip(found, rows, strict=True)
    )
    return [each._replace(parts=parts) for each, parts in zip(holders, below, strict=True)]


def _holder(
    retention: Retention,
    lines: HolderLines,
    tree: SizedTree,
    alike: HeldAlike,
    retained: int,
    objects: int,
) -> Holder:
    nodes = np.array(alike.nodes, np.int32)
    nodes = nodes[np.argsort(-tree.sizes[nodes], kind="stable")]
    kinds = Counter(retention.classes_of(nodes).tolist())
    # A frame that is at work in one of several maps holds its table, which then stands for it.
    kind = max(kinds, key=lambda each: (lines.roles.is_collection(each), kinds[each]))
    sizes = [lines.entries(node) for node in alike.nodes] if len(nodes) <= _MAX_SIZED else [None]
    entries = None if None in sizes else sum(filter(None, sizes))
    name = retention.graph.class_names[kind] or "?"
    one, several = ("element", "elements") if name[0] == "[" else ("entry", "entries")
    counted = "" if entries is None else f", {entries:,} {one if entries == 1 else several}"
    return Holder(
        name,
        len(nodes),
        retained,
        objects,
        alike.merged_line() + counted,
        retention.addresses_of(nodes).tolist(),
        entries,
        int(tree.sizes[nodes].sum()) - retained,
        tree is not retention.dominators,
        None,
    )


def _add_sizes(retention: Retention, trees: Iterable[Node]) -> None:
    shown = [node for tree in trees for node in tree.walk() if node.address]
    nodes = retention.nodes_at(np.array([each.address for each in shown], np.int64))
    for each, size in zip(shown, retention.dominators.sizes[nodes] * (nodes > 0), strict=True):
        each.retained = int(size)


def _about(
    vm: HotSpot, find: Callable[[], int], use: Callable[[CapturedHeap, Retention, int], T]
) -> T:
    found: list[int] = []
    return _with_retention(
        vm, lambda heap, retention: use(heap, retention, found[-1]), lambda: found.append(find())
    )[0]


def _with_retention(
    vm: HotSpot,
    use: Callable[[CapturedHeap, Retention], T],
    in_pause: Callable[[], None] = lambda: None,
) -> tuple[T, float]:
    def with_tree(heap: CapturedHeap) -> T:
        return use(heap, retention_of(heap))

    return capture_heap(
        vm,
        with_tree,
        HeapScope.LIVE,
        lambda shapes: in_pause(),
        prefers_disk=True,
        beforehand=load_search,
    )
