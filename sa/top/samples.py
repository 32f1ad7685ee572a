"""What one interval showed."""

from typing import NamedTuple

from sa.oops.search import MethodName


class MethodRate(NamedTuple):
    method: MethodName
    calls: float  # a second
    loops: float  # backward jumps a second
    tier: int  # of its best code in use; 0 if it has none
    is_lower_bound: bool  # it also runs where nothing counts, or the VM cut a counter back


class NewCode(NamedTuple):
    id: int
    method: MethodName
    tier: int
    is_osr: bool
    size: int  # all that it takes in the code cache


class Deoptimization(NamedTuple):
    """A trap in a method or, without a reason, the loss of a method's tier 4 code."""

    class_name: str
    name: str
    signature: str | None  # None where the VM's log cuts it off, as the bci
    times: int
    reason: str | None = None
    bci: int | None = None


class CodeUse(NamedTuple):
    name: str
    used: int
    reserved: int


class QueueState(NamedTuple):
    name: str  # "C1", "C2" or "JVMCI"
    length: int
    compiling: list[MethodName]


class ThreadLoad(NamedTuple):
    tid: int
    name: str
    cpu: float  # 1.0 is one whole processor


class Sample(NamedTuple):
    time: float  # at its end, in seconds since 1970
    seconds: float
    methods: list[MethodRate]  # those whose counters moved, hottest first
    compilations: list[NewCode]  # those that finished, by compile id
    deoptimizations: list[Deoptimization]
    queues: list[QueueState] | None  # None if they cannot be found
    code_cache: list[CodeUse]
    threads: list[ThreadLoad]  # those that ran, busiest first

    def __repr__(self) -> str:
        return f"<Sample of {self.seconds:.2f} s, {len(self.methods)} active methods>"
