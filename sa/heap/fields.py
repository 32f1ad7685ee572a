"""Java objects as the nodes of a tree of values."""

import math
from collections.abc import Iterator
from ctypes import c_float
from functools import partial

from sa.errors import Damaged
from sa.heap.tree import MAX_NODES, Node, Opening, Scalar
from sa.hotspot.vm import HotSpot
from sa.oops.fields import JavaField
from sa.oops.klass import ArrayKlass, InstanceKlass, Klass
from sa.oops.objects import JavaObject, read_value
from sa.patterns import source_type

_BOX_NAMES = ("Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double")
_BOXES = {f"java/lang/{name}": letter for name, letter in zip(_BOX_NAMES, "ZBCSIJFD", strict=True)}


class JavaValues:
    """`limit` is how many elements of an array are read; None for all."""

    def __init__(self, vm: HotSpot, limit: int | None) -> None:
        self._vm = vm
        self._limit = MAX_NODES if limit is None else limit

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
        """Strings, boxes and classes stay closed, unless `opens_all`: their value says enough."""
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
        return Opening(
            node, partial(self._members, held) if node.value is None or opens_all else None
        )

    def _members(self, held: JavaObject) -> Iterator[Opening]:
        for name, slot, signature in slots_of(held, self._limit):
            yield self.at(name, slot, signature)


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
    """As in source code, such as `java.lang.String[]`."""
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
