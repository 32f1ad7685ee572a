"""Following a path of fields, indexes and keys from a Java object."""

import json
import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from sa.errors import NoMatch
from sa.heap.collections import Contents, contents_of
from sa.heap.fields import JavaValues, key_text, slots_of
from sa.heap.map_keys import MapKey, key_of
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ArrayKlass
from sa.oops.objects import JavaObject, read_value
from sa.patterns import nearest

_MAX_LISTED = 8
_MAX_SEARCHED = 20_000  # entries, which are read in a pause
_MAX_COMPARED = 200  # keys, for a hint


class Slot(NamedTuple):
    """A field, or an element of an array."""

    address: int
    signature: str


Found = JavaObject | Slot | None  # None for a null in a collection


def follow(vm: HotSpot, found: Found, so_far: str, steps: list[str]) -> Found:
    """What lies at the end of a path.

    A step is the name of a field, or an index or a key in brackets.
    """
    for step in steps:
        found = _member(as_object(vm, found, so_far), step, so_far)
        so_far += step if step.startswith("[") else f".{step}"
    return found


def as_object(vm: HotSpot, found: Found, typed: str) -> JavaObject:
    value = read_value(vm, *found) if isinstance(found, Slot) else found
    if not isinstance(value, JavaObject):
        raise NoMatch(f"{typed.strip()} is {'null' if value is None else value}, and no object")
    return value


def _member(held: JavaObject, step: str, so_far: str) -> Found:
    index = int(step[1:-1]) if re.fullmatch(r"\[\s*[0-9]{1,10}\s*\]", step) else None
    if isinstance(klass := held.klass, ArrayKlass):
        if index is None or index >= held.length:
            raise NoMatch(f"{so_far} is an array of {held.length} elements, without a {step}")
        first = held.address + klass.header_size
        return Slot(first + index * klass.element_size, klass.element_signature)
    if step.startswith("["):
        if not (contents := contents_of(held)):
            raise NoMatch(f"{so_far} is a {klass.name}, and no array or collection of the JDK")
        if contents.kind == "map":
            return _value(held.vm, contents, step[1:-1].strip(), so_far)
        return _element(contents, index, step, so_far)
    slots = {name: Slot(address, signature) for name, address, signature in slots_of(held, 0)}
    if step not in slots:
        near = ", ".join(nearest(step, slots) or list(slots)[:_MAX_LISTED])
        raise NoMatch(f"{so_far} has no field {step}", f"Nearest: {near}" if near else "")
    return slots[step]


def _element(contents: Contents, index: int | None, step: str, so_far: str) -> Found:
    if index is not None and (contents.size is None or index < contents.size):
        if contents.at:
            return contents.at(index)
        if index >= _MAX_SEARCHED:
            raise NoMatch(f"{so_far} must be walked, and the limit is {_MAX_SEARCHED:,} elements")
        for _, element in islice(contents.entries(), index, index + 1):
            return element
    size = "" if contents.size is None else f" of {contents.size} elements"
    raise NoMatch(f"{so_far} is a {contents.kind}{size}, without a {step}")


def _value(vm: HotSpot, contents: Contents, typed: str, so_far: str) -> Found:
    """A map's value for a key as it was typed.

    A string may have lost its quotes to the shell, so a bare word is tried as one too.
    """
    keys, values = _readings(typed), JavaValues(vm, 0)
    places = [contents.near(key) for key in keys]
    for key, entries in zip(keys, places, strict=True):
        for own, value in islice(entries or (), _MAX_SEARCHED):
            if key_of(own) == key:
                return value
    is_settled = typed.startswith('"') and places[0] is not None
    spellings, texts = {typed, *(json.dumps(key, ensure_ascii=False) for key in keys)}, []
    for own, value in islice(contents.entries(), _MAX_COMPARED if is_settled else _MAX_SEARCHED):
        texts.append(key_text(values.of_element("", own).node))
        if texts[-1] in spellings or (own and typed.lower() == hex(own.address)):
            return value
    if len(texts) == _MAX_SEARCHED:
        raise NoMatch(
            f"{so_far} has no key {typed} among its first {_MAX_SEARCHED:,}, which is the limit",
            "Only strings and whole numbers are found in a hash map or a TreeMap of any size.",
        )
    near = ", ".join(nearest(typed, texts[:_MAX_COMPARED]) or texts[:_MAX_LISTED])
    raise NoMatch(f"{so_far} has no key {typed}", f"It has: {near}" if near else "It is empty.")


def _readings(typed: str) -> list[MapKey]:
    if typed.startswith('"'):
        with suppress(ValueError):
            return [json.loads(typed, strict=False)]
    if typed.startswith(('"', "'")):
        return [typed[1:-1]]
    number = re.fullmatch(r"(-?[0-9]{1,19})[lL]?", typed)
    return [int(number[1]), typed] if number else [] if typed == "null" else [typed]
