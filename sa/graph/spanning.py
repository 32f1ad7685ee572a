"""A spanning tree of the live objects, along the paths that best explain why each is alive."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.graph.forest import gather
from sa.graph.objects import CLEARED, ObjectGraph
from sa.graph.roots import RootKind
from sa.graph.search import Ids, Searcher, blocks

# A local variable is mostly a passing second way to what a field holds.
_LASTING = (RootKind.CLASS, RootKind.THREAD, RootKind.JNI_GLOBAL, RootKind.VM, RootKind.LOADER)


class SpanningTree(NamedTuple):
    """A tree of the paths from the roots to the live objects.

    Its nodes are numbered as they were found. Node 0 stands for all roots, and is no object.

    Weak and phantom references lead nowhere. Soft references and finalizers lead only to what
    nothing else holds, and such objects in turn hold nothing that something else does.
    """

    objects: Ids  # by node, the id in the graph
    nodes: Ids  # by id; 0 for an object that is not alive
    parents: Ids  # by node
    first_soft: int  # the nodes from here on are only held softly, or by a finalizer


def spanning_tree(graph: ObjectGraph) -> SpanningTree:
    roots = graph.roots.select(~graph.roots.are(RootKind.WEAK))
    roots = roots.select(np.argsort(roots.kinds, kind="stable"))
    soft = graph.referent_edges[~np.isin(graph.referent_strengths, CLEARED)]
    growth = _Growth(graph, len(roots.objects) + len(soft))
    growth.searcher.targets[graph.referent_edges] = growth.searcher.origin
    for starts in (roots.objects[roots.are(*_LASTING)], roots.objects):
        growth.extend(starts, np.zeros(len(starts), np.int32))
    first_soft = growth.count
    growth.searcher.targets[soft] = graph.targets[soft]
    holders = growth.nodes[graph.first_edges.searchsorted(soft, "right") - 1]
    growth.extend(graph.targets[soft[holders > 0]], holders[holders > 0])
    found = slice(growth.count)
    return SpanningTree(growth.objects[found], growth.nodes[:-1], growth.parents[found], first_soft)


def counted_edges(graph: ObjectGraph, tree: SpanningTree, ends: Ids) -> Iterator[tuple[Ids, Ids]]:
    """The nodes at which the edges start and end that count, in pieces.

    `ends` is like `tree.nodes`, with 0 for the objects whose edges are not wanted.
    """
    referents, is_cleared = graph.referent_edges, np.isin(graph.referent_strengths, CLEARED)
    for block in blocks(len(graph.targets)):
        limits = np.array([block.start, block.stop], np.int32)
        first, last = graph.first_edges.searchsorted(limits, "right")
        starts = graph.first_edges[first - 1 : last].clip(block.start, block.stop)
        sources = tree.nodes[first - 1 : last].repeat(
            np.diff(starts, append=block.stop)[: len(tree.nodes) - first + 1]
        )
        targets = ends.take(graph.targets[block])
        own = slice(*referents.searchsorted(limits))
        rows = referents[own] - block.start
        targets[rows[is_cleared[own] | (targets[rows] < tree.first_soft)]] = 0
        counts = (targets > 0) & (sources > 0) & (sources != targets)
        counts &= (sources < tree.first_soft) | (targets >= tree.first_soft)
        rows = np.flatnonzero(counts)
        yield sources.take(rows), targets.take(rows)


class _Growth:
    """A tree that is extended by one search after another."""

    def __init__(self, graph: ObjectGraph, max_starts: int) -> None:
        self._first_edges = graph.first_edges
        self.searcher = Searcher(graph.first_edges, graph.targets, max_starts)
        # `nodes` has one more, which stays 0, for the target of a cut edge.
        self.objects, self.nodes, self.parents = (
            np.zeros(graph.object_count + 1, np.int32) for _ in range(3)
        )
        self.count = 1

    def extend(self, starts: NDArray[np.integer], parents: Ids) -> None:
        """Add all that is new and that these objects lead to. They go below `parents`."""
        is_new = self.nodes[starts] == 0
        if not is_new.any():
            return
        if self.count > 1:
            self._cut_edges_to_known()
        found = self.searcher.search(starts[is_new])
        first, self.count = self.count, self.count + len(found.reached)
        self.objects[first : self.count] = found.reached
        for block in blocks(self.count, first):
            self.nodes[self.objects[block]] = np.arange(block.start, block.stop, dtype=np.int32)
            above = found.parents.take(self.objects[block]).clip(-1)
            self.parents[block] = gather(self.nodes, above)
        self.parents[self.nodes[starts[is_new]]] = parents[is_new]

    def _cut_edges_to_known(self) -> None:
        targets, origin = self.searcher.targets, self.searcher.origin
        for block in blocks(origin):
            if not (is_new := self.nodes[block] == 0).any():
                continue
            new = block.start + np.flatnonzero(is_new)
            firsts = self._first_edges.take(new)
            counts = self._first_edges.take(new + 1) - firsts
            edges = (firsts - counts.cumsum(dtype=np.int32) + counts).repeat(counts)
            edges += np.arange(len(edges), dtype=np.int32)
            targets[edges[gather(self.nodes, gather(targets, edges)) > 0]] = origin
