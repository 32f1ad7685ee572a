"""Retained sizes: what would be freed with each object."""

from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.graph.dominators import immediate_dominators
from sa.graph.forest import add_up, gather, inverse, nearest_marked, preorder
from sa.graph.objects import ObjectGraph
from sa.graph.roots import RootKind
from sa.graph.search import Ids, blocks
from sa.graph.spanning import SpanningTree, counted_edges, spanning_tree
from sa.progress import report_progress

_JOB = "Finding what retains what"
_LONG_JOB = 1 << 18  # objects
_USUAL_STEPS = 6
_NOTHING = np.zeros(0, np.int32)


class SizedTree(NamedTuple):
    """A tree over the nodes of a SpanningTree, with the totals of each subtree."""

    parents: Ids
    sizes: NDArray[np.int64]  # in bytes
    counts: Ids  # of objects

    @classmethod
    def of(cls, parents: Ids, words: NDArray[np.uint32]) -> "SizedTree":
        """The totals, from each node's own size. One of size 0 counts as no object."""
        sizes, counts = np.multiply(words, 8, dtype=np.int64), (words > 0).astype(np.int32)
        add_up(parents, sizes, counts)
        return cls(parents, sizes, counts)


class ClassTotals(NamedTuple):
    """A table with a row for each class of the graph."""

    instances: NDArray[np.int64]
    own_sizes: NDArray[np.int64]
    retained: NDArray[np.int64]  # by any one of its instances, and each object once


class Retention(NamedTuple):
    """The dominator tree of a graph. An object retains itself and all that is below it."""

    graph: ObjectGraph  # without its edges
    paths: SpanningTree
    dominators: SizedTree
    namesakes: Ids  # for each class, the first that has its name

    @classmethod
    def of(cls, graph: ObjectGraph) -> "Retention":
        steps = count()

        def advance(is_last: bool = False) -> None:
            if graph.object_count > _LONG_JOB:
                done = next(steps)
                report_progress(_JOB, done, done if is_last else max(done + 2, _USUAL_STEPS))

        advance()
        paths = spanning_tree(graph)
        advance()
        # Nothing can dominate a root's object, so the edges to one are of no interest.
        held = graph.roots.objects[~graph.roots.are(RootKind.WEAK)]
        parents, ends = paths.parents.copy(), paths.nodes.copy()
        parents[ends[held]] = ends[held] = 0
        edges = counted_edges(graph, paths, ends)
        # The edges are freed once they have been read, unless the caller keeps the graph.
        graph = graph._replace(first_edges=_NOTHING, targets=_NOTHING)
        paths = paths._replace(nodes=_NOTHING)
        del ends
        parents = immediate_dominators(parents, edges, advance)
        paths = paths._replace(nodes=inverse(paths.objects, graph.object_count))
        dominators = SizedTree.of(parents, own_words(graph, paths))
        advance(is_last=True)
        firsts: dict[str, int] = {}
        namesakes = [firsts.setdefault(name, at) for at, name in enumerate(graph.class_names)]
        return cls(graph, paths, dominators, np.array(namesakes, np.int32))

    def rooted(self) -> Ids:
        """The nodes of the roots' objects."""
        roots = self.graph.roots
        return self.paths.nodes[roots.objects[~roots.are(RootKind.WEAK)]]

    def classes_of(self, nodes: Ids) -> Ids:
        """The class of each node. Classes of one name count as one."""
        return gather(self.namesakes, gather(self.graph.classes, gather(self.paths.objects, nodes)))

    def addresses_of(self, nodes: Ids) -> NDArray[np.int64]:
        return gather(self.graph.addresses, gather(self.paths.objects, nodes))

    def nodes_at(self, addresses: NDArray[np.int64]) -> Ids:
        """The node at each address; 0 where no live object starts. It looks at every object."""
        wanted, rows = np.unique(addresses, return_inverse=True)
        nodes = np.zeros(len(wanted), np.int32)
        for block in blocks(self.graph.object_count if len(wanted) else 0):
            at = wanted[:-1].searchsorted(own := self.graph.addresses[block])
            is_wanted = wanted.take(at) == own
            nodes[at[is_wanted]] = self.paths.nodes[block][is_wanted]
        return nodes.take(rows)

    def retained_together(self, groups: list[Ids]) -> list[int]:
        """For each group of nodes, the bytes that any one of them retains."""
        tree, owners = self.dominators, np.zeros(len(self.paths.objects), np.int32)
        for index, nodes in enumerate(groups, 1):
            owners[nodes] = index
        nearest = nearest_marked(tree.parents, owners > 0)
        return [
            int(tree.sizes[nodes[owners[nearest[tree.parents[nodes]]] != index]].sum())
            for index, nodes in enumerate(groups, 1)
        ]

    def by_class(self) -> ClassTotals:
        graph, objects, tree = self.graph, self.paths.objects, self.dominators
        totals = ClassTotals(*np.zeros((3, len(graph.class_names)), np.int64))
        nodes = inverse(preorder(tree.parents, tree.counts), len(objects))
        ends = np.zeros(len(graph.class_names), np.int64)  # of each class's last subtree so far
        for block in blocks(len(nodes), first=1):
            keys = self.classes_of(nodes[block]).astype(np.int64) << 32
            keys |= np.arange(block.start, block.stop)
            keys.sort()
            classes, numbers = keys >> 32, keys & 0xFFFFFFFF
            own = nodes.take(numbers)
            counts = tree.counts.take(own)
            # An instance inside the subtree of an earlier one is already counted.
            covered = np.maximum.accumulate(np.append(0, (keys + counts)[:-1]))
            is_top = (keys >= covered) & (numbers >= ends.take(classes))
            np.maximum.at(ends, classes, numbers + counts)
            np.add.at(totals.instances, classes, 1)
            np.add.at(totals.own_sizes, classes, graph.words[objects[own]].astype(np.int64) * 8)
            np.add.at(totals.retained, classes, tree.sizes.take(own) * is_top)
        return totals


def own_words(graph: ObjectGraph, paths: SpanningTree) -> NDArray[np.uint32]:
    """The size of each node's own object."""
    words = gather(graph.words, paths.objects)
    words[0] = 0
    return words
