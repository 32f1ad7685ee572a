"""The object graph: every object with its size and class, every reference, and the roots."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.graph.roots import RootKind, Roots
from sa.graph.search import Ids, parents_towards

NO_OBJECT = -1


class Strength(IntEnum):
    """The strength of the edge from a java.lang.ref.Reference to its referent."""

    SOFT = 1
    FINAL = 2
    WEAK = 3
    PHANTOM = 4


CLEARED = (Strength.WEAK, Strength.PHANTOM)  # by a full collection


class ObjectGraph(NamedTuple):
    """A heap as arrays. Objects are numbered from 0, and those ids index the arrays.

    It takes 20 bytes for each object and 4 for each edge. Each object has an edge to the object of
    its class. An object that refers to another twice has two edges to it.
    """

    addresses: NDArray[np.int64]
    words: NDArray[np.uint32]  # each object's own size, in units of 8 bytes
    classes: Ids  # indexes into `class_names` and `class_objects`
    first_edges: Ids  # where each object's edges start in `targets`, and then their end
    targets: Ids
    referent_edges: Ids  # those indexes into `targets` that stand for a Reference's referent
    referent_strengths: NDArray[np.uint8]  # a Strength for each of them
    roots: Roots
    class_names: list[str]  # as `Class.getName()` gives them; empty for a damaged object's
    class_objects: Ids  # each class's java.lang.Class, or NO_OBJECT

    @property
    def object_count(self) -> int:
        return len(self.addresses)

    def id_at(self, address: int) -> int:
        """The id of the object that starts at an address, or NO_OBJECT.

        It looks at every object, so it is not for loops.
        """
        found = np.flatnonzero(self.addresses == address)
        return int(found[0]) if len(found) else NO_OBJECT

    def size_of(self, held: int) -> int:
        """An object's own size, in bytes."""
        return 8 * int(self.words[held])

    def class_name_of(self, held: int) -> str:
        return self.class_names[int(self.classes[held])]

    def references(self, holder: int) -> Ids:
        return self.targets[self.first_edges[holder] : self.first_edges[holder + 1]]

    def referrers(self, held: int) -> Ids:
        """The objects that refer to one, each once and in order. It looks at every edge."""
        edges = np.flatnonzero(self.targets == held).astype(np.int32)
        return np.unique(self.first_edges.searchsorted(edges, "right") - 1).astype(np.int32)

    def strong(self, cleared: tuple[Strength, ...] = CLEARED) -> "ObjectGraph":
        """The same objects without the weak roots, and without referents of these strengths."""
        is_cleared = np.isin(self.referent_strengths, cleared)
        cut, kept = self.referent_edges[is_cleared], self.referent_edges[~is_cleared]
        # An object's edges move down by the number of those that are cut before them.
        first_edges = np.zeros_like(self.first_edges)
        first_edges[self.first_edges.searchsorted(cut, "right")] = 1
        np.cumsum(first_edges, out=first_edges)
        np.subtract(self.first_edges, first_edges, out=first_edges)
        return self._replace(
            first_edges=first_edges,
            targets=np.delete(self.targets, cut),
            referent_edges=kept - cut.searchsorted(kept).astype(np.int32),
            referent_strengths=self.referent_strengths[~is_cleared],
            roots=self.roots.select(~self.roots.are(RootKind.WEAK)),
        )

    def path_to(self, goal: int) -> list[int]:
        """A shortest path from a root's object to this one. It is empty if there is none."""
        starts = self.roots.objects[np.argsort(self.roots.kinds, kind="stable")]
        parents = parents_towards(self.first_edges, self.targets, starts, goal)
        path = [goal]
        while (parent := parents[path[-1]]) >= 0:
            path.append(parent)
        return path[::-1] if path[-1] in starts else []
