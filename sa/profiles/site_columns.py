"""Turning a batch's records into sites, one kind of record at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from sa.errors import Damaged
from sa.hotspot.layouts.profiles import (
    HANDLER_ENTERED_FLAG,
    NULL_SEEN_FLAG,
    switches_are_counted,
    type_checks_count_failures,
)
from sa.oops.bytecodes import NAMES, OPCODES, Instruction, instruction_at
from sa.oops.method_data import Kind, ProfileRecord, profile_layout
from sa.profiles.batch import ProfileBatch
from sa.profiles.classes import SeenClasses
from sa.profiles.members import members_of
from sa.profiles.objects import Objects, groups, objects, optional, results
from sa.profiles.records import HANDLER, Records
from sa.profiles.sites import Case, Site
from sa.target.columns import Column, Mask

_COUNT_BITS = 56  # no counter gets this far, and sums of those below it do not overflow
_IMPOSSIBLE = "its count is negative, or too large"
_NO_BCI = 0xFFFFFFFF
_NAMES = objects(NAMES)
_FIRST_WIDE_JUMP = OPCODES["goto_w"]
_TYPE_CHECKS = ("checkcast", "instanceof", "aastore")


class SiteColumns:
    """The methods for each kind take the numbers of its rows, and fill in their sites."""

    def __init__(
        self, batch: ProfileBatch, records: Records, lines: Objects, classes: SeenClasses
    ) -> None:
        self._vm = batch.vm
        self._batch = batch
        self._records = records
        self._lines = lines
        self._classes = classes
        self._layout = profile_layout(batch.vm)
        self._members = members_of(batch, records)
        self._sites: Objects = np.empty(len(lines), object)
        self._is_kept = np.ones(len(lines), np.bool_)

    def by_owner(self) -> list[tuple[Site, ...]]:
        records = self._records
        # A speculative trap has a record of its own, after that of its bytecode.
        places = (records.owner << 16 | records.bci) << 1 | (records.kind != HANDLER)
        self._is_kept[1:] = places[1:] != places[:-1]
        for fill, *kinds in (
            (self._branches, Kind.BRANCH),
            (self._jumps, Kind.JUMP),
            (self._calls, Kind.COUNTER, Kind.CALL_TYPE),
            (self._virtual_calls, Kind.VIRTUAL_CALL, Kind.VIRTUAL_CALL_TYPE),
            (self._one_by_one(self._with_types), Kind.CALL_TYPE, Kind.VIRTUAL_CALL_TYPE),
            (self._type_checks, Kind.RECEIVER_TYPE),
            (self._handlers, HANDLER),
            (self._traps, Kind.BIT, Kind.SPECULATIVE_TRAP),
            (self._one_by_one(self._switch), Kind.MULTI_BRANCH),
            (self._one_by_one(self._ret), Kind.RET),
        ):
            is_wanted = (records.kind == kinds[0]) | (records.kind == kinds[-1])
            if len(rows := np.flatnonzero(is_wanted & self._is_kept)):
                fill(rows)
        sizes = np.bincount(records.owner[self._is_kept], minlength=len(self._batch.ends))
        return groups(self._sites[self._is_kept].tolist(), sizes)

    def _branches(self, rows: Column) -> None:
        taken, not_taken = self._counts(rows, 1), self._counts(rows, 3)
        hits, targets = taken + not_taken, self._targets(rows)
        self._fill(rows, kind="branch", hits=hits, taken=taken, not_taken=not_taken, target=targets)

    def _jumps(self, rows: Column) -> None:
        taken = self._counts(rows, 1)
        self._fill(rows, kind="jump", hits=taken, taken=taken, target=self._targets(rows))

    def _calls(self, rows: Column) -> None:
        self._fill(rows, kind="call", member=self._members[rows], hits=self._counts(rows, 1))

    def _virtual_calls(self, rows: Column) -> None:
        counter = self._counts(rows, 1)
        seen = self._classes.receivers(self._batch, self._records.take(rows))
        self._check(rows, seen.counts)
        self._fill(
            rows,
            kind="virtual_call",
            member=self._members[rows],
            hits=counter + seen.counts.sum(axis=1),
            receivers=seen.receivers,
            # While a row is free, the counter holds calls that needed no dispatch.
            other=counter * seen.is_full * bool(self._layout.receiver_rows),
        )

    def _type_checks(self, rows: Column) -> None:
        seen = self._classes.receivers(self._batch, self._records.take(rows))
        self._check(rows, seen.counts)
        failures = None
        is_known = has_total = np.ones(len(rows), np.bool_)
        if not type_checks_count_failures(self._vm):
            other = self._counts(rows, 1)
        else:
            failures = self._counts(rows, 1, sign=-1)
            if self._vm.flags.get("EnableJVMCI") and self._layout.receiver_rows.start > 2:
                other = self._counts(rows, 2)
            else:
                other, is_known = np.zeros_like(rows), ~seen.is_full
            # The interpreter also lists the classes that fail, and C1 does not.
            has_total = is_known & (failures == 0)
        self._fill(
            rows,
            kind="type_check",
            member=self._members[rows],
            hits=optional(other + seen.counts.sum(axis=1), has_total),
            receivers=seen.receivers,
            other=optional(other, is_known),
            failures=failures,
            null_seen=self._flags(rows, NULL_SEEN_FLAG),
        )

    def _handlers(self, rows: Column) -> None:
        self._fill(rows, kind="handler", is_entered=self._flags(rows, HANDLER_ENTERED_FLAG))

    def _traps(self, rows: Column) -> None:
        """With -XX:-TypeProfileCasts, a type check has such a bare record too."""
        is_check = np.array([name in _TYPE_CHECKS for name in self._names(rows)])
        is_check &= self._records.kind[rows] == Kind.BIT
        checks, traps = rows[is_check], rows[~is_check]
        null_seen = self._flags(checks, NULL_SEEN_FLAG)
        self._fill(checks, kind="type_check", member=self._members[checks], null_seen=null_seen)
        self._fill(traps, kind="trap", member=self._members[traps])

    def _one_by_one(self, decode: Callable[[int, ProfileRecord], Site]) -> Callable[[Column], None]:
        """For the records whose lengths vary."""

        def fill(rows: Column) -> None:
            for row, start in zip(rows.tolist(), self._records.start[rows].tolist(), strict=True):
                try:
                    self._sites[row] = decode(row, self._layout.record_at(self._batch.words, start))
                except Damaged as error:
                    self._drop(row, error.cause)

        return fill

    def _with_types(self, row: int, record: ProfileRecord) -> Site:
        site: Site = self._sites[row]
        words = self._batch.words
        result = self._classes.type(None, words[record.result]) if record.result else None
        return site._replace(arguments=self._classes.types(words, record), result=result)

    def _switch(self, row: int, record: ProfileRecord) -> Site:
        code = self._batch.bodies.code(int(self._records.owner[row]))
        switch = instruction_at(code, record.bci)
        cases = _switch_cases(self._batch.words[record.start + 2 : record.end : 2], switch)
        return Site(
            record.bci,
            self._lines[row],
            "switch",
            switch.name,
            hits=sum([case.hits for case in cases]),
            cases=cases,
            is_lower_bound=not switches_are_counted(self._vm),
        )

    def _ret(self, row: int, record: ProfileRecord) -> Site:
        hits, *cells = self._batch.words[record.start + 1 : record.end]
        rows = zip(cells[::3], cells[1::3], strict=True)
        used = [(bci & 0xFFFF, count) for bci, count in rows if bci & _NO_BCI != _NO_BCI]
        cases = _cases([(None, bci) for bci, _ in used], [count for _, count in used], hits)
        name = NAMES[self._records.opcode[row]]
        return Site(record.bci, self._lines[row], "ret", name, hits=hits, cases=cases)

    def _fill(self, rows: Column, **fields: object) -> None:
        bcis, lines = self._records.bci[rows], self._lines[rows]
        sites = results(Site, bci=bcis, line=lines, bytecode=self._names(rows), **fields)
        self._sites[rows] = objects(sites)

    def _names(self, rows: Column) -> Objects:
        return _NAMES[self._records.opcode[rows]]

    def _flags(self, rows: Column, flag: int) -> Mask:
        return np.asarray(self._records.header[rows] & flag != 0)

    def _targets(self, rows: Column) -> Column:
        owners, bcis = self._records.owner[rows], self._records.bci[rows]
        short, wide = (self._batch.bodies.operands(owners, bcis, code) for code in (">h", ">i"))
        return bcis + np.where(self._records.opcode[rows] >= _FIRST_WIDE_JUMP, wide, short)

    def _counts(self, rows: Column, cell: int, sign: int = 1) -> Column:
        """The cell that is this far from the header."""
        counts = sign * self._batch.cells[self._records.start[rows] + cell]
        self._check(rows, counts[:, None])
        return counts

    def _check(self, rows: Column, counts: Column) -> None:
        for row in rows[(counts >> _COUNT_BITS).any(axis=1) & self._is_kept[rows]].tolist():
            self._drop(row, _IMPOSSIBLE)

    def _drop(self, row: int, cause: str) -> None:
        self._is_kept[row] = False
        what = f"the record at bci {self._records.bci[row]} is missing: {cause}"
        self._batch.lose(int(self._records.owner[row]), what)


def _switch_cases(counts: Sequence[int], switch: Instruction) -> tuple[Case, ...]:
    """The default's count comes first in the profile, and last in the result."""
    default, targets = switch.switch_targets()
    if len(counts) != 1 + len(targets):
        raise Damaged("it does not have a count for each case")
    return _cases([*targets, (None, default)], [*counts[1:], counts[0]], sum(counts))


def _cases(
    exits: Sequence[tuple[int | None, int]], counts: list[int], total: int
) -> tuple[Case, ...]:
    if max([total, *counts]) >> _COUNT_BITS:
        raise Damaged(_IMPOSSIBLE)
    new = tuple.__new__
    return tuple(
        [
            new(Case, (value, target, count, count / total if total else None))
            for (value, target), count in zip(exits, counts, strict=True)
        ]
    )
