"""What a comparison of two moments is made of."""

from typing import Literal, NamedTuple

from sa.hotspot.flags import FlagValue
from sa.oops.method_names import MethodName
from sa.profiles.traps import Trap
from sa.schema import SPREAD, Key, finite, json_form
from sa.stacks.results import JavaFrame, Lock
from sa.why.finding import Finding

DiffPart = Literal["flags", "findings", "methods", "receivers", "deopts", "threads", "classes"]


@json_form(before=Key(via=finite), after=Key(via=finite))
class FlagChange(NamedTuple):
    """A -XX flag that has two values."""

    name: str
    before: FlagValue
    after: FlagValue


@json_form(finding=SPREAD)
class FindingChange(NamedTuple):
    """A finding of `why` that only one side has."""

    change: Literal["came", "went"]
    finding: Finding


class MethodChange(NamedTuple):
    """A method whose tier differs or, in one VM, whose counts grew."""

    method: MethodName
    tier_before: int
    tier_after: int
    invocation_count: int | None  # the growth; None for two VMs, whose counts have no common start
    backedge_count: int | None
    is_lower_bound: bool  # of the growth


class ReceiverChange(NamedTuple):
    """A call or a type check that ran on both sides, and saw other classes."""

    method: MethodName
    bci: int
    line: int | None
    before: tuple[str, ...]  # the classes that its profile names, most frequent first
    after: tuple[str, ...]
    had_others: bool  # more classes came than the profile has rows for
    has_others: bool


class DeoptChange(NamedTuple):
    """A method that lost its code more or less often, or trapped somewhere new."""

    method: MethodName
    discards_before: int
    discards_after: int
    new_traps: tuple[Trap, ...]


class UnmovedThread(NamedTuple):
    """A thread that is at the same place, in the same state, at both moments."""

    name: str
    id: int
    state: str | None
    awaits: Lock | None
    held_by: str | None  # the thread that holds that lock
    frames: list[JavaFrame]  # innermost first


class ClassGrowth(NamedTuple):
    """How many more live objects a class has, and how many more bytes they take."""

    name: str
    instances: int
    bytes: int


class Omission(NamedTuple):
    """Something that was not compared."""

    part: DiffPart
    reason: str


@json_form(seconds=Key(via=lambda seconds: round(seconds, 3)))
class Diff(NamedTuple):
    """What changed from one moment to another. A part that was not compared at all is None."""

    before: str  # the pid or the file
    after: str
    is_same_vm: bool
    seconds: float | None  # between the moments of one VM, where both times are known
    flags: list[FlagChange] | None
    findings: list[FindingChange] | None  # those that came first
    methods: list[MethodChange] | None  # those that fell to a lower tier first, then the hottest
    receivers: list[ReceiverChange] | None  # the hottest first
    deopts: list[DeoptChange] | None  # most new discards first
    threads: list[UnmovedThread] | None  # those that wait for another thread first
    classes: list[ClassGrowth] | None  # most bytes first
    left_out: list[Omission]
