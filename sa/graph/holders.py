"""Where memory gathers: the objects below which it falls apart into many small pieces.

The search goes down the tree from the roots, with all objects of one class at once, so that two
hundred threads with a small map each stand out as clearly as one with a large map.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sa.graph.forest import gather, hand_down, nearest_marked
from sa.graph.retention import Retention, SizedTree, own_words
from sa.graph.search import Ids

_SHARE, _SHARED_SHARE = 100, 20  # a holder has at least one part in so many of the heap
_MAX_ALIKE = 4096  # objects that make such a part only together
_MINOR = 10  # one part in so many of a holder is not worth a row of its own
_DUST = 32  # times smaller than its like
_FEW_ELEMENTS, _FEW_FIELDS = 4, 32
_MAX_DEPTH, _MAX_CYCLE = 48, 12


class Roles(Protocol):
    """What the search must know of a class."""

    def is_unique(self, kind: int) -> bool:
        """Whether its instances are never alike, as those of java.lang.Class."""

    def is_collection(self, kind: int) -> bool: ...

    def is_inner(self, kind: int) -> bool:
        """Whether it is an array, or a node of which collections are made."""


class _Group(NamedTuple):
    kind: int
    members: Ids  # largest first
    size: int


class _Repeats(Exception):
    """A sign that the search is inside a list or a tree, whose first node is at this level."""

    def __init__(self, level: int) -> None:
        self.level = level


class HolderSearch:
    """A search for the holders in one tree.

    `groups` has the nodes of the holders that look alike from there.
    """

    def __init__(self, retention: Retention, tree: SizedTree, least: int, roles: Roles) -> None:
        self.tree, self.least, self._roles = tree, least, roles
        # Only the top of the tree matters, and it gets numbers of its own.
        self._nodes = np.flatnonzero(tree.sizes > least // _MAX_ALIKE).astype(np.int32)
        self._parents = self._nodes.searchsorted(tree.parents[self._nodes]).astype(np.int32)
        self._children = np.argsort(self._parents, kind="stable")[1:].astype(np.int32)
        self._child_parents = gather(self._parents, self._children)
        self._retention = retention

    @classmethod
    def among_retained(cls, retention: Retention, roles: Roles) -> "HolderSearch":
        tree = retention.dominators
        return cls(retention, tree, max(int(tree.sizes[0]) // _SHARE, 1), roles)

    def among_shared(self) -> "HolderSearch | None":
        """A search among the small objects that nothing retains, each on its path from a root."""
        retention, tree = self._retention, self.tree
        is_shared = (tree.parents == 0) & (tree.sizes < self.least)
        is_shared[retention.rooted()] = is_shared[0] = False
        if tree.sizes.sum(where=is_shared) <= (least := int(tree.sizes[0]) // _SHARED_SHARE):
            return None
        hand_down(tree.parents, is_shared, np.logical_or)
        words = own_words(retention.graph, retention.paths)
        words *= is_shared
        shared = SizedTree.of(retention.paths.parents, words)
        return HolderSearch(retention, shared, least, self._roles)

    def groups(self) -> Iterator[Ids]:
        tops = self._below(np.zeros(1, np.int32))
        is_rooted = np.isin(nodes := self._nodes[tops], self._retention.rooted())
        for group in self._by_class(tops[is_rooted | (self.tree.sizes[nodes] >= self.least)]):
            yield from (self._nodes[each.members] for each in self._holders([group]))

    def without_inner(self, holders: Ids) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The bytes and objects of each of these nodes, less those of the others below it."""
        own, is_holder = self._nodes.searchsorted(holders), np.zeros(len(self._nodes), np.bool_)
        is_holder[own] = True
        outer = nearest_marked(self._parents, is_holder)[self._parents[own]]
        order = np.argsort(own)
        rows = order[own[order].searchsorted(outer[outer > 0])]
        sizes, counts = self.tree.sizes[holders], self.tree.counts[holders].astype(np.int64)
        for values in (sizes, counts):
            np.subtract.at(values, rows, values[outer > 0])
        return sizes, counts

    def _holders(self, chain: list[_Group]) -> list[_Group]:
        """The holders at or below the last of these groups, which each lie below the previous."""
        group, roles, found = chain[-1], self._roles, list[_Group]()
        is_collection = roles.is_collection(group.kind)
        few = _FEW_ELEMENTS if is_collection or roles.is_inner(group.kind) else _FEW_FIELDS
        try:
            for below in self._by_class(self._below(group.members), few * len(group.members)):
                _check_progress([*chain, below])
                inner = self._holders([*chain, below])
                is_own = is_collection and roles.is_inner(below.kind)
                found += (each for each in inner if not (is_own and each.members is below.members))
        except _Repeats as repeats:
            if repeats.level < len(chain) - 1:
                raise
            return [group]
        rest = group.size - sum(each.size for each in found)
        if found and rest < max(self.least, group.size // _MINOR):
            return found
        if rest > group.size - group.size // _MINOR:
            return [group]
        return [*found, group._replace(size=rest)]

    def _below(self, members: Ids) -> Ids:
        firsts = self._child_parents.searchsorted(members)
        ends = self._child_parents.searchsorted(members, "right")
        return np.concatenate([self._children[a:b] for a, b in zip(firsts, ends, strict=True)])

    def _by_class(self, members: Ids, most: int | None = None) -> Iterator[_Group]:
        """The groups that are large enough. Of one with too many members, those that stand out."""
        nodes = gather(self._nodes, members)
        kinds, all_sizes = self._retention.classes_of(nodes), gather(self.tree.sizes, nodes)
        for kind in np.flatnonzero(np.bincount(kinds, all_sizes) >= self.least).tolist():
            rows = np.flatnonzero(kinds == kind)
            if self._roles.is_unique(kind):
                large = rows[all_sizes[rows] >= self.least]
                yield from (_Group(kind, members[[row]], int(all_sizes[row])) for row in large)
                continue
            sizes = np.sort(all_sizes[rows])
            usual = int(sizes[(sums := sizes.cumsum()).searchsorted(sums[-1] // 2)])
            rows = rows[all_sizes[rows] >= usual // _DUST]
            if most is not None and len(rows) > most:
                rows = rows[all_sizes[rows] >= max(usual * _DUST, self.least)]
            if (size := int(all_sizes[rows].sum())) >= self.least:
                yield _Group(kind, members[rows[np.argsort(-all_sizes[rows], kind="stable")]], size)


def _check_progress(chain: list[_Group]) -> None:
    """Raises `_Repeats` if the last levels are those of a long list, or of a tree that widens."""
    first = max(len(chain) - _MAX_CYCLE, 0)
    alike = [level for level in range(first, len(chain)) if chain[level].kind == chain[-1].kind]
    widths = [len(chain[level].members) for level in alike[-4:]]
    if len(chain) < _MAX_DEPTH and not (len(widths) == 4 and widths == sorted(set(widths))):
        return
    cycle, level = {group.kind for group in chain[alike[0] :]}, min(alike[0], len(chain) - 2)
    while level and chain[level - 1].kind in cycle:
        level -= 1
    raise _Repeats(level)
