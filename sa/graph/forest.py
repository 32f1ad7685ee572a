"""Sums and searches over a tree in which each node has a higher number than its parent.

Node 0 is the top, and is its own parent. A tree may be millions of levels deep, so nothing here
takes a step for each level: the nodes are taken in blocks, and within a block by doubling.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sa.graph.search import Ids, blocks

_DOUBLINGS = 3  # from one stride of a climb to the next
_STEP_COST = 8  # of a step in Python, in nodes of a table of strides


def add_up(parents: Ids, *columns: NDArray[Any]) -> None:
    """Add to each node's values those of all its descendants, in place."""
    for block in reversed(blocks(len(parents), first=1)):
        above = parents[block].astype(np.intp)
        parts = [np.append(values[block], values[:1]) for values in columns]
        for ancestors in _doublings(above, block):
            for part in parts:
                np.add.at(part, ancestors, part.copy())
                part[-1] = 0
        for values, part in zip(columns, parts, strict=True):
            np.add.at(values, above, part[:-1] * (above < block.start))
            values[block] = part[:-1]


def hand_down(parents: Ids, values: NDArray[Any], combine: np.ufunc = np.add) -> None:
    """Combine each node's value with those of its ancestors, in place. The top's changes none."""
    for block in blocks(len(parents), first=1):
        above = parents[block].astype(np.intp)
        outer = values.take(above * (above < block.start))
        part = np.append(combine(values[block], outer), values[:1])
        for ancestors in _doublings(above, block):
            combine(part, part.take(ancestors), out=part)
        values[block] = part[:-1]


def nearest_marked(parents: Ids, is_marked: NDArray[np.bool_]) -> Ids:
    """For each node the nearest marked one among itself and its ancestors, or else 0."""
    nearest = np.arange(len(parents), dtype=np.int32)
    nearest *= is_marked
    hand_down(parents, nearest, np.maximum)
    return nearest


def preorder(parents: Ids, counts: Ids) -> Ids:
    """New numbers, by which the `counts[node]` nodes of each subtree follow one another."""
    by_parent = np.argsort(parents, kind="stable")[1:]
    numbers = np.zeros(len(parents), np.int32)
    taken = np.ones(len(parents), np.int32)  # of each subtree's numbers, so far
    for block in blocks(len(by_parent)):
        nodes = by_parent[block]
        above, sizes = parents.take(nodes), counts.take(nodes)
        before = np.cumsum(sizes, dtype=np.int64) - sizes
        before -= np.maximum.accumulate(before * (np.diff(above, prepend=above[0]) != 0))
        numbers[nodes] = before + taken.take(above)
        np.add.at(taken, above.astype(np.intp), sizes)
    hand_down(parents, numbers)
    return numbers


class Ladder:
    """A way up from many nodes at once, in strides that grow for those that have far to go."""

    def __init__(self, parents: Ids) -> None:
        self._strides = [parents]
        self._steps_left = repeat(None, len(parents) // _STEP_COST)

    def last_after(self, nodes: Ids, bounds: Ids, level: int = 0) -> Ids:
        """For each node its highest ancestor with a number over its bound, or else itself."""
        if level == len(self._strides):
            if (ends := self._walk(nodes, bounds)) is not None:
                return ends
            self._steps_left = repeat(None, len(self._strides[0]) // _STEP_COST)
            stride = self._strides[-1]
            for _ in range(_DOUBLINGS):
                stride = gather(stride, stride)
            self._strides.append(stride)
        nodes = nodes.copy()
        if len(far := self._climb(nodes, bounds, level)):
            near = self.last_after(nodes.take(far), bounds := bounds.take(far), level + 1)
            self._climb(near, bounds, level)
            nodes[far] = near
        return nodes

    def _walk(self, nodes: Ids, bounds: Ids) -> Ids | None:
        """The ends of climbs in plain Python, by the longest stride that there is.

        It is None once that has cost as much as a longer stride would.
        """
        strides, ends = self._strides[-1].data, []
        for node, bound in zip(nodes.tolist(), bounds.tolist(), strict=True):
            for _ in self._steps_left:
                if (following := strides[node]) <= bound:
                    break
                node = following
            else:
                return None
            ends.append(node)
        return np.array(ends, np.int32)

    def _climb(self, nodes: Ids, bounds: Ids, level: int) -> NDArray[np.intp]:
        """Take as many strides as make one of the next level. Gives the rows that took all."""
        rows, reached = np.arange(len(nodes)), nodes
        for _ in range(1 << _DOUBLINGS):
            reached = self._strides[level].take(reached)
            if not (goes_on := reached > bounds).all():
                kept = np.flatnonzero(goes_on)
                rows, reached, bounds = rows.take(kept), reached.take(kept), bounds.take(kept)
                if not len(rows):
                    break
            nodes[rows] = reached
        return rows


def gather(values: NDArray[Any], indexes: Ids) -> NDArray[Any]:
    """`values[indexes]`, without the copy of all indexes in 64 bits that numpy would make."""
    found = np.empty(len(indexes), values.dtype)
    for block in blocks(len(indexes)):
        values.take(indexes[block], out=found[block], mode="wrap")
    return found


def inverse(numbers: Ids, count: int) -> Ids:
    """For each of `count` numbers the node that has it, or else 0. The top has none."""
    nodes = np.zeros(count, np.int32)
    for block in blocks(len(numbers), first=1):
        nodes[numbers[block]] = np.arange(block.start, block.stop, dtype=np.int32)
    return nodes


def _doublings(parents: NDArray[np.intp], block: slice) -> Iterator[NDArray[np.intp]]:
    """Where in a block the ancestors 1, 2, 4… levels up are. A last row stands for outside."""
    if parents.max() >= block.start:
        outside = len(parents)
        jumps = np.append(np.where(parents < block.start, outside, parents - block.start), outside)
        while jumps.min() < outside:
            yield jumps
            jumps = jumps.take(jumps)
