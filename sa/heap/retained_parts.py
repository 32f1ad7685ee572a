"""Going down the dominator tree from some objects, with all of one class at once."""

import numpy as np

from sa.graph.forest import gather
from sa.graph.retention import Retention, SizedTree
from sa.graph.search import Ids
from sa.heap.capture import CapturedHeap
from sa.heap.leak_results import RetainedPart
from sa.heap.members import step_from

_OPENED_SHARE = 100  # a part is opened if it has one in so many of the bytes at the top
_NAMED = 20  # parts of one level whose field is looked for


def parts_below(
    heap: CapturedHeap, retention: Retention, tree: SizedTree, groups: list[Ids], depth: int
) -> list[list[RetainedPart] | None]:
    """What each group of nodes retains, by class, `depth` levels down.

    Each level takes one pass over the tree, for all groups.
    """
    if not depth:
        return [None] * len(groups)
    tops: list[list[RetainedPart]] = [[] for _ in groups]
    level = [
        (nodes, parts, int(tree.sizes[nodes].sum()) // _OPENED_SHARE)
        for nodes, parts in zip(groups, tops, strict=True)
    ]
    for left in reversed(range(depth)):
        owners = np.zeros(len(tree.parents), np.min_scalar_type(len(level)))
        for index, (nodes, _, _) in enumerate(level, 1):
            owners[nodes] = index
        owners = gather(owners, tree.parents)
        following = []
        for index, (_, parts, least) in enumerate(level, 1):
            nodes = np.flatnonzero(owners == index).astype(np.int32)
            for members in _by_class(retention, tree, nodes[gather(tree.sizes, nodes) > 0]):
                part = _part(heap, retention, tree, members, is_named=len(parts) < _NAMED)
                if left and part.retained > least:
                    following.append((members, inner := list[RetainedPart](), least))
                    part = part._replace(parts=inner)
                parts.append(part)
        if not (level := following):
            break
    return list(tops)


def _by_class(retention: Retention, tree: SizedTree, nodes: Ids) -> list[Ids]:
    """The nodes in groups of one class, the largest first."""
    kinds = retention.classes_of(nodes)
    order = np.argsort(kinds, kind="stable")
    groups = np.split(nodes[order], np.flatnonzero(np.diff(kinds[order])) + 1) if len(nodes) else []
    return sorted(groups, key=lambda members: -int(gather(tree.sizes, members).sum()))


def _part(
    heap: CapturedHeap, retention: Retention, tree: SizedTree, members: Ids, is_named: bool
) -> RetainedPart:
    sizes, graph = gather(tree.sizes, members), retention.graph
    largest = members[sizes.argmax()]
    holder, held = retention.paths.objects[[tree.parents[largest], largest]].tolist()
    address, member = int(graph.addresses[held]), None
    if is_named and (step := step_from(heap, int(graph.addresses[holder]), address)).member:
        member = None if step.member.startswith("<") else step.member
    objects = int(gather(tree.counts, members).sum())
    name = graph.class_name_of(held) or "?"
    return RetainedPart(name, len(members), int(sizes.sum()), objects, address, member, None)
