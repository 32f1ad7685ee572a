"""What a profile says about each bytecode."""

from typing import Literal, NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts.profiles import (
    NULL_SEEN_FLAG,
    switches_are_counted,
    type_checks_count_failures,
)
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import NAMES, Instruction
from sa.oops.constant_pool import MemberRef
from sa.oops.klass import klass_at
from sa.oops.lambdas import is_lambda_class, lambda_label
from sa.oops.method_data import NULL_SEEN, TYPE_FLAGS, TYPE_UNKNOWN, Kind, ProfileRecord
from sa.schema import Key, if_set, json_form

_SIGN = 1 << 63
_NO_BCI = 0xFFFFFFFF
_CALLS = (Kind.VIRTUAL_CALL, Kind.VIRTUAL_CALL_TYPE, Kind.CALL_TYPE)

Cells = tuple[int, ...]
SiteKind = Literal[
    "branch", "jump", "switch", "ret", "call", "virtual_call", "type_check", "trap", "handler"
]


@json_form(address=None, body=if_set("body"))
class Receiver(NamedTuple):
    """A class that came to a call or a type check."""

    class_name: str | None  # None if it cannot be read
    hits: int
    address: int  # of its Klass
    body: str | None = (
        None  # what the class of a lambda runs: "lambda at Shop.java:12 (Shop.lambda$0)"
    )

    def __str__(self) -> str:
        return self.body or self.class_name or "?"


class Case(NamedTuple):
    """One way out of a switch."""

    value: int | None  # None for a switch's default, and for the targets of a `ret`
    target: int
    hits: int
    probability: float | None  # among the cases of its site; None if that never ran


class SeenType(NamedTuple):
    """What was passed or returned."""

    slot: int | None  # the callee's local variable; None for a return value
    class_name: str | None  # the only class seen; None if there was none, or there were several
    is_mixed: bool
    null_seen: bool


def _of_kind(*kinds: SiteKind) -> Key:
    return Key(when=f"it.kind in {kinds}")


_OF_BRANCH = _of_kind("branch", "jump")
_OF_SWITCH = _of_kind("switch", "ret")
_OF_CHECK = _of_kind("type_check")
_OF_TYPED_CALL = Key(when="it.arguments or it.result")


@json_form(
    member=None,
    target=_OF_BRANCH,
    probability=_OF_BRANCH,
    callee=_of_kind("call", "virtual_call")._replace(of="member"),
    other=_of_kind("virtual_call", "type_check"),
    arguments=_OF_TYPED_CALL,
    result=_OF_TYPED_CALL,
    type=_OF_CHECK._replace(of="member", via=lambda tested: tested.class_name.replace("/", ".")),
    failures=_OF_CHECK,
    null_seen=_OF_CHECK,
    cases=_OF_SWITCH,
    is_lower_bound=_OF_SWITCH,
    is_entered=_of_kind("handler"),
)
class Site(NamedTuple):
    """One record of a profile. What its kind does not have is None or empty."""

    bci: int
    line: int | None
    kind: SiteKind
    bytecode: str
    member: MemberRef | None = None  # the callee, or the class that is tested for
    hits: int | None = None  # how often it ran while it was being profiled
    taken: int | None = None
    not_taken: int | None = None
    target: int | None = None
    cases: tuple[Case, ...] = ()
    receivers: tuple[Receiver, ...] = ()  # the first classes that came, most frequent first
    other: int | None = None  # hits by classes that found all the rows taken
    failures: int | None = None  # of a type check, in the VMs that count them
    null_seen: bool | None = None
    arguments: tuple[SeenType, ...] = ()
    result: SeenType | None = None
    is_entered: bool | None = None  # of a handler
    is_lower_bound: bool = False  # a switch that only the interpreter counts

    @property
    def probability(self) -> float | None:
        """That a branch is taken."""
        return self.taken / self.hits if self.hits and self.taken is not None else None


def _defaults_after(field: str) -> tuple[object, ...]:
    return tuple(Site._field_defaults[it] for it in Site._fields[Site._fields.index(field) + 1 :])


_AFTER_HITS, _AFTER_TARGET, _AFTER_OTHER = map(_defaults_after, ("hits", "target", "other"))


