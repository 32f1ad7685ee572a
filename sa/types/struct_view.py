"""Any struct that the VM describes, followed by its members without declaring a record."""

from typing import Any

from sa.errors import NoMatch, Unsupported
from sa.patterns import nearest
from sa.target.memory import Memory
from sa.types.database import CField, CType, TypeDatabase

_QUALIFIERS = ("const", "volatile", "struct", "class")


class StructView:
    """A struct at an address, whose attributes are its members. Each use reads the VM again.

    A pointer to a known type, and a struct inside this one, are views in turn; a null is None and
    a `char*` is its text. All else is a number. `int(view)` is the address, and `view["_a._b"]`
    reaches a member whose name is no identifier.
    """

    __slots__ = ("__address", "__ctype", "__memory")

    def __init__(self, memory: Memory, ctype: CType, address: int) -> None:
        self.__memory, self.__ctype, self.__address = memory, ctype, address

    def __index__(self) -> int:
        return self.__address

    def __repr__(self) -> str:
        return f"<{self.__ctype.name} at {self.__address:#x}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StructView) and int(self) == int(other)

    def __hash__(self) -> int:
        return self.__address

    def __dir__(self) -> list[str]:
        return [*{field.name for field in self.__ctype.all_fields() if field.address is None}]

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_StructView")):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> Any:
        if field := self.__ctype.get(name):
            return _member(
                self.__memory,
                self.__ctype.types,
                field,
                field.address or self.__address + field.offset,
            )
        near = ", ".join(nearest(name, dir(self)))
        remedy = f"Nearest: {near}" if near else "`dir()` lists its members."
        raise NoMember(f"this VM describes no member '{name}' of {self.__ctype.name}", remedy)


class NoMember(NoMatch, AttributeError):
    """A struct has no such member, as far as the VM tells."""


def struct_view(memory: Memory, types: TypeDatabase, type_name: str, address: int) -> StructView:
    if ctype := types.get(_bare(type_name).rstrip("* ")):
        return StructView(memory, ctype, address)
    near = ", ".join(nearest(type_name, [each.name for each in types]))
    raise NoMatch(f"no type is named '{type_name}'", f"Nearest: {near}" if near else "")


def _bare(type_name: str) -> str:
    return " ".join(word for word in type_name.split() if word not in _QUALIFIERS)


def _is_struct(ctype: CType | None) -> bool:
    return bool(ctype and not ctype.is_integer and any(ctype.all_fields()))


def _member(
    memory: Memory, types: TypeDatabase, field: CField, address: int
) -> StructView | int | float | str | None:
    name = _bare(field.type_name)
    if _is_struct(types.get(name)):
        return StructView(memory, types[name], address)
    try:
        value: int | float = memory.array(address, types.format_of(field), 1)[0]
    except Unsupported:  # a struct of which the VM tells nothing but its size
        return StructView(memory, types[name], address)
    if not name.endswith("*"):
        return value
    if not value:
        return None
    if (pointee := name[:-1].strip()) == "char":
        return memory.c_string(int(value))
    ctype = types.get(pointee)
    is_known = ctype and not ctype.is_integer and not pointee.endswith("*") and pointee != "void"
    return StructView(memory, ctype, int(value)) if ctype and is_known else value
