"""The classes that profiles have seen: receivers, and the types of arguments and results."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ArrayKlass, InstanceKlass, Klass, klass_at
from sa.oops.lambdas import is_lambda_class, lambda_label
from sa.oops.method_data import NULL_SEEN, TYPE_FLAGS, TYPE_UNKNOWN, ProfileRecord, profile_layout
from sa.oops.symbol import symbol_texts
from sa.profiles.batch import ProfileBatch
from sa.profiles.objects import groups, results
from sa.profiles.records import Records
from sa.profiles.sites import Receiver, SeenType
from sa.target.columns import Column, Mask, ranks


class ReceiverRows(NamedTuple):
    """What the receiver rows of each of some records hold."""

    receivers: list[tuple[Receiver, ...]]
    counts: Column  # a row for each record, with 0 for a free row
    is_full: Mask


class SeenClasses:
    """Reads the name of each class once."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._names: dict[int, str] = {}
        self._bodies: dict[int, str | None] = {}

    def receivers(self, batch: ProfileBatch, records: Records) -> ReceiverRows:
        cells = records.start[:, None] + np.array(profile_layout(self._vm).receiver_rows, np.int64)
        classes = batch.cells.take(cells, mode="clip")
        is_taken = classes != 0
        counts = batch.cells.take(cells + 1, mode="clip") * is_taken
        rows, _ = np.nonzero(is_taken)
        order = np.lexsort((-counts[is_taken], rows))
        addresses = classes[is_taken][order]
        distinct, places = ranks(addresses)
        names, bodies = np.empty((2, len(distinct)), object)
        damage = {}
        self._read_names(wanted := distinct.view(np.uint64).tolist())
        for at, address in enumerate(wanted):
            try:
                names[at], bodies[at] = self._name(address), self._body(address)
            except Damaged as error:
                damage[at] = error.cause
        for row, at in zip(rows.tolist(), places.tolist(), strict=True) if damage else ():
            if at in damage:
                what = f"a receiver's class at bci {records.bci[row]} is missing: {damage[at]}"
                batch.lose(int(records.owner[row]), what)
        found = results(
            Receiver,
            class_name=names[places],
            hits=counts[is_taken][order],
            address=addresses.view(np.uint64),
            body=bodies[places],
        )
        sizes = is_taken.sum(axis=1)
        return ReceiverRows(groups(list(found), sizes), counts, sizes == cells.shape[1])

    def types(self, cells: Sequence[int], record: ProfileRecord) -> tuple[SeenType, ...]:
        """A call's arguments, or a method's parameters."""
        return tuple(self.type(cells[at - 1] & 0xFFFF, cells[at]) for at in record.arguments)

    def type(self, slot: int | None, cell: int) -> SeenType:
        is_mixed, address = bool(cell & TYPE_UNKNOWN), cell & ~TYPE_FLAGS
        name = self._name(address) if address and not is_mixed else None
        return SeenType(slot, name, is_mixed, bool(cell & NULL_SEEN))

    def _read_names(self, addresses: list[int]) -> None:
        """Many at once. `_name` tries any other again, and gives the cause if it fails."""
        vm, new = self._vm, [at for at in addresses if at not in self._names]
        rows = [row or (0, 0) for row in Klass.rows(vm, new, Klass.symbol, Klass.layout_helper)]
        texts = symbol_texts(vm, [symbol for symbol, _ in rows])
        for address, (symbol, layout) in zip(new, rows, strict=True):
            if symbol in texts:
                klass = (ArrayKlass if layout < 0 else InstanceKlass)(vm, address)
                with suppress(Damaged):
                    self._names[address] = klass.external_name(texts[symbol])

    def _name(self, address: int) -> str:
        if address not in self._names:
            self._names[address] = klass_at(self._vm, address).name
        return self._names[address]

    def _body(self, address: int) -> str | None:
        if address not in self._bodies:
            is_lambda = is_lambda_class(self._name(address))
            self._bodies[address] = lambda_label(self._vm, address) if is_lambda else None
        return self._bodies[address]
