"""A method's profile (its MethodData, or MDO), and how the records in it are laid out.

The compiler's copy, ciMethodData, has the same records, so the layout works on plain cells.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts.method_data import confirm_method_data
from sa.hotspot.layouts.profiles import likely_receiver_counters
from sa.hotspot.layouts.value_classes import has_value_classes
from sa.hotspot.vm import HotSpot, VmRecord
from sa.types import CField, Field, Image, address_of, integer, per_vm
from sa.types.cached import cached_property

MAX_CELLS = 1 << 21
TYPE_FLAGS = 3  # the low bits of an argument, return or parameter type
NULL_SEEN, TYPE_UNKNOWN = 1, 2


class Kind:
    """DataLayout's tags. They have not changed since JDK 8, which does not export them.

    They are plain numbers, because Python 3.11 is slow to fetch the members of an enum.
    """

    NONE = 0
    BIT = 1
    COUNTER = 2
    JUMP = 3
    RECEIVER_TYPE = 4
    VIRTUAL_CALL = 5
    RET = 6
    BRANCH = 7
    MULTI_BRANCH = 8
    ARG_INFO = 9
    CALL_TYPE = 10
    VIRTUAL_CALL_TYPE = 11
    PARAMETERS_TYPE = 12
    SPECULATIVE_TRAP = 13


# The records of a VM with value classes. Each is an older kind, and then some cells with types.
_ARRAY_STORE, _ARRAY_LOAD, _ACMP = 14, 15, 16
_TAGS = 17
_EXTENDED = {
    _ARRAY_STORE: (Kind.RECEIVER_TYPE, 1),
    _ARRAY_LOAD: (Kind.BIT, 2),
    _ACMP: (Kind.BRANCH, 2),
}

_WITH_RECEIVERS = (Kind.RECEIVER_TYPE, Kind.VIRTUAL_CALL, Kind.VIRTUAL_CALL_TYPE)
_WITH_TYPES = (Kind.CALL_TYPE, Kind.VIRTUAL_CALL_TYPE)
_NONE = range(0)
_ARRAYS = (Kind.MULTI_BRANCH, Kind.ARG_INFO, Kind.PARAMETERS_TYPE)


class ProfileRecord(NamedTuple):
    """Where one record lies. All positions are indexes of 8-byte cells in the whole profile."""

    kind: int
    bci: int
    start: int  # of the header; the record's own cells follow it
    end: int
    receivers: range  # the class of each receiver row; its count is in the next cell
    arguments: range  # the type of each profiled argument or parameter; its slot is just before
    result: int | None  # the type of the return value

    @property
    def class_cells(self) -> list[int]:
        """The cells that may point to a class."""
        return [*self.receivers, *self.arguments, *([self.result] if self.result else [])]


Expected = Sequence[tuple[int, Container[int]]]  # each record's bci, and the kinds it may have


class ProfileLayout:
    def __init__(self, vm: HotSpot, likely_counters: int, is_extended: bool = False) -> None:
        flags = vm.flags
        self._width = bounded(flags.number("TypeProfileWidth"), 64, "TypeProfileWidth")
        method_rows = flags.get("MethodProfileWidth")  # only in some builds with JVMCI
        self._method_cells = 2 * method_rows if isinstance(method_rows, int) else 0
        self._extended = _EXTENDED if is_extended else {}
        self._fixed: dict[int, int] = {
            Kind.BIT: 0,
            Kind.COUNTER: 1,
            Kind.JUMP: 2,
            Kind.BRANCH: 3,
            Kind.RET: 1 + 3 * flags.number("BciProfileWidth"),
            Kind.SPECULATIVE_TRAP: 1,
        }
        # Some builds with JVMCI keep a second counter before the receiver rows, and no table
        # says which. The wrong choice seldom walks a profile exactly to its end, but one call
        # with one profiled argument fits both, so the likelier comes first.
        self._counter_choices = [likely_counters, 3 - likely_counters]
        self.kinds = [self._extended.get(tag, (tag,))[0] for tag in range(256)]  # by tag
        self._sizes = {
            counters: [self._size(tag, counters) for tag in range(_TAGS)] + [0] * (256 - _TAGS)
            for counters in self._counter_choices
        }

    @property
    def receiver_rows(self) -> range:
        """How far from its header a record has the class of each row."""
        return self._rows(self._counter_choices[0])

    def starts(self, cells: Sequence[int], first: int, end: int) -> list[int]:
        """Where the records of the bytecodes start, which fill the cells from `first` to `end`."""
        for counters in self._counter_choices:
            try:
                starts = self._walk(cells, first, end, counters)
            except Damaged as error:
                damage = error
                continue
            if len(self._counter_choices) > 1 and any(
                self.record_at(cells, start, counters).receivers for start in starts
            ):
                self._counter_choices = [counters]
            return starts
        raise damage

    def records(self, cells: Sequence[int], end: int) -> list[ProfileRecord]:
        """The records of the bytecodes, which fill the first `end` cells."""
        bounded(end, len(cells), "the size of a profile's records")
        return [self.record_at(cells, start) for start in self.starts(cells, 0, end)]

    def recover(self, cells: Sequence[int], end: int, expected: Expected) -> list[ProfileRecord]:
        """The sound records of a damaged profile, found by the bytecodes that they belong to."""
        found = {each: self._recover(cells[:end], expected, each) for each in self._counter_choices}
        self._counter_choices.sort(key=lambda each: -len(found[each]))
        return found[self._counter_choices[0]]

    def extra_records(self, cells: Sequence[int], start: int, end: int) -> Iterator[ProfileRecord]:
        """The traps at bytecodes that have no record of their own."""
        while start < end and cells[start] & 0xFF in (Kind.BIT, Kind.SPECULATIVE_TRAP):
            record = self.record_at(cells, start)
            yield record
            start = record.end

    def record_at(self, cells: Sequence[int], start: int, counters: int = 0) -> ProfileRecord:
        try:
            record = self._record_at(cells, start, counters or self._counter_choices[0])
        except IndexError:
            record = None
        if record is None or not 0 <= start < record.end <= len(cells):
            raise Damaged(f"the profile record at cell {start} cannot be decoded")
        return record

    def _walk(self, cells: Sequence[int], at: int, end: int, counters: int) -> list[int]:
        starts, sizes, last_bci = [], self._sizes[counters], -1
        while at < end:  # this loop is the hottest in reading profiles
            header = cells[at]
            if (bci := header & 0xFFFF0000) <= last_bci:
                break
            starts.append(at)
            at += sizes[header & 0xFF] or self.record_at(cells, at, counters).end - at
            last_bci = bci
        if at != end:
            raise Damaged("a profile's records are out of place")
        return starts

    def _size(self, tag: int, counters: int) -> int:
        """Of the records with this tag, in cells; 0 if that varies, or there are none."""
        if self.kinds[tag] in (*_ARRAYS, *_WITH_TYPES):
            return 0
        record = self._record_at([tag], 0, counters)
        return record.end if record else 0

    def _rows(self, counters: int, start: int = 0) -> range:
        return range(start + 1 + counters, start + 1 + counters + 2 * self._width, 2)

    def _recover(
        self, cells: Sequence[int], expected: Expected, counters: int
    ) -> list[ProfileRecord]:
        headers: dict[int, list[int]] = {}
        for at, cell in enumerate(cells):
            headers.setdefault(cell >> 16 & 0xFFFF, []).append(at)
        found: list[ProfileRecord | None] = []
        start = end = -1  # of the last record found
        for bci, kinds in expected:
            fits = [at for at in headers.get(bci, ()) if at > start and cells[at] & 0xFF in kinds]
            found.append(None)
            if fits:
                start = end if end in fits else fits[0]
                with suppress(Damaged):
                    found[-1] = record = self.record_at(cells, start, counters)
                    end = record.end
        # A record whose length is wrong does not end where the next one starts.
        starts = [*(record and record.start for record in found[1:]), len(cells)]
        pairs = zip(found, starts, strict=False)
        return [record for record, after in pairs if record and after in (None, record.end)]

    def _record_at(self, cells: Sequence[int], start: int, counters: int) -> ProfileRecord | None:
        kind, bci = cells[start] & 0xFF, cells[start] >> 16 & 0xFFFF
        end = start + 1
        receivers = arguments = _NONE
        result = None
        kind, more_cells = self._extended.get(kind, (kind, 0))
        if kind in self._fixed:
            end += self._fixed[kind]
        elif kind in _ARRAYS:
            end += 1 + (cells[end] & 0xFFFFFFFF)
            if kind == Kind.PARAMETERS_TYPE:
                arguments = range(start + 3, end, 2)
        elif kind in _WITH_RECEIVERS:
            receivers = self._rows(counters, start)
            end = receivers.stop + (0 if kind == Kind.RECEIVER_TYPE else self._method_cells)
        elif kind == Kind.CALL_TYPE:
            end += 1
        else:
            return None
        if kind in _WITH_TYPES:
            count = cells[end] & 0xFFFFFFFF  # two cells for each argument, one for the result
            arguments = range(end + 2, end + 1 + count, 2)
            end += 1 + count
            result = end - 1 if count % 2 else None
        row = kind, bci, start, end + more_cells, receivers, arguments, result
        return tuple.__new__(ProfileRecord, row)


@per_vm
def profile_layout(vm: HotSpot) -> ProfileLayout:
    return ProfileLayout(vm, likely_receiver_counters(vm), has_value_classes(vm))


class MethodData(VmRecord, ctype="MethodData"):
    usual_size = 2048
    method_address = integer("_method")
    size = integer("_size")
    data_size = integer("_data_size")  # in bytes, of the bytecodes' records alone
    data_address = address_of("_data[0]")
    parameters_offset = integer("_parameters_type_data_di")  # below 0 if there are none
    invocation_counter = integer("_invocation_counter")
    backedge_counter = integer("_backedge_counter")
    decompiles = integer("_compiler_counters._nof_decompiles", "_nof_decompiles")
    overflow_recompiles = integer(
        "_compiler_counters._nof_overflow_recompiles", "_nof_overflow_recompiles"
    )
    trap_histogram_address = address_of(
        "_compiler_counters._trap_hist._array[0]", "_trap_hist._array[0]"
    )

    @classmethod
    def find(cls, vm: Image, field: Field[Any]) -> CField | None:
        assert isinstance(vm, HotSpot)
        confirm_method_data(vm, vm.well_known_class_slot("String"))
        return super().find(vm, field)

    @cached_property
    def cells(self) -> Sequence[int]:
        """The whole profile: the bytecodes' records, the extra records, the parameter types."""
        count = (self.address + self.size - self.data_address) // 8
        bounded(count, MAX_CELLS, "the size of a profile")
        bounded(self.data_size, 8 * count, "the size of a profile's records")
        return tuple(memoryview(self.bytes_at(self.data_address, 8 * count)).cast("Q"))

    @cached_property
    def records(self) -> list[ProfileRecord]:
        return profile_layout(self.vm).records(self.cells, self.data_size // 8)

    @cached_property
    def extra_records(self) -> list[ProfileRecord]:
        end = self.parameters_offset // 8 if self.parameters_offset >= 0 else len(self.cells)
        end = min(end, len(self.cells))
        return list(profile_layout(self.vm).extra_records(self.cells, self.data_size // 8, end))

    @cached_property
    def parameters(self) -> ProfileRecord | None:
        if self.parameters_offset < 0:
            return None
        return profile_layout(self.vm).record_at(self.cells, self.parameters_offset // 8)

    @property
    def handler_records(self) -> list[ProfileRecord]:
        """One for each exception handler, in the VMs that note whether it was ever entered."""
        cells = self.cells
        if (last := self.parameters or self.argument_info) is None or last.end == len(cells):
            return []
        return list(profile_layout(self.vm).extra_records(cells, last.end, len(cells)))

    @cached_property
    def argument_info(self) -> ProfileRecord | None:
        """What escape analysis found out about the arguments. It follows the spare cells."""
        cells, extra = self.cells, self.extra_records
        at = extra[-1].end if extra else self.data_size // 8
        while at < len(cells) and cells[at] & 0xFF == Kind.NONE:
            at += 1
        if at == len(cells):
            return None
        if cells[at] & 0xFF != Kind.ARG_INFO:
            raise Damaged(f"the profile record at cell {at} cannot be decoded")
        return profile_layout(self.vm).record_at(cells, at)
