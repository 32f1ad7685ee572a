"""What a recording is made of. It is plain data, which stays good when the VM has moved on."""

from typing import Literal, NamedTuple

from sa.oops.method_names import MethodName
from sa.schema import SHOWN, Key, json_form

FrameKind = Literal["interpreted", "compiled", "inlined", "native", "stub", "kernel", "gap"]
# "vm" is any other thread of the VM's own, and "native" one that the VM does not know.
ThreadKind = Literal["java", "compiler", "collector", "vm", "native"]
# "runnable" is awake without a processor. Only `wall` counts that and "waiting".
State = Literal["running", "runnable", "waiting"]
# A "cut" stack is deeper than what was copied, and a "broken" one could not be followed.
Ending = Literal["whole", "cut", "broken"]
SamplerKind = Literal["perf_events", "interrupts"]

_SECONDS = Key(via=lambda seconds: round(seconds, 3))


@json_form(symbol=None, name=SHOWN)
class SampledFrame(NamedTuple):
    """A call of a Java method or of other code. A "gap" stands for frames that are missing."""

    kind: FrameKind  # "inlined" is into the next frame
    method: MethodName | None = None
    line: int | None = None
    bci: int | None = None
    tier: int | None = None  # of a Java frame: 0 in the interpreter and for a native method
    symbol: str | None = None  # of a function or a stub, if it has a name
    library: str | None = None

    @property
    def name(self) -> str:
        """The method's or the function's own name, or else the library's in brackets."""
        return self.method.name if self.method else self.symbol or f"[{self.library or 'unknown'}]"


class SampledStack(NamedTuple):
    """A stack that one thread was found with, and how often."""

    thread: str  # for a virtual thread, its carrier
    thread_kind: ThreadKind
    state: State
    hits: int
    ending: Ending
    frames: tuple[SampledFrame, ...]  # innermost first


class HotInstruction(NamedTuple):
    """A pc in compiled code at which threads were found. The time went to what ran just before."""

    method: MethodName  # that was compiled
    compile_id: int
    address: int
    hits: int


class LockHolder(NamedTuple):
    """A thread that held a lock while others waited."""

    thread: str
    hits: int  # samples of the waiters


@json_form(method="wanted_in")
class LockWait(NamedTuple):
    """How long threads waited to get one lock."""

    class_name: str | None  # of the object; None if it cannot be read
    kind: Literal["monitor", "synchronizer"]  # the second is a java.util.concurrent lock
    hits: int
    holders: list[LockHolder]  # longest first; the rest of the time it had none that is known
    waiters: int  # how many threads
    method: MethodName | None  # where it was most waited for, outside the JDK if possible
    line: int | None


@json_form(seconds=_SECONDS, cpu_seconds=_SECONDS)
class Recording(NamedTuple):
    """Where a VM spent its time. A sample stands for 1/`rate` seconds of one thread."""

    seconds: float
    rate: int
    sampler: SamplerKind
    is_wall: bool
    ended_by: Literal["time", "interrupt", "exit"]
    samples: int  # the sum of the stacks' `hits`
    broken: int  # of those
    cut: int  # likewise
    lost: int  # beyond those: taken or due, but not looked at
    cpu_seconds: float  # that the process used meanwhile, by the kernel's own account
    has_kernel: bool  # time in the kernel is sampled too
    has_small_inlinees: bool  # the VM describes all its code, and not only safepoints
    is_thinned: bool  # rare stacks were merged with similar ones, to bound the memory
    stacks: list[SampledStack]  # the most frequent first
    instructions: list[HotInstruction]  # likewise
    locks: list[LockWait]  # likewise; only with `is_wall`

    def __repr__(self) -> str:
        return f"<Recording of {self.seconds:.1f} s, {self.samples:,} samples>"
