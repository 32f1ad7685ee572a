"""What a thread dump is made of. It is plain data, which stays good when the VM has moved on."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, NamedTuple

from sa.oops.method_names import MethodName
from sa.schema import ITSELF, SHOWN, SPREAD, Key, finite, if_set, json_form, keys_of, shared
from sa.target.signals import Signal

LOCKED, ELIMINATED = "locked", "eliminated"
ENTERING, PARKING = "waiting to lock", "parking to wait for"
WAITING, REENTERING = "waiting on", "waiting to re-lock in wait()"
INITIALIZING = "waiting on the Class initialization monitor for"


class ObjectRef(NamedTuple):
    """A Java object that a frame or a thread holds."""

    address: int | None  # None if the compiler did away with the object
    class_name: str | None  # None if it cannot be read
    detail: str | None = None  # the text of a String, or the name of the class that a Class is


@json_form(object=SPREAD)
class Lock(NamedTuple):
    """What a thread does with the lock of an object."""

    action: str  # in jstack's words: one of the seven above
    object: ObjectRef


@json_form(value=Key(via=finite))
class Local(NamedTuple):
    """A local variable of a frame."""

    slot: int
    name: str | None  # None unless the class was compiled with -g
    value: bool | int | float | str | ObjectRef | None  # a str is a char, and None is null


@shared
@json_form(references=None, locals=if_set("locals"))
class JavaFrame(NamedTuple):
    """One call of a Java method. An inlined one has a frame of its own here."""

    method: MethodName
    source_file: str | None
    module: str | None  # such as "java.base@21.0.1"
    is_native: bool
    bci: int | None
    line: int | None
    tier: int = 0  # 0 in the interpreter, and in the wrapper of a native method
    kind: Literal["interpreted", "compiled", "inlined"] = "interpreted"  # inlined into the next
    locks: tuple[Lock, ...] = ()
    locals: tuple[Local, ...] | None = None  # on request, those that the VM still has
    references: tuple[int, ...] = ()  # on request, the addresses of the objects that it holds

    @property
    def class_name(self) -> str:
        return self.method.class_name

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def signature(self) -> str:
        return self.method.signature

    def __str__(self) -> str:
        """The frame as in a stack trace."""
        place = self.source_file or "Unknown Source"
        if self.is_native:
            place = "Native Method"
        elif self.source_file and self.line is not None:
            place += f":{self.line}"
        return f"{self.class_name}.{self.name}({f'{self.module}/' if self.module else ''}{place})"


@json_form(
    signal=Key(via=attrgetter("name")),
    kind=SHOWN,
    source_file=if_set("source_file"),
    line=if_set("line"),
)
class NativeFrame(NamedTuple):
    """A frame of C or C++ code, or of a stub that the VM generated."""

    pc: int
    library: str | None  # None for a stub
    library_offset: int | None
    symbol: str | None
    symbol_offset: int | None
    signal: Signal | None = None  # set on the frame between a handler and what it interrupted
    source_file: str | None = None  # in a crash, if there is DWARF
    line: int | None = None

    @property
    def kind(self) -> Literal["native", "stub", "signal"]:
        return "signal" if self.signal else "native" if self.library else "stub"

    def __str__(self) -> str:
        if self.signal:
            return f"<handler of {self.signal.name}>"
        offset = "" if self.symbol_offset is None else f"{self.symbol_offset:+#x}"
        symbol = f"{self.symbol}{offset}" if self.symbol else ""
        library = f"[{self.library}{self.library_offset or 0:+#x}]" if self.library else ""
        source = f" ({self.source_file}:{self.line})" if self.source_file else ""
        return f"{symbol} {library}{source}".strip() or f"{self.pc:#x}"


@json_form(thread=Key(via=attrgetter("label")), retaken=if_set("retaken"))
class Obstacle(NamedTuple):
    """A thread that another waits for, other than as the living owner of what it awaits."""

    # An "owner" has ended or holds `retaken`. A "writer" is ahead in a read lock's queue, and a
    # "runner" runs a task.
    role: Literal["owner", "reader", "writer", "initializer", "joined", "runner"]
    thread: "ThreadStack"
    retaken: ObjectRef | None = None  # the lock of a condition on which the waiter was signalled


class QueuedTask(NamedTuple):
    """A task for whose result a worker waits, in the queue of the worker's own pool."""

    pool: ObjectRef
    task: ObjectRef
    position: int  # from 1


