"""The VM's -XX flags."""

import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sa.errors import Unsupported, bounded, salvage
from sa.hotspot.layouts.expected import expected_flags
from sa.hotspot.names import names_holding
from sa.schema import Key, finite, json_form
from sa.types import Image, Record, integer

FlagValue = bool | int | float | str | None

_TYPES = ("bool", "int", "uint", "intx", "uintx", "uint64_t", "size_t", "double", "ccstr")
_FORMATS = dict(zip(_TYPES, "?iIqQQQdQ", strict=True))
_ORIGINS = (
    "default",
    "command line",
    "environment",
    "config file",
    "management",
    "ergonomic",
    "attach",
    "internal",
    "jimage",
)
_ORIGIN_MASK = 0xF
_DEBUG_BUILD_ONLY = 1 << 8 | 1 << 9


@json_form(value=Key(via=finite))
class Flag(NamedTuple):
    """One -XX flag."""

    name: str
    value: FlagValue
    type: str
    origin: str  # who set it: "default", "command line", "ergonomic" and so on

    @property
    def option(self) -> str:
        """The flag as an option for `java`."""
        if self.type == "bool":
            return f"-XX:{'+' if self.value else '-'}{self.name}"
        return f"-XX:{self.name}={self.value}"


class _Entry(Record, ctype=("JVMFlag", "Flag")):
    name = integer("_name")
    type = integer("_type")
    value_address = integer("_addr")
    bits = integer("_flags")


class Flags(Mapping[str, FlagValue]):
    """Flag values by name, read when they are asked for."""

    def __init__(self, vm: Image) -> None:
        self._vm = vm
        first = vm.static("JVMFlag::flags", "Flag::flags")
        count = bounded(vm.static("JVMFlag::numFlags", "Flag::numFlags"), 10_000, "the flag count")
        size = _Entry.sizeof(vm)
        addresses = [first + size * index for index in range(count - 1)]  # the last is empty
        rows = _Entry.rows(vm, addresses, _Entry.name)
        pointers = [
            row[0] if row else _Entry(vm, address).name
            for row, address in zip(rows, addresses, strict=True)
        ]
        names = vm.target.c_strings(pointers)
        self._by_name = {names[p]: at for p, at in zip(pointers, addresses, strict=True)}

    def __getitem__(self, name: str) -> FlagValue:
        if name not in self._by_name and name in expected_flags(self._vm):
            raise Unsupported(f"this VM has no flag {name}")
        return self.describe(name).value

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def number(self, name: str) -> int:
        """An integer flag that the caller cannot do without."""
        if not isinstance(value := self.get(name), int):
            raise Unsupported(f"this VM has no flag {name}")
        return value

    def address_of(self, name: str) -> int:
        """Where the VM keeps a flag's value."""
        return _Entry(self._vm, self._by_name[name]).value_address

    def describe(self, name: str) -> Flag:
        entry = _Entry(self._vm, self._by_name[name])
        origin = _ORIGINS[bounded(entry.bits & _ORIGIN_MASK, len(_ORIGINS) - 1, "a flag's origin")]
        kind = self._type_name(entry.type)
        if kind not in _FORMATS:
            raise Unsupported(f"the flag {name} has the unknown type {kind}")
        code = _FORMATS[kind]
        target = self._vm.target
        (value,) = struct.unpack(code, target.read(entry.value_address, struct.calcsize(code)))
        if kind == "ccstr":
            value = target.c_string(value) if value else ""
        return Flag(name, value, kind, origin)

    def search(self, pattern: str | None = None) -> list[Flag]:
        """The flags whose name holds `pattern`, typed in any case, with or without "-XX:+"."""
        typed = pattern and pattern.strip().removeprefix("-XX:").lstrip("+-")
        flags = []
        for name in names_holding(typed, self._settable(), "flag"):
            with salvage(f"the flag {name}"):
                flags.append(self.describe(name))
        return flags

    def _settable(self) -> list[str]:
        """The names without the constants that older product builds keep in the same table."""
        build = self._vm.static("Abstract_VM_Version::_s_internal_vm_info_string")
        is_debug_build = "debug" in self._vm.target.c_string(build).partition(", built")[0]
        entries = {name: _Entry(self._vm, address) for name, address in self._by_name.items()}
        return [
            name
            for name, entry in entries.items()
            if is_debug_build or entry.type <= len(_TYPES) or not entry.bits & _DEBUG_BUILD_ONLY
        ]

    def _type_name(self, raw: int) -> str:
        if raw <= len(_TYPES):  # an enum, where older VMs point to the name
            return _TYPES[min(bounded(raw, len(_TYPES), "a flag's type"), len(_TYPES) - 1)]
        return self._vm.target.c_string(raw).removesuffix("list")
