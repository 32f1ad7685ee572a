"""Breadth-first search over edges in compressed rows, at the speed of C."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]


class Search(NamedTuple):
    """What a search from several starts found."""

    reached: Ids  # the nearest first
    parents: Ids  # by id; negative for a start, and for what was not reached


def breadth_first(first_edges: Ids, targets: Ids, starts: NDArray[Any]) -> Search:
    """The edges of node `i` lead to `targets[first_edges[i] : first_edges[i + 1]]`."""
    from scipy.sparse import csr_array  # it takes as long to load as the rest of sa
    from scipy.sparse.csgraph import breadth_first_order

    origin = len(first_edges) - 1  # one more node, which leads to every start
    targets = np.concatenate([targets, starts], dtype=np.int32, casting="same_kind")
    first_edges = np.append(first_edges, np.int32(len(targets)))
    weights = np.broadcast_to(1.0, len(targets))  # they take no memory
    matrix = csr_array((weights, targets, first_edges), shape=(origin + 1, origin + 1), copy=False)
    order, parents = breadth_first_order(matrix, origin)
    parents[starts] = -1
    return Search(order[1:], parents[:origin])
