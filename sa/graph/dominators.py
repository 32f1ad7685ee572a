"""Exact immediate dominators, with whole arrays in place of a step for each node.

A node's dominators all lie on its path in any spanning tree. So each node gets a bound on that
path, at or above which its immediate dominator lies, and two rules raise the bounds:

1. The bound is an ancestor of every node that has an edge to it.
2. If a node on the path from the bound down to such a referrer has a higher bound, the first node
   can be reached that way too, and takes that bound.

Once neither applies, each bound dominates its node. Only joins, the nodes with an edge from outside
the tree, can rise at all. Rule 2 is applied to all edges in rounds. A bound would creep along a
linked list by one node in each round, so between rounds a search carries it to the end at once.
"""

from collections.abc import Callable, Iterable

import numpy as np

from sa.graph.forest import Ladder, add_up, gather, hand_down, preorder
from sa.graph.search import Ids, blocks, breadth_first

Edges = list[tuple[Ids, Ids]]  # sources and targets, in pieces
_ROUNDS_BETWEEN_LEAPS = 3


def immediate_dominators(
    parents: Ids, edges: Iterable[tuple[Ids, Ids]], advance: Callable[[], None] = lambda: None
) -> Ids:
    """By node. `parents` is a spanning tree as `forest` takes it, and is changed into the result.

    `edges` may include those of the tree, and has none to node 0. `advance` is told of progress.
    """
    others: Edges = []
    for sources, targets in edges:
        if len(rows := np.flatnonzero(parents.take(targets) != sources)):
            others.append((sources.take(rows), targets.take(rows)))
    advance()
    joins, bounds = _common_ancestors(parents, others)
    advance()
    # From here on the joins have numbers of their own, and each other node has that of its nearest.
    join_of = np.zeros(len(parents), np.int32)
    join_of[joins] = np.arange(len(joins), dtype=np.int32)
    hand_down(parents, join_of, np.maximum)
    for index, (sources, targets) in enumerate(others):
        sources, targets = join_of.take(sources), join_of.take(targets)
        # Whatever lies above the bound is on the way to the parent too, which has its own edge.
        matters = (sources > join_of.take(bounds.take(targets))) & (sources != targets)
        others[index] = sources.compress(matters), targets.compress(matters)
    for block in blocks(len(joins), first=1):
        own = np.arange(block.start, block.stop, dtype=np.int32)
        others.append((join_of.take(parents.take(joins[block])), own))
    _raise_bounds(bounds, join_of, others, advance)
    parents[joins] = bounds
    return parents


def _common_ancestors(parents: Ids, others: Edges) -> tuple[Ids, Ids]:
    """The joins with node 0 before them, and the bound of each by rule 1."""
    counts = np.ones(len(parents), np.int32)
    add_up(parents, counts)
    numbers = preorder(parents, counts)
    # In preorder, the common ancestor of many nodes is that of the first and the last.
    firsts, lasts = gather(numbers, parents), counts
    lasts[:] = 0
    for sources, targets in others:
        own, rows = numbers.take(sources), targets.astype(np.intp)
        np.minimum.at(firsts, rows, own)
        np.maximum.at(lasts, rows, own)
    lasts[0] = 1
    joins = np.flatnonzero(lasts).astype(np.int32)
    firsts, lasts = gather(firsts, joins), gather(lasts, joins)
    nodes, above = np.empty_like(numbers), np.empty_like(numbers)
    for block in blocks(len(parents)):
        rows = numbers[block].astype(np.intp)
        nodes[rows] = np.arange(block.start, block.stop, dtype=np.int32)
        above[rows] = numbers.take(parents[block])
    ladder = Ladder(above)
    for block in blocks(len(joins), first=1):
        last = np.maximum(lasts[block], numbers.take(joins[block]))
        firsts[block] = nodes.take(above.take(ladder.last_after(last, firsts[block])))
    return joins, firsts


def _raise_bounds(bounds: Ids, join_of: Ids, edges: Edges, advance: Callable[[], None]) -> None:
    """Apply rule 2 until it changes nothing."""
    rounds = 0
    while True:
        before, above = bounds.copy(), gather(join_of, bounds)
        ladder = Ladder(above)
        for index, (sources, targets) in enumerate(edges):
            own = bounds.take(targets)
            if len(rows := np.flatnonzero(bounds.take(sources) != own)):
                _, tops, ends = _climb(ladder, above, sources.take(rows), targets.take(rows))
                np.minimum.at(bounds, ends.astype(np.intp), bounds.take(tops))
            if not own.all():  # a bound at the top is final
                edges[index] = sources.compress(own), targets.compress(own)
        if not len(risen := np.flatnonzero(bounds != before).astype(np.int32)):
            return
        advance()
        rounds += 1
        if rounds % _ROUNDS_BETWEEN_LEAPS == 0:
            del before, above, ladder
            _leap(bounds, join_of, edges, risen)


def _climb(ladder: Ladder, above: Ids, sources: Ids, targets: Ids) -> tuple[Ids, Ids, Ids]:
    """The edges that start below their target's bound: source, last join below it, and target."""
    limits = above.take(targets)
    rows = np.flatnonzero(sources > limits)
    sources = sources.take(rows)
    return sources, ladder.last_after(sources, limits.take(rows)), targets.take(rows)


def _leap(bounds: Ids, join_of: Ids, edges: Edges, risen: Ids) -> None:
    """Carry the bounds of these joins along every chain of edges to which rule 2 would."""
    above = gather(join_of, bounds)
    ladder, end = Ladder(above), 0
    pairs = np.empty(sum(len(sources) for sources, _ in edges), np.int64)
    for sources, targets in edges:
        sources, tops, ends = _climb(ladder, above, sources, targets)
        loops = np.flatnonzero(tops == ends)  # what matters then is the join below the target
        tops[loops] = ladder.last_after(sources.take(loops), ends.take(loops))
        pairs[end : (end := end + len(tops))] = tops.astype(np.int64) << 32 | ends
    del above, ladder
    pairs[:end].sort()
    first_edges = np.zeros(len(bounds) + 1, np.int32)
    for block in blocks(end):
        np.add.at(first_edges, (pairs[block] >> 32) + 1, np.int32(1))
    targets = pairs[:end].astype(np.int32)
    del pairs
    reached, parents = breadth_first(first_edges.cumsum(out=first_edges), targets, risen)
    del targets
    numbers = first_edges  # of the search's own tree; the last one is for a start's parent
    numbers[reached], numbers[-1] = np.arange(1, len(reached) + 1, dtype=np.int32), 0
    tree = np.append(np.int32(0), gather(numbers, gather(parents, reached).clip(-1)))
    carried = np.append(np.int32(len(join_of)), gather(bounds, reached))
    hand_down(tree, carried, np.minimum)
    bounds[reached] = carried[1:]
