"""Opening a Java object, a class's statics or a struct of the VM, to a chosen depth."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from sa.errors import Damaged, NoMatch, Unsupported, notice
from sa.gc.registry import collector_of
from sa.heap.fields import JavaValues, ViewName
from sa.heap.following import Found, Slot
from sa.heap.large_trees import open_at_one_moment
from sa.heap.naming import finder, is_address
from sa.heap.tree import Node, Opening, unfold
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject
from sa.oops.references import oop_or_handle
from sa.oops.symbol import Symbol
from sa.types.addresses import parse_address
from sa.types.browse import browse_types
from sa.types.database import CField, CType

_QUALIFIERS = re.compile(r"\b(const|volatile)\b| (?=[ *]|$)")
_REFERENCES = ("oop", "objArrayOop", "typeArrayOop", "OopHandle")


def inspect(
    vm: HotSpot, what: int | str, depth: int, limit: int | None, ctype: str | None, view: ViewName
) -> Node:
    def from_struct(start: Callable[["_Structs"], Opening]) -> Node:
        def open_tree(source: HotSpot, nothing: None, budget: int | None) -> Node:
            return unfold(start(_Structs(source, JavaValues(source, limit, view, budget))), depth)

        return open_at_one_moment(vm, lambda: None, open_tree, is_all_in_heap=False)

    name = what.strip() if isinstance(what, str) else ""
    if ctype is None and (static := vm.types.find(name)) and static.address:
        place = static.address
        return from_struct(lambda structs: structs.member(name, static, place))
    if ctype is not None and re.search(r"0x[0-9a-f]+>?(\.\w|\[.+\])", name, re.I):
        raise NoMatch(f"--type takes an address, and '{name}' is a path")
    if ctype is not None or (
        is_address(what) and parse_address(vm, what) not in collector_of(vm).reserved
    ):
        struct, address = _typed(vm, parse_address(vm, what), ctype)
        return from_struct(lambda structs: structs.at("", struct, address))

    def open_tree(source: HotSpot, found: Found, budget: int | None) -> Node:
        return unfold(_open(source, JavaValues(source, limit, view, budget), found), depth)

    return open_at_one_moment(vm, finder(vm, what), open_tree)


def _open(vm: HotSpot, java: JavaValues, found: Found) -> Opening:
    if found is None:
        return java.of_element("", None)
    if isinstance(found, Slot):
        if not (address := (opening := java.at("", *found)).node.address):
            return opening
    else:
        address = found.address
    return java.of("", JavaObject(vm, address), opens_all=True)


def _typed(vm: HotSpot, address: int, ctype: str | None) -> tuple[CType, int]:
    """The struct that is at an address, and its start."""
    if ctype is not None:
        vm.target.read(address, 1)
        return vm.types[browse_types(vm, ctype, address).types[0].name], address
    from sa.explore.places import places_of

    (place,) = places_of(vm, [address])
    if not place.ctype or place.ctype not in vm.types or place.start is None:
        remedy = "Name its C++ type with --type; `sa types` lists them."
        raise NoMatch(
            f"{address:#x} is no Java object and no struct of a known type: {place}", remedy
        )
    if place.start != address:
        notice(f"{address:#x} lies {address - place.start} bytes into the {place.description}")
    return vm.types[place.ctype], place.start


class _Structs:
    def __init__(self, vm: HotSpot, java: JavaValues) -> None:
        self._vm, self._java = vm, java

    def at(self, name: str, ctype: CType, address: int) -> Opening:
        node = Node(name, ctype.name, address)
        if ctype.name == "Symbol":
            node.value = Symbol(self._vm, address).text
        return Opening(
            node, None if name and node.value else partial(self._members, ctype, address)
        )

    def member(self, name: str, field: CField, address: int) -> Opening:
        try:
            return self._member(name, field, address)
        except Damaged as error:
            return Opening(Node(name, field.type_name, problem=error.cause))

    def _members(self, ctype: CType, address: int) -> Iterator[Opening]:
        for field in sorted(ctype.all_fields(), key=lambda each: each.offset):
            if field.address is None:
                yield self.member(field.name, field, address + field.offset)

    def _member(self, name: str, field: CField, address: int) -> Opening:
        vm, bare = self._vm, _QUALIFIERS.sub("", field.type_name).strip()
        if bare in _REFERENCES:
            held = oop_or_handle(vm, bare, vm.target.word(address))
            if held in collector_of(vm).reserved:
                return self._java.of(name, JavaObject(vm, held))
            return Opening(Node(name, bare, held))
        if bare.endswith("*") or bare == "address":
            pointer = vm.target.word(address)
            if pointer and (pointee := self._struct(bare[:-1])):
                return self.at(name, pointee, pointer)
            text = (
                vm.target.c_string(pointer)
                if pointer and bare == "char*" and "const" in field.type_name
                else None
            )
            return Opening(Node(name, bare, pointer, text))
        if embedded := self._struct(bare):
            return self.at(name, embedded, address)
        with suppress(Unsupported):
            if bare:
                value = vm.scalar(field, address)
                return Opening(Node(name, bare, None, bool(value) if bare == "bool" else value))
        return Opening(Node(name, bare or "?", address))  # the VM does not describe what is there

    def _struct(self, name: str) -> CType | None:
        ctype = self._vm.types.get(name)
        return ctype if ctype and any(ctype.all_fields()) else None
