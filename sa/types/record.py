"""Typed views of the target's structs.

    class Method(Record, ctype="Method"):
        const = pointer(ConstMethod, "_constMethod")
        counters = nullable(MethodCounters, "_method_counters")

A field may list several names, for VMs that renamed or moved it. A record reads all its scalars
with one unpack when the first is needed, and keeps them: make a new record to see new values.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import wraps
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, SupportsIndex, TypeVar, overload

from sa.errors import Damaged, Unsupported
from sa.target.base import Target
from sa.target.memory import Row
from sa.types.database import CField, TypeDatabase

if TYPE_CHECKING:
    from sa.types.struct_view import StructView

T = TypeVar("T")
R = TypeVar("R", bound="Record")
V = TypeVar("V", bound="Image")


class Image:
    """A target together with its types: all that a record needs to know about a VM."""

    def __init__(self, target: Target, types: TypeDatabase) -> None:
        self.target = target
        self.types = types
        self.memo: dict[object, Any] = {}
        self.is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.is_closed = True
        self.target.close()

    def struct(self, type_name: str, address: SupportsIndex) -> "StructView":
        """Any struct of the VM, whose members are attributes. `dir()` lists them.

        vm.struct("Method", vm.methods("String.hashCode")[0].address)._constMethod._code_size
        """
        from sa.types.struct_view import struct_view

        return struct_view(self.target, self.types, type_name, int(address))

    def static_address(self, *names: str) -> int:
        field = self.types.field(*names)
        if field.address is None:
            raise Unsupported(f"{names[0]} is not a static field in this VM")
        return field.address

    def static(self, *names: str) -> int:
        """The present value of a static integer or pointer, such as "CodeCache::_heaps"."""
        return int(self.scalar(self.types.field(*names), self.static_address(*names)))

    def scalar(self, field: CField, address: int) -> int | float:
        """What is at an address, read with the width and sign of this field."""
        value: int | float = self.target.array(address, self.types.format_of(field), 1)[0]
        return value


def per_vm(compute: Callable[[V], T]) -> Callable[[V], T]:
    """Work something out once for each VM: a probe's verdict, a decoder or a cache."""

    @wraps(compute)
    def once(vm: V) -> T:
        try:
            return vm.memo[compute]  # type: ignore[no-any-return]
        except KeyError:
            value = vm.memo[compute] = compute(vm)
            return value

    return once


class Field(Generic[T]):
    """A member of a record. Declare one with the functions at the end of this module."""

    def __init__(
        self,
        names: tuple[str, ...],
        convert: "Callable[[Record, int], T] | None" = None,
        *,
        code: str | None = None,
        in_place: bool = False,
    ) -> None:
        self.names = names
        self.code = code
        self.in_place = in_place  # the value is the member's address, so nothing is read
        self._convert = convert

    def __set_name__(self, owner: type, name: str) -> None:
        self._attribute = name

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...
    @overload
    def __get__(self, record: "Record", owner: type) -> T: ...
    def __get__(self, record: "Record | None", owner: type) -> "Self | T":
        if record is None:
            return self
        index = record._index.get(self)
        value: Any = record.raw(self) if index is None else record._values[index]
        if self._convert:
            value = self._convert(record, value)
        setattr(record, self._attribute, value)
        return value  # type: ignore[no-any-return]


class _Binding:
    """Where some fields of one record class lie in one VM."""

    def __init__(self, cls: "type[Record]", vm: Image, fields: Iterable[Field[Any]]) -> None:
        self.offsets: dict[Field[Any], int] = {}
        self.lost: set[Field[Any]] = set()  # expected, and not there
        places: dict[Field[Any], tuple[int, str]] = {}
        for field in fields:
            if found := cls.find(vm, field):
                self.offsets[field] = found.offset
                if not field.in_place:
                    places[field] = (found.offset, field.code or vm.types.integer_format(found))
            elif not vm.types.expected.isdisjoint(cls._full_names(field)):
                self.lost.add(field)
        order = sorted(set(places.values()))
        self.start = end = order[0][0] if order else 0
        layout = "<"
        for offset, code in order:
            if not end <= offset < 1 << 20:
                raise Damaged(f"the VM's table puts a field of {cls.ctypes[0]} at offset {offset}")
            layout += f"{offset - end}x{code}"
            end = offset + struct.calcsize(code)
        self.end, self.layout = end, struct.Struct(layout)
        self.size = next((each.size for each in map(vm.types.get, cls.ctypes) if each), None)
        self.index = {field: order.index(place) for field, place in places.items()}


