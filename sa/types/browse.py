"""Looking through the type database."""

from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from sa.errors import NoMatch, Unsupported, salvage
from sa.patterns import nearest
from sa.schema import SHOWN, Key, finite, json_form
from sa.types.database import CField, CType
from sa.types.record import Image


@json_form(
    field=None,
    name=Key(of="field.name"),
    owner=Key(of="field.owner"),
    type=Key(of="field.type_name", via=lambda name: name or None),
    offset=SHOWN,
    address=Key(of="field.address"),
    value=Key(via=finite),
)
class Member(NamedTuple):
    """A field of a C++ type, with its value where that is known."""

    field: CField
    value: int | float | None  # of a static scalar, or of any scalar when an address was given

    @property
    def offset(self) -> int | None:
        """None for a static field."""
        return self.field.offset if self.field.address is None else None


@json_form(members="fields")
class TypeEntry(NamedTuple):
    """A C++ type as the VM describes it."""

    name: str
    size: int
    bases: list[str]  # nearest first
    members: list[Member]  # by offset, then the static ones by name


class TypeListing(NamedTuple):
    """A part of the type database."""

    types: list[TypeEntry]
    constants: dict[str, int]


def browse_types(vm: Image, name: str | None = None, at: int | None = None) -> TypeListing:
    """One type by its name, or else every type, field and constant whose name has this in it."""
    types, typed = vm.types, (name or "").strip(" \t\r\n'\"`")
    typed = typed.removeprefix("class ").removeprefix("struct ")
    if at is not None:  # then a star comes from a pointer type, and is no wildcard
        typed = typed.rstrip("* ")
    if "*" not in typed and (ctype := types.get(typed)):
        fields = [it for it in ctype.all_fields() if it.address is None or it.owner == ctype.name]
        constants = {k: v for k, v in types.constants.items() if k.startswith(f"{ctype.name}::")}
        return TypeListing([_entry(vm, ctype, fields, at)], dict(sorted(constants.items())))
    pattern = "*" + typed.lower().replace("[", "[[]") + "*"
    entries = []
    for ctype in sorted(types, key=lambda each: each.name):
        fields = [it for it in ctype.fields.values() if _has(pattern, f"{it.owner}::{it.name}")]
        if fields or _has(pattern, ctype.name):
            entries.append(_entry(vm, ctype, fields, None))
    constants = {key: value for key, value in types.constants.items() if _has(pattern, key)}
    if at is not None or not (entries or constants):
        known = [each.name for each in types] + ([] if at else list(types.constants))
        near = ", ".join(nearest(typed, known))
        what = "type" if at else "type, field or constant"
        raise NoMatch(f"no {what} is named '{typed}'", f"Nearest: {near}" if near else "")
    return TypeListing(entries, dict(sorted(constants.items())))


def _has(pattern: str, name: str) -> bool:
    return fnmatchcase(name.lower(), pattern)


def _entry(vm: Image, ctype: CType, fields: list[CField], at: int | None) -> TypeEntry:
    fields.sort(key=lambda field: (field.address is not None, field.offset, field.name))
    members = [Member(field, _value(vm, field, at)) for field in fields]
    return TypeEntry(ctype.name, ctype.size, [each.name for each in ctype.lineage()][1:], members)


def _value(vm: Image, field: CField, at: int | None) -> int | float | None:
    address = field.address or (None if at is None else at + field.offset)
    if address is not None:
        with suppress(Unsupported), salvage(f"the value of {field.owner}::{field.name}"):
            return vm.scalar(field, address)
    return None
