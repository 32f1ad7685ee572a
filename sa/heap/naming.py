"""From what a user types to a Java object: an address, a class, or a path from a static field."""

import re
from collections.abc import Callable
from typing import NamedTuple

from sa.classfile.listing import find_classes
from sa.errors import NoMatch, notice
from sa.heap.fields import slots_of, type_name
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ArrayKlass, Klass
from sa.oops.loaders import all_classes
from sa.oops.objects import JavaObject, read_value
from sa.oops.references import object_model
from sa.patterns import class_matcher, nearest
from sa.types.addresses import parse_address

_ADDRESS = re.compile(r"(?<![\w/+$])0x[0-9a-f]|^\W*(?=[a-f]*\d)[0-9a-f]+\W*$|::_", re.I)
_LAST_STEP = re.compile(r"(?:(?:\.|#|::)([\w$]+)|(\[\d{1,10}\]))$")
_MAX_STEPS = 64
_MAX_LISTED = 8


class Slot(NamedTuple):
    """A field or an element."""

    address: int
    signature: str


def is_address(typed: int | str) -> bool:
    return isinstance(typed, int) or bool(_ADDRESS.search(typed))


def _at_address(vm: HotSpot, address: int, found: JavaObject | None) -> JavaObject:
    if found is None:
        remedy = "A collection may have moved it since; a path like Class.field stays good."
        raise NoMatch(
            f"there is no Java object at {address:#x}", remedy if vm.target.is_live else ""
        )
    if offset := (address - found.address) & 0xFFFFFFFFFF:  # without ZGC's colour
        notice(f"{address:#x} lies {offset} bytes into the object at {found.address:#x}")
    return JavaObject(vm, object_model(vm).resolve(found.address))


def classes_named(vm: HotSpot, typed: str) -> list[Klass]:
    """Array classes too, as `[B` or `byte[]`. A full name does not also match as a simple one."""
    name = typed.strip()
    if name.startswith("[") or name.endswith("[]"):
        element, brackets = re.split(r"(?=\[)", name, maxsplit=1)
        matches = class_matcher(element or "*")
        found: list[Klass] = [
            klass
            for klass in all_classes(vm)
            if isinstance(klass, ArrayKlass)
            for base, bracket, rest in [type_name(klass).partition("[")]
            if klass.name == name.replace("/", ".")
            or (bracket + rest == brackets and matches(base))
        ]
        if not found:
            raise NoMatch(f"no loaded class matches '{name}'", "`sa histo` lists those in use.")
        return found
    found = [each.klass for each in find_classes(vm, name)]
    return [klass for klass in found if klass.name == name] or found


def finder(vm: HotSpot, typed: int | str) -> Callable[[], JavaObject | Slot]:
    """For an address, `Class` or `Class.field[3]`. Call what it gives inside a pause."""
    if isinstance(typed, int) or is_address(typed):
        address = parse_address(vm, typed)
        from sa.heap import search  # it loads numpy

        return lambda: _at_address(vm, address, search.object_holding(vm, address))
    name, steps, failure = typed.strip(" \t\r\n'\"`;"), list[str](), None
    while len(steps) <= _MAX_STEPS:
        try:
            klass = _only(classes_named(vm, name), name)
        except _Ambiguous:
            raise
        except NoMatch as error:
            failure = failure or error
            if not (last := _LAST_STEP.search(name)):
                break
            name, steps = name[: last.start()], [last[1] or last[2], *steps]
        else:
            return lambda: _follow(Klass(vm, klass.address), steps)
    raise failure or NoMatch(f"'{typed}' names nothing")


def object_finder(vm: HotSpot, typed: int | str) -> Callable[[], int]:
    """Like `finder`, where only an object will do."""
    find = finder(vm, typed)
    return lambda: _as_object(vm, find(), str(typed)).address


def _as_object(vm: HotSpot, found: JavaObject | Slot, typed: str) -> JavaObject:
    value = found if isinstance(found, JavaObject) else read_value(vm, *found)
    if not isinstance(value, JavaObject):
        raise NoMatch(f"{typed.strip()} is {'null' if value is None else value}, and no object")
    return value


class _Ambiguous(NoMatch):
    pass


def _only(classes: list[Klass], typed: str) -> Klass:
    if len(classes) > 1:
        listed = ", ".join(
            f"{each.name} ({each.mirror_address:#x})" for each in classes[:_MAX_LISTED]
        )
        raise _Ambiguous(
            f"{len(classes)} classes match '{typed}'", f"Give a full name or an address: {listed}"
        )
    return classes[0]


def _follow(klass: Klass, steps: list[str]) -> JavaObject | Slot:
    found: JavaObject | Slot = JavaObject(klass.vm, klass.mirror_address)
    so_far = klass.name
    for step in steps:
        found = _member(_as_object(klass.vm, found, so_far), step, so_far)
        so_far += step if step.startswith("[") else f".{step}"
    return found


def _member(held: JavaObject, step: str, so_far: str) -> Slot:
    if isinstance(klass := held.klass, ArrayKlass):
        if not (step.startswith("[") and (index := int(step[1:-1])) < held.length):
            raise NoMatch(f"{so_far} is an array of {held.length} elements, without a {step}")
        first = held.address + klass.header_size
        return Slot(first + index * klass.element_size, klass.element_signature)
    slots = {name: Slot(address, signature) for name, address, signature in slots_of(held, 0)}
    if step not in slots:
        near = ", ".join(nearest(step, slots) or list(slots)[:_MAX_LISTED])
        raise NoMatch(f"{so_far} has no field {step}", f"Nearest: {near}" if near else "")
    return slots[step]
