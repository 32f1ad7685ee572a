"""The type database, and typed records on top of it. Knows no VM."""

from sa.types.database import CField, CType, TypeDatabase
from sa.types.record import (
    Field,
    Image,
    Record,
    address_of,
    c_string,
    embedded,
    integer,
    nullable,
    per_vm,
    pointer,
)

__all__ = [
    "CField",
    "CType",
    "Field",
    "Image",
    "Record",
    "TypeDatabase",
    "address_of",
    "c_string",
    "embedded",
    "integer",
    "nullable",
    "per_vm",
    "pointer",
]
