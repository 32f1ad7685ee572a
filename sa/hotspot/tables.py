"""Loading the type database from the tables that libjvm exports (vmStructs.cpp)."""

import mmap
import struct
from collections.abc import Iterable, Iterator
from functools import partial

from sa.errors import BadTarget, Damaged, bounded
from sa.target.base import Target
from sa.target.core import WHY_TRUNCATED
from sa.target.memory import Mapping, Row
from sa.target.module import Module
from sa.types import CField, Image, TypeDatabase

_MAX_ENTRIES = 20_000
# For each kind of entry, its columns and their formats; "s" is a pointer to a string.
_COLUMNS = {
    "Type": {
        "TypeName": "s",
        "SuperclassName": "s",
        "IsIntegerType": "i",
        "IsUnsigned": "i",
        "Size": "Q",
    },
    "Struct": {
        "TypeName": "s",
        "FieldName": "s",
        "TypeString": "s",
        "IsStatic": "i",
        "Offset": "Q",
        "Address": "Q",
    },
    "IntConstant": {"Name": "s", "Value": "i"},
    "LongConstant": {"Name": "s", "Value": "Q"},
}


def find_libjvm(target: Target) -> Module | None:
    if any(module.name.startswith("libj9vm") for module in target.modules):
        raise BadTarget(
            f"{target.name} is an OpenJ9 VM, and sa reads only HotSpot",
            "Use OpenJ9's jdmpview or jcmd.",
        )
    libjvm = target.module("libjvm.so")
    if libjvm is None and target.truncation:
        raise BadTarget(f"{target.truncation}, and with them the VM's own data", WHY_TRUNCATED)
    return libjvm


def still_starting(target: Target) -> BadTarget:
    if target.is_live:
        return BadTarget(f"the JVM in {target.name} is still starting", "Try again in a moment.")
    return BadTarget(f"the JVM in {target.name} was still starting", "Read its hs_err file.")


def not_created(target: Target) -> BadTarget:
    has = "has" if target.is_live else "had"
    return BadTarget(
        f"{target.name} {has} loaded libjvm.so, but {has} not created a JVM",
        "There is nothing to read until the program calls JNI_CreateJavaVM.",
    )


def load_types(target: Target, libjvm: Module) -> TypeDatabase:
    if "gHotSpotVMStructs" not in libjvm.exports:
        raise BadTarget(
            f"{libjvm.path} does not export HotSpot's type tables",
            "sa reads the server and client VMs of HotSpot, not the minimal VM or other JVMs.",
        )
    tables = {kind: target.word(_export(libjvm, f"gHotSpotVM{kind}s")) for kind in _COLUMNS}
    types = TypeDatabase()
    read_tables(target, libjvm, tables, types)
    target.data_file_proof = partial(_is_cds_archive, Image(target, types), libjvm)
    return types


def _is_cds_archive(vm: Image, libjvm: Module, mapping: Mapping, content: mmap.mmap) -> bool:
    from sa.hotspot.layouts.cds import is_mapped_archive

    return is_mapped_archive(vm, libjvm, mapping, content)


def read_tables(
    target: Target, libjvm: Module, tables: dict[str, int], types: TypeDatabase
) -> None:
    """Add the tables at these addresses (by kind of entry) to `types`."""
    for kind, address in tables.items():
        rows = _rows(target, libjvm, kind, address)
        if kind == "Type":
            for name, base, is_integer, is_unsigned, size in rows:
                ctype = types.declare(name)
                ctype.base_name, ctype.size = base or None, size
                ctype.is_integer, ctype.is_unsigned = bool(is_integer), bool(is_unsigned)
        elif kind == "Struct":
            for owner, name, type_name, is_static, offset, place in rows:
                types.add_field(
                    CField(owner, name, type_name, offset, place if is_static else None)
                )
        else:
            types.constants.update(rows)


def _export(libjvm: Module, name: str) -> int:
    if name not in libjvm.exports:
        raise Damaged(f"{libjvm.name} does not export {name}")
    return libjvm.exports[name]


def _rows(target: Target, libjvm: Module, kind: str, address: int) -> list[Row]:
    def shape(name: str) -> int:
        value = target.word(_export(libjvm, f"gHotSpotVM{kind}Entry{name}"))
        return bounded(value, 256, f"the {name} of the VM's {kind} table")

    stride = shape("ArrayStride")
    if not address or not stride:
        raise still_starting(target)
    formats = _COLUMNS[kind]
    offsets = {name: shape(f"{name}Offset") for name in formats}
    if any(offsets[name] + (4 if code == "i" else 8) > stride for name, code in formats.items()):
        raise Damaged(f"the entries of the VM's {kind} table overlap")
    data = b"".join(_entries(target, address, stride, next(iter(offsets.values()))))
    if not data:
        raise still_starting(target)
    columns: list[Iterable[object]] = []
    for name, code in formats.items():
        values = _column(data, stride, offsets[name], code.replace("s", "Q"))
        columns.append(map(target.c_strings(values).get, values) if code == "s" else values)
    return list(zip(*columns, strict=True))


def _column(entries: bytes, stride: int, offset: int, code: str) -> list[int]:
    rest = stride - offset - struct.calcsize(code)
    return [value for (value,) in struct.iter_unpack(f"<{offset}x{code}{rest}x", entries)]


def _entries(target: Target, address: int, stride: int, key: int) -> Iterator[bytes]:
    """The entries, a few at a time, up to the one whose first column is null."""
    end = address + _MAX_ENTRIES * stride
    while address < end:
        # Stay within the page where possible: the next one may lie past the table.
        count = max(1, target.reach(address) // stride)
        data = target.read(address, count * stride)
        if 0 in (keys := _column(data, stride, key, "Q")):
            yield data[: stride * keys.index(0)]
            return
        yield data
        address += len(data)
    raise Damaged(f"a table of the VM has more than {_MAX_ENTRIES} entries")
