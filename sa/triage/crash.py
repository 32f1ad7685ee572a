"""What killed a VM: the first signal, the thread that took it, and what that thread was doing."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import TypeVar

from sa.ci.compilation import Compilation, compilations
from sa.errors import (
    CollectionUnderWay,
    Damaged,
    Unsupported,
    give_notices,
    incomplete,
    withhold_notices,
)
from sa.gc.moving import while_held
from sa.hotspot.layouts.fatal_error import FatalError
from sa.hotspot.vm import HotSpot
from sa.runtime.events import Event, recent_events
from sa.runtime.java_thread import FATAL_SIGNALS, JavaThread, killed_thread, reporting_thread
from sa.schema import SHOWN, Key, json_form, only
from sa.stacks.dump import dump_of_one
from sa.stacks.results import JavaFrame, NativeFrame, ThreadStack
from sa.target.base import NativeThread
from sa.target.core import Core
from sa.target.disassembler import MachineInstruction
from sa.target.signals import Signal, parse_signal, signal_name
from sa.triage.access import Access
from sa.triage.out_of_memory import verb_after
from sa.triage.pointees import Register
from sa.triage.recursion import Recursion

T = TypeVar("T")
_NT_SIGINFO = 0x53494749
# The frames through which the VM reports an error that it found itself.
_REPORTERS = ("VMError::", "report_")


def _part(whole: str, name: str) -> Key:
    return Key(of=whole, via=attrgetter(name))


@json_form(
    signal_info=None,
    code=_part("signal_info", "code_name"),
    address=_part("signal_info", "fault_address"),
    sender_pid=_part("signal_info", "sender_pid"),
    thread=_part("thread", "name"),
    tid=_part("thread", "tid"),
    compiling=Key(via=only("class", "name", "signature", "id", "tier", "osr_bci", "inline_tree")),
    target=None,
    next_command="next",
    is_stack_overflow=SHOWN,
)
@dataclass(frozen=True)
class Crash:
    """How a VM died."""

    signal: str | None  # such as "SIGSEGV"; None for an error that the VM found itself
    signal_info: Signal | None  # with the fault's address, or the sender
    message: str | None  # of an error that the VM found itself, such as a failed guarantee
    source: str | None  # that error's file and line in HotSpot
    thread: ThreadStack | None
    frames: list[JavaFrame | NativeFrame]  # of that thread, without those that report the error
    pc: int | None
    compiling: Compilation | None
    events: list[Event] | None
    target: str  # the pid or the core's path, as a command takes it
    # What `with_details` adds. Each is None where the target cannot tell.
    registers: list[Register] | None = None  # at the moment of the signal
    instruction: MachineInstruction | None = None  # at the pc
    access: Access | None = None  # of a SIGSEGV or SIGBUS
    recursions: list[Recursion] = field(default_factory=list)  # among the frames
    related_events: list[Event] | None = None  # those that bear on the crash

    @property
    def is_stack_overflow(self) -> bool:
        return self.access is not None and self.access.kind == "stack_guard"

    @property
    def next_command(self) -> str:
        """What to run next, quoted for a shell."""
        verb, *rest = self._next_words()
        target = "CORE" if self.target.startswith("/dev/fd/") else self.target  # a pipe, now gone
        return shlex.join(["sa", verb, target, *rest])

    def _next_words(self) -> list[str]:
        newest = self.frames[0] if self.frames else None
        if self.compiling:
            return ["replay", "--bundle", "replay"]
        if words := verb_after(self.message):
            return words
        if isinstance(newest, JavaFrame) and newest.tier:
            java = (each for each in self.frames if isinstance(each, JavaFrame))
            compiled = next(each for each in java if each.kind == "compiled")
            return ["disasm", f"{compiled.class_name}.{compiled.name}"]
        return ["threads", "--native"]


def describe_crash(vm: HotSpot, error: FatalError | None) -> Crash:
    last = killed_thread(vm)
    read_stacks = partial(while_held, vm, lambda: _stacks(vm, error, last))
    with withhold_notices() as notices:
        stacks = _optional("the crashed thread's stack", read_stacks) or []
    # Such a thread, as of the collector, is described without any Java object.
    is_native = bool(stacks) and stacks[0].kind == "native"
    give_notices([it for it in notices if not (is_native and isinstance(it, CollectionUnderWay))])
    frames = [frame for each in reversed(stacks) for frame in each.mixed_frames or ()]
    is_internal = error is not None and error.signal is None
    start, info = (_after_report(frames), None) if is_internal else _after_signal(frames)
    if not (info or error) and last:
        info = _last_signal(vm)
    number = info.number if info else error.signal if error else last and last.signal
    read_compilations = list if is_native else partial(compilations, vm)
    in_flight: list[Compilation] = _optional("the compilation in flight", read_compilations) or []
    newest = frames[start] if start < len(frames) else None
    return Crash(
        signal_name(number) if number else None,
        info,
        error.message if error else None,
        error.source if error else None,
        stacks[0] if stacks else None,
        frames[start:],
        (info and info.pc) or (newest.pc if isinstance(newest, NativeFrame) else None),
        next((each for each in in_flight if each.crashed), None),
        _optional("the list of the VM's last events", lambda: recent_events(vm)),
        str(vm.target.pid) if vm.target.is_live else vm.target.name,
    )


def _stacks(vm: HotSpot, error: FatalError | None, last: NativeThread | None) -> list[ThreadStack]:
    """Of the thread that reported the error, or else of the one that was killed."""
    crashed = last
    if address := error.thread if error else reporting_thread(vm):
        holds = JavaThread(vm, address).stack_holds
        natives = vm.target.threads()
        crashed = next(
            (each for each in natives if each.registers and holds(each.registers.sp)), last
        )
    if crashed is None:
        raise Damaged("no thread can be tied to the error")
    return dump_of_one(vm, crashed)


def _after_signal(frames: list[JavaFrame | NativeFrame]) -> tuple[int, Signal | None]:
    """The oldest fatal signal is the cause: writing the error report may raise more."""
    for index, frame in reversed(list(enumerate(frames))):
        if isinstance(frame, NativeFrame) and frame.signal and frame.signal.number in FATAL_SIGNALS:
            return index + 1, frame.signal
    return 0, None


def _after_report(frames: list[JavaFrame | NativeFrame]) -> int:
    symbols = [frame.symbol if isinstance(frame, NativeFrame) else None for frame in frames]
    reporters = [n for n, name in enumerate(symbols) if name and name.startswith(_REPORTERS)]
    return reporters[-1] + 1 if reporters else 0


def _last_signal(vm: HotSpot) -> Signal | None:
    notes = vm.target.core_notes(_NT_SIGINFO, 24) if isinstance(vm.target, Core) else []
    return parse_signal(notes[0]) if notes else None


def _optional(what: str, read: Callable[[], T]) -> T | None:
    try:
        return read()
    except (Damaged, Unsupported) as error:
        incomplete(f"{what} is missing: {error.cause}")
        return None
