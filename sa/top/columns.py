"""Fields of many records as numpy columns, fast enough to read them all every second."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sa.errors import Unreadable
from sa.hotspot.vm import HotSpot
from sa.target.base import Target
from sa.target.bulk import MAX_PIECES, read_vectors
from sa.types import Field, Record

Column = NDArray[np.int64]
Cell = tuple[int, str]  # an offset, and the `struct` format of what is there

_GAP = 512  # to copy this much costs about as much as one more piece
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
    names = [str(number) for number in range(len(wanted))]
    offsets, codes = [at - start for at, _ in wanted], [code for _, code in wanted]
    row = np.dtype({"names": names, "formats": codes, "offsets": offsets})
    valid = np.flatnonzero((addresses > 0) & (addresses < _USER_SPACE))
    order = valid[np.argsort(addresses[valid], kind="stable")]
    rows = np.zeros(len(addresses), f"V{row.itemsize}")
    rows[order] = _gather(target, addresses[order] + start, row.itemsize)
    return [rows.view(row)[name].astype(np.int64) for name in names]


def positions(known: Column, wanted: Column) -> tuple[Column, NDArray[np.bool_]]:
    """Where each wanted value is in the sorted and non-empty `known`, and whether it is there."""
    at = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return at, known[at] == wanted


def _gather(target: Target, places: Column, size: int) -> NDArray[np.void]:
    """`size` bytes at each of the sorted places. Close neighbours are copied as one piece."""
    if not len(places):
        return np.zeros(0, f"V{size}")
    firsts = np.flatnonzero(np.append(True, np.diff(places) > _GAP))
    counts = np.diff(firsts, append=len(places))
    starts = places[firsts]
    lengths = places[firsts + counts - 1] + size - starts
    offsets = np.cumsum(lengths) - lengths
    buffer = np.zeros(lengths.sum(), np.uint8)
    within = places + np.repeat(offsets - starts, counts)
    for piece in _copy_pieces(target.pid, np.stack([starts, lengths], 1), buffer, offsets):
        for index in range(firsts[piece], firsts[piece] + counts[piece]):
            with suppress(Unreadable):
                buffer.data[within[index] : within[index] + size] = target.read(
                    int(places[index]), size
                )
    at_each_byte = np.ndarray(len(buffer) - size + 1, f"V{size}", buffer, strides=(1,))
    rows: NDArray[np.void] = at_each_byte[within]
    return rows


def _copy_pieces(pid: int, pieces: Column, buffer: NDArray[np.uint8], offsets: Column) -> list[int]:
    """Copy rows of (address, length), a thousand to a system call. Gives those that failed."""
    failed, done, ends = [], 0, offsets + pieces[:, 1]
    while done < len(pieces):
        batch = pieces[done : done + MAX_PIECES]
        start = int(offsets[done])
        local = np.array([buffer.ctypes.data + start, len(buffer) - start])
        copied = read_vectors(pid, local.ctypes.data, 1, batch.ctypes.data, len(batch), 0)
        reached = int(np.searchsorted(ends, start + max(copied, 0), "right"))
        if reached < done + len(batch):
            failed.append(reached)
            reached += 1
        done = reached
    return failed