def _awaited_keys(thread: "ThreadStack") -> dict[str, object] | None:
    holder = thread.blocked_by
    return keys_of(thread.awaits) | {"held_by": holder and holder.label} if thread.awaits else None


@json_form(
    carrier=Key(via=attrgetter("label")),
    awaits=Key(of=ITSELF, via=_awaited_keys),
    mixed_frames=if_set("mixed_frames"),
    registers=if_set("registers"),
    is_complete=SHOWN,
    object_address=None,
    blocked_by=None,
    carries=None,
    queued_task=None,
    parallelism=None,
    activity=None,
    last_java_sp=None,
    awaited_monitor=None,
)
@dataclass(eq=False)
class ThreadStack:
    """A thread, with its frames and the locks that it holds and waits for."""

    name: str | None
    kind: Literal["platform", "virtual", "native"]  # a native one cannot run Java code
    state: str | None = None  # of Thread.State
    state_detail: str | None = None  # "sleeping", "parking" or "on object monitor"
    vm_state: str | None = None  # "in_Java", "in_native", "in_vm", "blocked" and so on
    id: int | None = None  # Thread.threadId()
    tid: int | None = None  # the operating system's
    address: int | None = None  # of the VM's Thread
    object_address: int | None = None  # of the java.lang.Thread
    is_daemon: bool | None = None
    priority: int | None = None
    frames: list[JavaFrame] = field(default_factory=list, repr=False)  # innermost first
    # On request, the same frames with the native ones between them.
    mixed_frames: list[JavaFrame | NativeFrame] | None = field(default=None, repr=False)
    awaits: Lock | None = None
    blocked_by: "ThreadStack | None" = field(default=None, repr=False)  # who holds that lock
    # The java.util.concurrent locks that it holds and that another thread waits for.
    synchronizers: list[ObjectRef] = field(default_factory=list, repr=False)
    carrier: "ThreadStack | None" = field(default=None, repr=False)  # of a mounted virtual thread
    carries: "ThreadStack | None" = field(default=None, repr=False)
    problem: str | None = None  # why frames are missing
    # On request. Of a thread that a pause left asleep, only the pc and the stack pointer.
    registers: dict[str, int] | None = field(default=None, repr=False)
    waits_for: list[Obstacle] = field(default_factory=list, repr=False)
    queued_task: QueuedTask | None = field(default=None, repr=False)  # if all workers have one
    # Of a carrier, while a mounted thread waits: how many carriers its scheduler may keep at work.
    parallelism: int | None = field(default=None, repr=False)
    # What jstack's heading and its report of a deadlock have.
    activity: str | None = field(default=None, repr=False)  # where `state` does not tell
    last_java_sp: int = field(default=0, repr=False)
    awaited_monitor: int | None = field(default=None, repr=False)  # the VM's ObjectMonitor

    @property
    def label(self) -> str:
        """The name, or an id for a thread that has none."""
        return self.name or (f"#{self.id}" if self.id else f"thread {self.tid}")

    @property
    def is_complete(self) -> bool:
        return self.problem is None


def find_deadlocks(threads: list[ThreadStack]) -> list[list[ThreadStack]]:
    """Each cycle of threads in which one waits for a lock that the next holds."""
    cycles = []
    visited: set[ThreadStack] = set()
    for first in threads:
        path, thread = [], first
        while thread not in visited and thread.blocked_by:
            visited.add(thread)
            path.append(thread)
            thread = thread.blocked_by
        if thread in path:
            cycles.append(path[path.index(thread) :])
    return cycles


def group_threads(threads: list[ThreadStack]) -> list[list[ThreadStack]]:
    """Threads of the same kind, state and frames together, the largest group first."""
    groups: dict[object, list[ThreadStack]] = {}
    for thread in threads:
        frames = tuple(
            (frame.method.address, frame.line) if isinstance(frame, JavaFrame) else frame.pc
            for frame in thread.mixed_frames or thread.frames
        )
        key = (thread.kind, thread.state, thread.state_detail, thread.problem, frames)
        groups.setdefault(key, []).append(thread)
    return sorted(groups.values(), key=len, reverse=True)
