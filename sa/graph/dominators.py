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

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.graph.forest import Ladder, add_up, gather, hand_down, inverse, preorder
from sa.graph.search import Ids, blocks, breadth_first

Edges = list[tuple[Ids, Ids]]  # sources and targets, in pieces
_ROUNDS_BETWEEN_LEAPS = 2


def immediate_dominators(
    parents: Ids, edges: Iterable[tuple[Ids, Ids]], advance: Callable[[], None] = lambda: None
) -> Ids:
    """Each node's immediate dominator.

    `parents` is a spanning tree as `forest` takes it, and is changed into the result.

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
        matters = (sources > join_of.take(own := bounds.take(targets))) & (sources != targets)
        matters &= own > 0  # no bound rises above the top
        others[index] = sources.compress(matters), targets.compress(matters)
    tree_sources, is_join = (
        gather(join_of, gather(parents, joins)),
        np.zeros(len(parents), np.bool_),
    )
    is_join[joins] = True
    del joins
    _Bounds(bounds, join_of, others, tree_sources).raise_all(advance)
    parents[is_join] = bounds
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
    above = counts
    for block in blocks(len(parents)):
        above[numbers[block]] = numbers.take(parents[block])
    ladder = Ladder(above)
    for block in blocks(len(joins), first=1):
        last = np.maximum(lasts[block], numbers.take(joins[block]))
        firsts[block] = above.take(ladder.last_after(last, firsts[block]))
    del ladder, lasts
    return joins, gather(inverse(numbers, len(numbers)), firsts)


class _Bounds(NamedTuple):
    """The work on rule 2. Edges start and end at the numbers of joins."""

    bounds: Ids  # by join, a node
    join_of: Ids  # by node
    others: Edges
    tree_sources: Ids  # by join, where its edge in the spanning tree starts

    def raise_all(self, advance: Callable[[], None]) -> None:
        is_changed = np.ones(len(self.bounds), np.bool_)
        for rounds in count(1):
            if not (is_changed := self._round(is_changed)).any():
                return
            advance()
            if (rounds - 1) % _ROUNDS_BETWEEN_LEAPS == 0:
                is_changed[self._leap(np.flatnonzero(is_changed).astype(np.int32))] = True

    def _edges(self) -> Iterator[tuple[Ids, Ids]]:
        yield from self.others
        for block in blocks(len(self.bounds), first=1):
            yield self.tree_sources[block], np.arange(block.start, block.stop, dtype=np.int32)

    def _round(self, is_changed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Apply rule 2 to all edges. It takes and gives the joins whose bounds have risen."""
        bounds, above = self.bounds, gather(self.join_of, self.bounds)
        ladder, has_risen, has_moved = Ladder(above), np.zeros_like(is_changed), is_changed.copy()
        if not has_moved.all():
            hand_down(above, has_moved, np.logical_or)
        are_few = np.count_nonzero(has_moved) < len(has_moved) // 2  # or to pick them is no gain
        for sources, targets in self._edges():
            if are_few:
                rows = np.flatnonzero(has_moved.take(sources) | is_changed.take(targets))
                sources, targets = sources.take(rows), targets.take(rows)
            if len(sources):
                _, tops, ends = _climb(ladder, above, sources, targets)
                rows = np.flatnonzero((higher := bounds.take(tops)) < bounds.take(ends))
                has_risen[risen := ends.take(rows).astype(np.intp)] = True
                np.minimum.at(bounds, risen, higher.take(rows))
        return has_risen

    def _leap(self, risen: Ids) -> Ids:
        """Carry the bounds of these joins along the chains of edges on which rule 2 would."""
        bounds = self.bounds
        # Any part of the edges would be right. Most lead to where the bounds are as high already.
        reached, parents = breadth_first(*self._dependents(int(np.median(bounds[risen]))), risen)
        numbers = np.zeros(len(bounds) + 1, np.int32)  # in the search's tree; -1 leads to its top
        numbers[reached] = np.arange(1, len(reached) + 1, dtype=np.int32)
        tree = np.zeros(len(reached) + 1, np.int32)
        for block in blocks(len(reached)):
            tree[1:][block] = numbers.take(parents.take(reached[block]).clip(-1))
        del numbers, parents
        carried = np.append(np.int32(len(self.join_of)), gather(bounds, reached))
        hand_down(tree, carried, np.minimum)
        risen = reached[carried[1:] < gather(bounds, reached)]
        bounds[reached] = carried[1:]
        return risen

    def _dependents(self, bound: int) -> tuple[Ids, Ids]:
        """In compressed rows, the joins whose bounds are below this one and follow each join's."""
        above, is_low = gather(self.join_of, self.bounds), self.bounds > bound
        ladder, found = Ladder(above), bytearray()
        for sources, targets in self._edges():
            rows = np.flatnonzero(is_low.take(targets))
            sources, tops, ends = _climb(ladder, above, sources.take(rows), targets.take(rows))
            loops = np.flatnonzero(tops == ends)  # what matters then is the join below the target
            tops[loops] = ladder.last_after(sources.take(loops), ends.take(loops))
            found += (tops.astype(np.int64) << 32 | ends).data
        del above, ladder
        (pairs := np.frombuffer(found, np.int64)).sort()
        first_edges = np.zeros(len(self.bounds) + 1, np.int32)
        for block in blocks(len(pairs)):
            np.add.at(first_edges, (pairs[block] >> 32) + 1, np.int32(1))
        return first_edges.cumsum(out=first_edges), pairs.astype(np.int32)


def _climb(ladder: Ladder, above: Ids, sources: Ids, targets: Ids) -> tuple[Ids, Ids, Ids]:
    """The edges that start below their target's bound: source, last join below it, and target."""
    limits = above.take(targets)
    rows = np.flatnonzero(sources > limits)
    sources = sources.take(rows)
    return sources, ladder.last_after(sources, limits.take(rows)), targets.take(rows)
