"""A tree of named values, opened to a chosen depth: Java objects and C++ structs alike."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import isfinite
from typing import NamedTuple

from sa.errors import Damaged, incomplete
from sa.schema import Key, if_set, json_form

MAX_NODES = 200_000

Scalar = bool | int | float | str | None


def _spelled(value: Scalar) -> Scalar:
    """JSON has no NaN and no infinity, so they are given as Java spells them."""
    return json.dumps(value) if isinstance(value, float) and not isfinite(value) else value


@json_form(
    value=Key(via=_spelled),
    **{field: if_set(field) for field in ("length", "fields", "is_repeat", "problem")},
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

    def __getitem__(self, name: str) -> "Node":
        return {field.name: field for field in reversed(self.fields or [])}[name]


class Opening(NamedTuple):
    """A node, and the way to get its members if it has any."""

    node: Node
    members: "Callable[[], Iterable[Opening]] | None" = None


def unfold(root: Opening, depth: int) -> Node:
    """Breadth first, so that what is reached twice is opened at its shallowest place."""
    queue, opened, count = deque([(root, depth)]), set[object](), 0
    while queue:
        (node, members), left = queue.popleft()
        if node.problem:
            incomplete(f"{node.name or 'the value'} cannot be read: {node.problem}")
        if not (members and left):
            continue
        if (node.type, node.address) in opened:
            node.is_repeat = True
        elif count < MAX_NODES:
            opened.add((node.type, node.address))
            node.fields = []
            try:
                for member in members():
                    node.fields.append(member.node)
                    queue.append((member, left - 1))
            except Damaged as error:
                incomplete(f"some members of {node.name or node.type} are missing: {error.cause}")
            count += len(node.fields)
        else:
            incomplete(f"the tree stops at its limit of {MAX_NODES:,} values")
    return root.node
