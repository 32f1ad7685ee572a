"""What one interval showed."""

from typing import NamedTuple

from sa.oops.search import MethodName
from sa.sampling.results import ThreadKind
from sa.sampling.stops import CollectionTime, SafepointTime
from sa.schema import Key, json_form


@json_form(calls="calls_per_second", loops="loops_per_second")
class MethodRate(NamedTuple):
    """How fast a method's counters grew."""

    method: MethodName
    calls: float  # a second
    loops: float  # backward jumps a second
    tier: int  # of its best code in use; 0 if it has none
    is_lower_bound: bool  # it also runs where nothing counts, or the VM cut a counter back


_SHARE = Key(via=lambda share: round(share, 4))


@json_form(own=_SHARE._replace(name="self"), total=_SHARE)
class MethodShare(NamedTuple):
    """A method's share of an interval's samples."""

    method: MethodName
    own: float  # with it as the newest Java frame
    total: float  # with it anywhere on the stack
    tier: int  # at which most of them found it
    line: int | None  # likewise


class SampledTime(NamedTuple):
    """Where the processor time of an interval went."""

    samples: int
    thread_kinds: dict[ThreadKind, float]  # the share of each
    methods: list[MethodShare]  # the largest own share first


class NewCode(NamedTuple):
    """A compilation that finished."""

    id: int
    method: MethodName
    tier: int
    is_osr: bool
    size: int  # all that it takes in the code cache


@json_form(times="count")
class Deoptimization(NamedTuple):
    """A trap in a method or, without a reason, the loss of a method's compiled code."""

    method: MethodName
    times: int
    reason: str | None = None
    bci: int | None = None


class CodeUse(NamedTuple):
    """How full one code heap is, in bytes."""

    name: str
    used: int
    reserved: int


class QueueState(NamedTuple):
    """What one compiler has to do."""

    name: str  # "C1", "C2" or "JVMCI"
    length: int
    compiling: list[MethodName]


@json_form(cpu=Key(via=lambda cpu: round(cpu, 3)))
class ThreadLoad(NamedTuple):
    """How much one thread ran."""

    tid: int
    name: str
    cpu: float  # 1.0 is one whole processor


@json_form(time=Key(via=lambda time: round(time, 3)), seconds=Key(via=lambda span: round(span, 6)))
class Sample(NamedTuple):
    """What a VM did in one interval."""

    time: float  # at its end, in seconds since 1970
    seconds: float
    methods: list[MethodRate]  # those whose counters moved, hottest first
    compilations: list[NewCode]  # those that finished, by compile id
    deoptimizations: list[Deoptimization]
    queues: list[QueueState] | None  # None if they cannot be found
    code_cache: list[CodeUse]
    threads: list[ThreadLoad]  # those that ran, busiest first
    sampled: SampledTime | None  # None without sampling
    collections: CollectionTime | None  # None for a collector that is not known
    safepoints: SafepointTime | None

    def __repr__(self) -> str:
        return f"<Sample of {self.seconds:.2f} s, {len(self.methods)} active methods>"
