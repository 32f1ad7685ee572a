"""Breadth-first search over edges in compressed rows, at the speed of C."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Parents = dict[int, int] | memoryview  # by id
_BLOCK = 1 << 15  # rows whose work stays in the processor's cache
_FEW_STEPS = 1 << 18  # plain Python takes them in less time than SciPy needs to load


class Search(NamedTuple):
    """What a search from several starts found."""

    reached: Ids  # the nearest first
    parents: Ids  # by id; negative for a start, and for what was not reached


class Searcher:
    """A graph that is searched several times.

    The edges of node `i` lead to `targets[first_edges[i] : first_edges[i + 1]]`.

    It has its own copy of `targets`. To cut an edge, set its target there to `origin`.
    """

    def __init__(self, first_edges: Ids, targets: Ids, max_starts: int) -> None:
        self.origin = len(first_edges) - 1  # one more node, which leads to every start
        self.targets = np.concatenate([targets, np.empty(max_starts, np.int32)], dtype=np.int32)
        self._first_edges = np.append(first_edges, np.int32(len(self.targets)))
        self._starts = self.targets[len(targets) :]

    def search(self, starts: NDArray[Any]) -> Search:
        from scipy.sparse import csr_array  # it takes as long to load as the rest of sa
        from scipy.sparse.csgraph import breadth_first_order

        self._starts[: len(starts)], self._starts[len(starts) :] = starts, self.origin
        weights = np.broadcast_to(1.0, len(self.targets))  # they take no memory
        shape = (self.origin + 1, self.origin + 1)
        matrix = csr_array((weights, self.targets, self._first_edges), shape=shape, copy=False)
        order, parents = breadth_first_order(matrix, self.origin)
        parents[starts] = -1
        return Search(order[1:], parents[: self.origin])


def load_search() -> None:
    """Load SciPy now, while there is something else to wait for."""
    import scipy.sparse.csgraph  # noqa: F401


def breadth_first(first_edges: Ids, targets: Ids, starts: NDArray[Any]) -> Search:
    """One search, over edges as `Searcher` takes them."""
    return Searcher(first_edges, targets, len(starts)).search(starts)


def parents_towards(first_edges: Ids, targets: Ids, starts: NDArray[Any], goal: int) -> Parents:
    """The parents that `breadth_first` gives, at least for the nodes on the way to `goal`."""
    firsts, leads_to = first_edges.data, targets.data
    if len(starts) > (steps := _FEW_STEPS):
        return breadth_first(first_edges, targets, starts).parents.data
    parents: dict[int, int] = dict.fromkeys(starts.tolist(), -1)
    reached = list(parents)
    for node in reached:
        if goal in parents:
            break
        edges = leads_to[firsts[node] : firsts[node + 1]]
        if (steps := steps - len(edges) - 1) < 0:
            return breadth_first(first_edges, targets, starts).parents.data
        for target in edges:
            if target not in parents:
                parents[target] = node
                reached.append(target)
    parents.setdefault(goal, -1)
    return parents


def blocks(end: int, first: int = 0) -> list[slice]:
    """A range of rows, in pieces."""
    return [slice(at, min(at + _BLOCK, end)) for at in range(first, end, _BLOCK)]
