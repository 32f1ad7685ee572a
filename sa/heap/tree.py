"""A tree of named values, opened to a chosen depth: Java objects and C++ structs alike."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Literal, NamedTuple

from sa.errors import Damaged, incomplete
from sa.schema import Key, if_set, json_form

MAX_NODES = 200_000
BOX_NAMES = ("Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double")
_OPTIONAL = (
    *("length", "fields", "is_repeat", "problem"),
    *("collection", "size", "elements", "key", "retained"),
)

Scalar = bool | int | float | str | None


def _spelled(value: Scalar) -> Scalar:
    """A value for JSON. That has no NaN and no infinity, so they are given as Java spells them."""
    return json.dumps(value) if isinstance(value, float) and not isfinite(value) else value


@json_form(
    value=Key(via=_spelled),
    **{field: if_set(field) for field in _OPTIONAL},
)
@dataclass
class Node:
    """A field, an element, or the thing that was asked for. A null has address 0."""

    name: str
    type: str
    address: int | None = None  # of the object or struct; None for a primitive
    value: Scalar = None  # of a primitive; the text of a string; what a box, enum or class is
    length: int | None = None  # of an array or a string, which may be shown in part
    fields: "list[Node] | None" = None  # None if it was not opened
    is_repeat: bool = False  # it is opened elsewhere in the tree
    problem: str | None = None  # why it cannot be read
    collection: Literal["map", "list", "set", "queue"] | None = None
    size: int | None = None  # of a collection; None if it keeps no count and is long
    elements: "list[Node] | None" = None  # of a collection that was opened; for a map, its values
    key: "Node | None" = None  # of a map's value
    retained: int | None = None  # in bytes, if that was asked for

    def __getitem__(self, name: str) -> "Node":
        """A field, or an element by its name in a path: `[3]`, `["db.url"]`."""
        return {member.name: member for member in reversed(self.members)}[name]

    @property
    def members(self) -> "list[Node]":
        return [*(self.fields or ()), *(self.elements or ())]

    def walk(self) -> "Iterator[Node]":
        """This node and all below it, keys too."""
        for node in (pending := [self]):
            pending += [*node.members, node.key] if node.key else node.members
            yield node


class Opening(NamedTuple):
    """A node, and the ways to get its members if it has any."""

    node: Node
    members: "Callable[[], Iterable[Opening]] | None" = None
    elements: "Callable[[], Iterable[Opening]] | None" = None
    key: "Opening | None" = None
    has_both: bool = False  # its members are all its fields, so they lead to its elements too


def unfold(root: Opening, depth: int) -> Node:
    """A tree, opened to a depth.

    It is opened breadth first, so that what is reached twice is opened at its shallowest place.

    Where a collection has both its fields and its elements, the elements are a second view of the
    same objects, which is opened apart so that it takes nothing from the first.
    """
    first, second = _Unfolding(), _Unfolding()
    first.queue.append((root, depth))
    first.run(second)
    second.run(second)
    return root.node


class _Unfolding:
    def __init__(self) -> None:
        self.queue = deque[tuple[Opening, int]]()
        self._opened, self._count = set[object](), 0

    def run(self, second_view: "_Unfolding") -> None:
        while self.queue:
            (node, members, elements, key, has_both), left = self.queue.popleft()
            if node.problem:
                incomplete(f"{node.name or 'the value'} cannot be read: {node.problem}")
            if key:
                self.queue.append((key, left))
            if not ((members or elements) and left):
                continue
            if (node.type, node.address) in self._opened:
                node.is_repeat = True
                continue
            self._opened.add((node.type, node.address))
            if members:
                node.fields = self._open(node, members, left)
            if elements:
                node.elements = (second_view if has_both else self)._open(node, elements, left)

    def _open(
        self, node: Node, members: Callable[[], Iterable[Opening]], left: int
    ) -> list[Node] | None:
        if self._count >= MAX_NODES:
            incomplete(f"the tree stops at its limit of {MAX_NODES:,} values")
            return None
        nodes = []
        try:
            for member in members():
                nodes.append(member.node)
                self.queue.append((member, left - 1))
        except Damaged as error:
            incomplete(f"some members of {node.name or node.type} are missing: {error.cause}")
        self._count += len(nodes)
        return nodes
