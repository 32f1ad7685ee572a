"""Naming the member of an object through which it refers to another, in a captured heap."""

from typing import NamedTuple

import numpy as np

from sa.errors import salvage
from sa.heap.capture import CapturedHeap
from sa.heap.fields import named_fields, type_name
from sa.oops.klass import ArrayKlass, InstanceKlass, instance_klass_at, klass_at

_PIECE = 1 << 18  # elements of an array that are searched at once


class Step(NamedTuple):
    """An object, and the member of it that leads on."""

    address: int
    type: str  # "class NAME" for a java.lang.Class
    member: str | None  # a field, "[index]", or a tie that the VM keeps, such as "<class>"


def step_from(heap: CapturedHeap, address: int, target: int) -> Step:
    """The step from the object at one address to that at another, or to none if `target` is 0."""
    vm, shapes, words = heap.vm, heap.shapes, heap.image.words
    place = heap.image.place(address)
    kind = shapes.kind(int(words[place + shapes.header_word]))
    heap.image.trim()
    if not kind:
        return Step(address, "?", None)
    klass = shapes.classes[kind]
    if isinstance(klass, ArrayKlass):
        member = _index_of(heap, klass, place, target) if target else None
        return Step(address, type_name(klass), member)
    name, fields = klass.name, list(named_fields(instance_klass_at(vm, klass.address)))
    if kind == shapes.mirror and (own := int(words[place + shapes.mirrored_class_word])):
        with salvage(f"the name of the class at {address:#x}"):
            mirrored = klass_at(vm, own)
            name = f"class {type_name(mirrored)}"
            if isinstance(mirrored, InstanceKlass):
                fields += [(field.name, field) for field in mirrored.fields if field.is_static]
    if not target:
        return Step(address, name, None)
    unit, pointers = shapes.model.reference_size, heap.pointers
    for label, field in fields:
        slot = (8 * place + field.offset) // unit
        if field.is_reference and pointers.address(int(pointers.slots[slot])) == target:
            return Step(address, name, label)
    if target == heap.classes.mirrors[kind]:
        return Step(address, name, "<class>")
    return Step(address, name, "<frame>" if kind == shapes.stack_chunk else "<class loader data>")


def _index_of(heap: CapturedHeap, klass: ArrayKlass, place: int, target: int) -> str:
    first = (8 * place + klass.header_size) // klass.element_size
    length = int(heap.shapes.lengths(heap.image.words, np.array([place]))[0])
    for at in range(0, length if klass.holds_references else 0, _PIECE):
        stored = heap.pointers.slots[first + at : first + min(at + _PIECE, length)]
        if (matches := heap.pointers.addresses(stored) == target).any():
            return f"[{at + matches.argmax()}]"
    return "<class>"