class SiteDecoder:
    """Decodes the records of any number of profiles. What is damaged is described in `lost`."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._class_names: dict[int, str] = {}
        self._labels: dict[int, tuple[str | None, str | None]] = {}
        self._counts_failures = type_checks_count_failures(vm)
        self._counts_switches = switches_are_counted(vm)
        self._counts_unlisted = bool(vm.flags.get("EnableJVMCI"))

    def site(
        self,
        cells: Cells,
        record: ProfileRecord,
        instruction: Instruction,
        line: int | None,
        member: MemberRef | None,
        lost: list[str],
    ) -> Site:
        kind, bci, name, at = record.kind, record.bci, NAMES[instruction.opcode], record.start + 1
        # The common kinds do without the constructor, which would take longer than all the rest.
        if kind in _CALLS:
            return self._call(cells, record, name, line, member, lost)
        if kind == Kind.BRANCH:
            taken, not_taken = _count(cells[at]), _count(cells[at + 2])
            start = bci, line, "branch", name, None, taken + not_taken, taken, not_taken
            return tuple.__new__(Site, (*start, instruction.branch_target, *_AFTER_TARGET))
        if kind == Kind.COUNTER:
            start_of_call = bci, line, "call", name, member, _count(cells[at])
            return tuple.__new__(Site, start_of_call + _AFTER_HITS)
        if kind == Kind.JUMP:
            taken, target = _count(cells[at]), instruction.branch_target
            start_of_jump = bci, line, "jump", name, None, taken, taken, None, target
            return tuple.__new__(Site, start_of_jump + _AFTER_TARGET)
        if kind == Kind.MULTI_BRANCH:
            cases = _switch_cases(cells[at + 1 : record.end : 2], instruction)
            site = Site(bci, line, "switch", name, None, sum(c.hits for c in cases), cases=cases)
            return site if self._counts_switches else site._replace(is_lower_bound=True)
        if kind == Kind.RET:
            hits = _count(cells[at])
            cases = _ret_cases(cells[at + 1 : record.end], hits)
            return Site(bci, line, "ret", name, None, hits, cases=cases)
        if kind != Kind.SPECULATIVE_TRAP and name in ("checkcast", "instanceof", "aastore"):
            return self._type_check(cells, record, name, line, member, lost)
        return Site(bci, line, "trap", name, member)

    def seen_types(self, cells: Cells, record: ProfileRecord) -> tuple[SeenType, ...]:
        """A call's arguments, or a method's parameters."""
        return tuple(self._seen(cells[at - 1] & 0xFFFF, cells[at]) for at in record.arguments)

    def _call(
        self,
        cells: Cells,
        record: ProfileRecord,
        name: str,
        line: int | None,
        member: MemberRef | None,
        lost: list[str],
    ) -> Site:
        count = _count(cells[record.start + 1])
        receivers = self._receivers(cells, record, lost)
        hits = count
        for receiver in receivers:
            hits += receiver.hits
        if record.kind == Kind.CALL_TYPE:
            site = Site(record.bci, line, "call", name, member, hits)
        else:
            # While a row is free, the counter holds calls that needed no dispatch.
            other = count if receivers and len(receivers) == len(record.receivers) else 0
            start = record.bci, line, "virtual_call", name, member, hits, None, None, None, ()
            site = tuple.__new__(Site, (*start, receivers, other, *_AFTER_OTHER))
        if record.kind == Kind.VIRTUAL_CALL:
            return site
        result = self._seen(None, cells[record.result]) if record.result else None
        return site._replace(arguments=self.seen_types(cells, record), result=result)

    def _type_check(
        self,
        cells: Cells,
        record: ProfileRecord,
        name: str,
        line: int | None,
        member: MemberRef | None,
        lost: list[str],
    ) -> Site:
        null_seen = bool(cells[record.start] & NULL_SEEN_FLAG)
        if record.kind == Kind.BIT:  # with -XX:-TypeProfileCasts
            return Site(record.bci, line, "type_check", name, member, null_seen=null_seen)
        receivers = self._receivers(cells, record, lost)
        counter, failures = cells[record.start + 1], None
        other: int | None = None
        if not self._counts_failures:
            other = _count(counter)
        else:
            failures = _count(-counter % (2 * _SIGN))
            if self._counts_unlisted and record.receivers.start > record.start + 2:
                other = _count(cells[record.start + 2])
            elif len(receivers) < len(record.receivers):
                other = 0
        # The interpreter also lists the classes that fail, and C1 does not, so there is no total.
        hits = None if other is None or failures else other + sum(r.hits for r in receivers)
        return Site(
            record.bci, line, "type_check", name, member, hits,
            receivers=receivers, other=other, failures=failures, null_seen=null_seen,
        )  # fmt: skip

    def _receivers(
        self, cells: Cells, record: ProfileRecord, lost: list[str]
    ) -> tuple[Receiver, ...]:
        found = []
        for at in record.receivers:
            if address := cells[at]:
                try:
                    name, body = self._labels.get(address) or self._label(address)
                except Damaged as error:
                    name = body = None
                    lost.append(f"a receiver's class at bci {record.bci} is missing: {error.cause}")
                found.append(tuple.__new__(Receiver, (name, _count(cells[at + 1]), address, body)))
        if len(found) > 1:
            found.sort(key=lambda receiver: -receiver.hits)
        return tuple(found)

    def _label(self, address: int) -> tuple[str | None, str | None]:
        """A receiver's `class_name` and `body`."""
        name = self._class_name(address)
        body = lambda_label(self._vm, address) if is_lambda_class(name) else None
        return self._labels.setdefault(address, (name, body))

    def _seen(self, slot: int | None, cell: int) -> SeenType:
        is_mixed, address = bool(cell & TYPE_UNKNOWN), cell & ~TYPE_FLAGS
        name = self._class_name(address) if address and not is_mixed else None
        return SeenType(slot, name, is_mixed, bool(cell & NULL_SEEN))

    def _class_name(self, address: int) -> str:
        if address not in self._class_names:
            self._class_names[address] = klass_at(self._vm, address).name
        return self._class_names[address]


def _count(cell: int) -> int:
    if cell >= _SIGN:
        raise Damaged("its count is negative")
    return cell


def _switch_cases(counts: Cells, instruction: Instruction) -> tuple[Case, ...]:
    """The default's count comes first in the profile, and last in the result."""
    default, targets = instruction.switch_targets()
    if len(counts) != 1 + len(targets):
        raise Damaged("it does not have a count for each case")
    rows = zip([*targets, (None, default)], [*counts[1:], counts[0]], strict=True)
    total = sum(counts)
    return tuple(_case(value, target, count, total) for (value, target), count in rows)


def _case(value: int | None, target: int, cell: int, total: int) -> Case:
    return Case(value, target, _count(cell), cell / total if total else None)


def _ret_cases(rows: Cells, total: int) -> tuple[Case, ...]:
    pairs = zip(rows[::3], rows[1::3], strict=True)
    return tuple(
        _case(None, bci & 0xFFFF, count, total) for bci, count in pairs if bci & _NO_BCI != _NO_BCI
    )