class Record:
    """A struct at an address. Two records are equal if they are the same struct in the same VM."""

    ctypes: ClassVar[tuple[str, ...]] = ()
    usual_size: ClassVar[int] = 0  # with what follows the struct, if that is mostly wanted too
    _values: Row = ()
    _index: Mapping[Field[Any], int] = {}  # of each scalar in the values, once they are read
    _peeked = b""

    def __init_subclass__(cls, ctype: str | tuple[str, ...] = ()) -> None:
        if ctype:
            cls.ctypes = (ctype,) if isinstance(ctype, str) else ctype

    def __init__(self, vm: Image, address: int) -> None:
        self.vm = vm
        self.address = address

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self.address == other.address and self.vm is other.vm

    def __hash__(self) -> int:
        return hash(self.address)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {self.address:#x}>"

    def raw(self, field: Field[Any]) -> int:
        """A field as a plain number: for a pointer, the address that it holds."""
        if (index := self._index.get(field)) is not None:
            return self._values[index]  # type: ignore[no-any-return]
        binding = self.vm.memo.get(type(self)) or self._binding(self.vm)
        if (index := binding.index.get(field)) is None:
            return self.address + self.offset_of(self.vm, field)
        if not self._values:
            if self.usual_size:
                self._peeked = self.vm.target.peek(self.address, self.usual_size)
            if binding.end <= len(self._peeked):
                self._values = binding.layout.unpack_from(self._peeked, binding.start)
            else:
                data = self.vm.target.read(self.address + binding.start, binding.layout.size)
                self._values = binding.layout.unpack(data)
            self._index = binding.index
        return self._values[index]  # type: ignore[no-any-return]

    def bytes_at(self, address: int, size: int) -> bytes:
        """In or after the struct. What `usual_size` covers is as old as the scalars."""
        start = address - self.address
        if 0 <= start <= start + size <= len(self._peeked):
            return self._peeked[start : start + size]
        return self.vm.target.read(address, size) if size else b""

    @classmethod
    def find(cls, vm: Image, field: Field[Any]) -> CField | None:
        """The VM's description of a field. A name with "::" brings its own type."""
        return vm.types.lookup(*cls._full_names(field))

    @classmethod
    def _full_names(cls, field: Field[Any]) -> list[str]:
        return [
            name if "::" in name else f"{ctype}::{name}"
            for name in field.names
            for ctype in cls.ctypes or ("",)
        ]

    @classmethod
    def has(cls, vm: Image, field: Field[Any]) -> bool:
        """Whether the VM has this field. If it should and does not, that is `Unsupported`."""
        binding = vm.memo.get(cls) or cls._binding(vm)
        if field in binding.lost:
            raise cls._lacks(field)
        return field in binding.offsets

    @classmethod
    def offset_of(cls, vm: Image, field: Field[Any]) -> int:
        offset: int | None = (vm.memo.get(cls) or cls._binding(vm)).offsets.get(field)
        if offset is None:
            raise cls._lacks(field)
        return offset

    @classmethod
    def sizeof(cls, vm: Image) -> int:
        size = (vm.memo.get(cls) or cls._binding(vm)).size
        return vm.types[cls.ctypes[0]].size if size is None else size

    @classmethod
    def read_together(cls, vm: Image, addresses: Iterable[int]) -> list[Self]:
        """Records whose scalars are read now, in one go. One that cannot be fails when used."""
        binding = vm.memo.get(cls) or cls._binding(vm)
        records = [cls(vm, address) for address in addresses]
        starts = [record.address + binding.start for record in records]
        for record, row in zip(records, vm.target.unpack_each(binding.layout, starts), strict=True):
            if row:
                record._values, record._index = row, binding.index
        return records

    @classmethod
    def rows(cls, vm: Image, addresses: Iterable[int], *fields: Field[Any]) -> list[Row | None]:
        """The raw values of some scalar fields for many records at once, without making records.

        A row is None where the address is null or unreadable.
        """
        if not (binding := vm.memo.get((cls, fields))):
            binding = vm.memo[cls, fields] = _Binding(cls, vm, fields)
        for field in fields:
            if field not in binding.index:
                raise cls._lacks(field)
        start = binding.start
        starts = [address and address + start for address in addresses]
        rows = vm.target.unpack_each(binding.layout, starts)
        order = [binding.index[field] for field in fields]
        if order == list(range(len(order))):
            return rows
        pick = itemgetter(*order)
        return [row and pick(row) for row in rows]

    @classmethod
    def chain(cls, vm: Image, first: int, link: Field[Any], limit: int) -> Iterator[Self]:
        """The records of a linked list. A cycle, or more than `limit` of them, is damage."""
        seen: set[int] = set()
        while first:
            if first in seen or len(seen) == limit:
                raise Damaged(f"a list of {cls.ctypes[0]} loops, or is longer than {limit}")
            seen.add(first)
            record = cls(vm, first)
            first = record.raw(link)
            yield record

    @classmethod
    def _binding(cls, vm: Image) -> _Binding:
        if cls not in vm.memo:
            members = (member for base in cls.__mro__ for member in vars(base).values())
            vm.memo[cls] = _Binding(cls, vm, [m for m in members if isinstance(m, Field)])
        return vm.memo[cls]  # type: ignore[no-any-return]

    @classmethod
    def _lacks(cls, field: Field[Any]) -> Unsupported:
        return Unsupported(f"this VM does not describe {field.names[0]} of {cls.ctypes[0]}")


# A record class, or a function that gives one where two classes refer to each other.
RecordClass = type[R] | Callable[[], type[R]]


def _make(kind: RecordClass[R], owner: Record, address: int) -> R:
    cls: type[R] = kind if isinstance(kind, type) else kind()
    return cls(owner.vm, address)


def integer(*names: str, code: str | None = None) -> Field[int]:
    """An integer, flag or raw address. `code` overrides the width and sign in the VM's table."""
    return Field(names, code=code)


def pointer(kind: RecordClass[R], *names: str) -> Field[R]:
    """A pointer that is never null in a sound VM."""

    def follow(owner: Record, address: int) -> R:
        if not address:
            raise Damaged(f"{names[0]} of the {owner.ctypes[0]} at {owner.address:#x} is null")
        return _make(kind, owner, address)

    return Field(names, follow, code="Q")


def nullable(kind: RecordClass[R], *names: str) -> Field[R | None]:
    return Field(names, lambda owner, at: _make(kind, owner, at) if at else None, code="Q")


def embedded(kind: RecordClass[R], *names: str) -> Field[R]:
    """A struct that lies inside this one."""
    return Field(names, lambda owner, at: _make(kind, owner, at), in_place=True)


def address_of(*names: str) -> Field[int]:
    """Where a member lies, such as an array at the end of the struct."""
    return Field(names, in_place=True)


def c_string(*names: str) -> Field[str | None]:
    return Field(names, lambda owner, at: owner.vm.target.c_string(at) if at else None, code="Q")
