"""Fields of many records as numpy columns."""

from typing import Any

import numpy as np

from sa.target.columns import Cell, Column, Mask, ScatteredPieces
from sa.target.memory import Memory
from sa.types.record import Field, Image, Record


def columns(
    vm: Image, record: type[Record], addresses: Column, *fields: Field[Any]
) -> list[Column]:
    """One column for each field. All are 0 in the row of a null or unreadable address."""
    return columns_at(vm.target, addresses, cells(vm, record, *fields))


def cells(vm: Image, record: type[Record], *fields: Field[Any], base: int = 0) -> list[Cell]:
    offsets = [base + record.offset_of(vm, field) for field in fields]
    codes = [f.code or vm.types.integer_format(it) for f in fields if (it := record.find(vm, f))]
    return list(zip(offsets, codes, strict=True))


def columns_at(memory: Memory, addresses: Column, wanted: list[Cell]) -> list[Column]:
    return checked_columns(memory, addresses, wanted)[1]


def checked_columns(
    memory: Memory, addresses: Column, wanted: list[Cell]
) -> tuple[Mask, list[Column]]:
    """Which rows could be read, and the columns."""
    start = min(wanted)[0]
    size = max(at + np.dtype(code).itemsize for at, code in wanted) - start
    pieces = ScatteredPieces(memory, (addresses + start) * (addresses > 0), size)
    return pieces.is_read, pieces.columns([(at - start, code) for at, code in wanted])
