"""Java objects as the nodes of a tree of values."""

import json
import math
from collections.abc import Container, Iterable, Iterator
from ctypes import c_float
from functools import partial
from itertools import islice
from typing import Literal, TypeVar, get_args

from sa.errors import Damaged, incomplete
from sa.heap.collections import Contents, collection_base, contents_of
from sa.heap.tree import BOX_NAMES, MAX_NODES, Node, Opening, Scalar
from sa.hotspot.vm import HotSpot
from sa.oops.fields import JavaField
from sa.oops.klass import ArrayKlass, InstanceKlass, Klass
from sa.oops.objects import JavaObject, read_value
from sa.patterns import source_type

_BOXES = {f"java/lang/{name}": letter for name, letter in zip(BOX_NAMES, "ZBCSIJFD", strict=True)}

ViewName = Literal["raw", "contents", "both"]
T = TypeVar("T")


class OverBudget(Exception):
    """A sign that more values were asked for than may be read in this pause."""


class JavaValues:
    """A maker of the nodes that `inspect` shows for Java values.

    `limit` is how many elements are read of each array and collection; None for all.
    `view` says whether a collection has its private fields, its contents, or both. With a
    `budget`, it raises `OverBudget` rather than read more members than that in all.
    """

    def __init__(
        self, vm: HotSpot, limit: int | None, view: ViewName = "raw", budget: int | None = None
    ) -> None:
        if view not in get_args(ViewName):
            raise ValueError(f"view must be one of {get_args(ViewName)}")
        self._vm, self._view, self._budget = vm, view, math.inf if budget is None else budget
        self._is_for_all = limit is None
        self._limit = MAX_NODES + 1 if limit is None else limit  # one more shows that there is more

    def at(self, name: str, slot: int, signature: str) -> Opening:
        try:
            value = read_value(self._vm, slot, signature)
        except Damaged as error:
            return Opening(Node(name, source_type(signature), problem=error.cause))
        if isinstance(value, JavaObject):
            return self.of(name, value)
        if value is None:
            return Opening(Node(name, source_type(signature), 0))
        return Opening(Node(name, source_type(signature), None, _shown(value, signature)))

    def of(self, name: str, held: JavaObject, opens_all: bool = False) -> Opening:
        """The node of an object, ready to be opened.

        Strings, boxes and classes stay closed, unless `opens_all`: their value says enough.
        """
        node = Node(name, "?", held.address)
        try:
            node.type = type_name(held.klass)
            if isinstance(held.klass, ArrayKlass):
                node.length = held.length
            else:
                node.value = _summary(held)
        except Damaged as error:
            node.problem = error.cause
            return Opening(node)
        is_box = held.klass.internal_name in _BOXES
        if node.value is not None and not (opens_all and not (is_box and self._view == "contents")):
            return Opening(node)
        whole = Opening(node, partial(self._members, held))
        return whole if self._view == "raw" else self._with_contents(whole, held)

    def _with_contents(self, whole: Opening, held: JavaObject) -> Opening:
        try:
            if not ((base := collection_base(held.klass)) and (contents := contents_of(held))):
                return whole
        except Damaged:  # it is being made or changed, and its fields show how
            return whole
        whole.node.collection, whole.node.size = contents.kind, contents.size
        elements = partial(self._elements, contents)
        if self._view == "both":
            return whole._replace(elements=elements, has_both=True)
        if held.klass.internal_name.startswith("java/util/"):
            return Opening(whole.node, None, elements)
        # A subclass still shows the fields that it has added.
        inherited = {held.address + field.offset for _, field in named_fields(base)}
        return Opening(whole.node, partial(self._members, held, inherited), elements)

    def _members(self, held: JavaObject, hidden: Container[int] = ()) -> Iterator[Opening]:
        for name, slot, signature in self._counted(slots_of(held, self._limit)):
            if slot not in hidden:
                yield self.at(name, slot, signature)

    def _elements(self, contents: Contents) -> Iterator[Opening]:
        entries = self._counted(islice(contents.entries(), self._limit))
        for index, (key, value) in enumerate(entries):
            if contents.kind != "map":
                yield self.of_element(f"[{index}]", value)
                continue
            own_key = self.of_element("<key>", key)
            entry = self.of_element(f"[{key_text(own_key.node)}]", value)
            entry.node.key = own_key.node
            yield entry._replace(key=own_key)

    def _counted(self, members: Iterable[T]) -> Iterator[T]:
        for index, member in enumerate(members):
            if self._is_for_all and index == MAX_NODES:
                incomplete(f"an array or a collection stops at the limit of {MAX_NODES:,} elements")
                return
            self._budget -= 1
            if self._budget < 0:
                raise OverBudget
            yield member

    def of_element(self, name: str, held: JavaObject | None) -> Opening:
        return self.of(name, held) if held else Opening(Node(name, "java.lang.Object", 0))


def key_text(key: Node) -> str:
    """A map's key as a path takes it. One that has no value of its own goes by its address."""
    if key.value is None:
        return hex(key.address) if key.address else "null"
    if key.type == "java.lang.Character":
        return f"'{key.value}'"
    is_bare = isinstance(key.value, str) and key.type != "java.lang.String"
    return str(key.value) if is_bare else json.dumps(key.value, ensure_ascii=False)


def slots_of(held: JavaObject, limit: int) -> Iterator[tuple[str, int, str]]:
    """The name, address and signature of each member. Those of a class are its static fields."""
    klass = held.klass
    if isinstance(klass, ArrayKlass):
        first, signature = held.address + klass.header_size, klass.element_signature
        for index in range(min(held.length, limit)):
            yield f"[{index}]", first + index * klass.element_size, signature
        return
    is_class = klass.address == held.vm.well_known_class("Class")
    if is_class and isinstance(mirrored := held.mirrored_class, InstanceKlass):
        statics = (field for field in mirrored.fields if field.is_static)
        yield from ((each.name, held.address + each.offset, each.signature) for each in statics)
        return
    for name, field in named_fields(klass):
        if not field.is_injected:
            yield name, held.address + field.offset, field.signature


def named_fields(klass: InstanceKlass) -> Iterator[tuple[str, JavaField]]:
    """An instance's fields, inherited ones first. One that is shadowed has its class's name."""
    for owner in reversed(list(klass.lineage())):
        for field in owner.fields if isinstance(owner, InstanceKlass) else ():
            if not field.is_static:
                is_shadowed = klass.instance_fields[field.name].offset != field.offset
                yield f"{owner.name}.{field.name}" if is_shadowed else field.name, field


def type_name(klass: Klass) -> str:
    """A class's name as in source code, such as `java.lang.String[]`."""
    return source_type(klass.internal_name) if isinstance(klass, ArrayKlass) else klass.name


def _shown(value: bool | int | float, signature: str) -> Scalar:
    if signature == "F" and math.isfinite(value):  # with the fewest digits that tell it apart
        shorter = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        return next(each for each in shorter if c_float(each).value == value)
    return chr(int(value)) if signature == "C" else value


def _summary(held: JavaObject) -> Scalar:
    name = held.klass.internal_name
    if held.is_string:
        return held.text
    if name == "java/lang/Class":
        return type_name(mirrored) if (mirrored := held.mirrored_class) else "a primitive type"
    if name in _BOXES and isinstance(value := held["value"], bool | int | float):
        return _shown(value, _BOXES[name])
    if held.has("ordinal") and held.klass.extends("java/lang/Enum"):
        return constant.text if (constant := held.ref("name")) else None
    return None
