"""Fields of many records as numpy columns, fast enough to read them all every second."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sa.hotspot.vm import HotSpot
from sa.target.base import Target
from sa.target.batch import Batch, read_batch
from sa.types import Field, Record

Column = NDArray[np.int64]
Cell = tuple[int, str]  # an offset, and the `struct` format of what is there

_USER_SPACE = 1 << 56


def columns(
    vm: HotSpot, record: type[Record], addresses: Column, *fields: Field[Any]
) -> list[Column]:
    """One column for each field. All are 0 in the row of a null or unreadable address."""
    return columns_at(vm.target, addresses, cells(vm, record, *fields))


def cells(vm: HotSpot, record: type[Record], *fields: Field[Any], base: int = 0) -> list[Cell]:
    offsets = [base + record.offset_of(vm, field) for field in fields]
    codes = [f.code or vm.types.format_of(it) for f in fields if (it := record.find(vm, f))]
    return list(zip(offsets, codes, strict=True))


def columns_at(target: Target, addresses: Column, wanted: list[Cell]) -> list[Column]:
    start = min(wanted)[0]
    size = max(at + np.dtype(code).itemsize for at, code in wanted) - start
    valid = np.flatnonzero((addresses > 0) & (addresses < _USER_SPACE))
    order = valid[np.argsort(addresses[valid], kind="stable")]
    data, found = read_batch(target, addresses[order] + start, size)
    batch = Batch(data, np.full(len(addresses), -1))
    batch.offsets[order] = found
    is_read = batch.offsets >= 0
    return [batch.column(at - start, code) * is_read for at, code in wanted]


def positions(known: Column, wanted: Column) -> tuple[Column, NDArray[np.bool_]]:
    """Where each wanted value is in the sorted and non-empty `known`, and whether it is there."""
    at = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return at, known[at] == wanted
