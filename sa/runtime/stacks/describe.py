"""From the copy of one thread to its frames."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.runtime.java_thread import JavaThread
from sa.runtime.stacks.capture import ObjectMonitor, ThreadCopy
from sa.runtime.stacks.continuations import ENTER
from sa.runtime.stacks.parked import InstanceSearch
from sa.runtime.stacks.results import LOCKED, JavaFrame, Lock
from sa.runtime.stacks.sites import INTERPRETED, Sites
from sa.runtime.stacks.values import Context, FrameValues, frame_values, lock_object
from sa.runtime.stacks.walk import Frame, Position, ReturnBarrier, Walker, anchored
from sa.target.stack import Cpu, Stack

_LOCK_BITS, _STACK_LOCKED, _INFLATED = 3, 0, 2
_BIAS_BITS, _BIASED, _BIAS_ALIGNMENT = 7, 5, 2048


class Options(NamedTuple):
    native: bool = False
    locals: bool = False
    references: bool = False
    parked_virtual: bool = True
    find_instances: InstanceSearch | None = None


class Walk(NamedTuple):
    """Physical frames, and why the rest of them is missing."""

    frames: list[Frame]
    problem: str | None = None


def collect(frames: Iterator[Frame]) -> Walk:
    found: list[Frame] = []
    try:
        found.extend(frames)
    except Damaged as error:
        return Walk(found, error.cause)
    return Walk(found)


def walk_thread(sites: Sites, thread: JavaThread, copy: ThreadCopy) -> tuple[Walk, Walk | None]:
    """The thread's own frames, and those of the virtual thread that it carries."""
    walker = Walker(sites, thread.address)
    stack, continuation = copy.stack, copy.continuation
    frames: list[Frame] = []
    try:
        if stack is not None:
            frames, position = _start(sites, walker, thread, copy, stack)
            frames.extend(walker.frames(stack, position))
        elif thread.state == "in_Java":
            raise Damaged("it is running, and its registers are not known")
    except ReturnBarrier as barrier:
        if not (continuation and stack):
            return Walk(frames, barrier.cause), None
        older = collect(continuation.frames(walker))
        carrier = collect(continuation.carrier_frames(sites, walker, stack, barrier.sp))
        return carrier, Walk(frames + older.frames, older.problem)
    except Damaged as error:
        return _split(Walk(frames, error.cause), copy, walker)
    return _split(Walk(frames), copy, walker)


def _split(walk: Walk, copy: ThreadCopy, walker: Walker) -> tuple[Walk, Walk | None]:
    if not copy.continuation:
        return walk, None
    names = [frame.site.frames[0].name if frame.site.frames else "" for frame in walk.frames]
    entry = names.index(ENTER) if ENTER in names else -1
    if entry < 0 and walk.problem:  # it broke off before the carrier's frames
        return Walk([], walk.problem), walk
    carrier = Walk(walk.frames[entry + 1 :], walk.problem)
    if any(names[: max(entry, 0)]):
        return carrier, Walk(walk.frames[:entry])
    # It is being mounted or unmounted, and all its frames are in the heap.
    return carrier, collect(copy.continuation.frames(walker))


def _start(
    sites: Sites, walker: Walker, thread: JavaThread, copy: ThreadCopy, stack: Stack
) -> tuple[list[Frame], Position | None]:
    if thread.deoptimizing:
        raise Damaged("its newest frames are being rebuilt for a deoptimization")
    noted = anchored(copy.anchor, stack) if copy.anchor else None
    registers, state = copy.registers, thread.state
    if registers is None or registers.sp not in stack:
        return [], noted
    if state.startswith("in_Java"):
        is_unnoted = not noted or sites.is_generated(registers.pc)
    else:  # the note is also clear for a moment in the VM, around a call of Java code from there
        has_called_java = sites.entry_return.to_bytes(8, "little") in stack.data
        is_unnoted = not noted and state.startswith("in_vm") and has_called_java
    if is_unnoted:
        from sa.runtime.stacks.running import find_start  # it loads the disassembler

        if start := find_start(sites, walker, Cpu.of(sites.vm.target.arch, stack, registers)):
            return start
        if not noted:
            raise Damaged(f"it was caught at {registers.pc:#x}, where its frame cannot be made out")
    return [], noted


class Describer:
    def __init__(self, sites: Sites, options: Options, copy: ThreadCopy | None = None) -> None:
        self._sites = sites
        self._options = options
        self._copy = copy
        self._thread_address = copy.thread.address if copy and copy.thread else 0
        self.problem: str | None = None

    def describe(self, frames: list[Frame]) -> list[tuple[JavaFrame, ...]]:
        """For each physical frame, the methods that it stands for."""
        monitors = self._sites.layout.monitors
        wants_values = self._options.locals or self._options.references
        described, callee = [], None
        for frame in frames:
            site = frame.site
            try:
                has_locks = site.has_monitors or (
                    site.kind == INTERPRETED and frame.pointer(monitors) != frame.fp + monitors
                )
                is_plain = not (site.frames and (has_locks or wants_values))
                described.append(site.frames if is_plain else self._with_values(frame, callee))
            except Damaged as error:
                described.append(site.frames)
                what = f"the locks and values of {site.frames[0]} cannot be read: {error.cause}"
                self.problem = self.problem or what
            callee = frame
        return described

    def _with_values(self, frame: Frame, callee: Frame | None) -> tuple[JavaFrame, ...]:
        values = frame_values(Context(self._sites, self._thread_address, frame, callee))
        options = self._options
        # What a running frame holds may be halfway to its slot.
        has_locals = options.locals and not frame.is_running
        return tuple(
            java._replace(
                locks=tuple(self._held(values, depth) if frame.is_running else values.locks(depth)),
                locals=tuple(values.locals(depth)) if has_locals else (),
                references=self._references(values, depth, frame) if options.references else (),
            )
            for depth, java in enumerate(frame.site.frames)
        )

    def _references(self, values: FrameValues, depth: int, frame: Frame) -> tuple[int, ...]:
        found = list(values.references(depth))
        if frame.is_running and not depth and self._copy and self._copy.registers:
            found += values.candidates(list(self._copy.registers.named.values()))
        return tuple(dict.fromkeys(filter(None, found)))

    def _held(self, values: FrameValues, depth: int) -> Iterator[Lock]:
        """A running frame's monitors, as far as the objects themselves confirm them."""
        with suppress(Damaged):
            for each in values.monitors(depth):
                if isinstance(each, int) and self._holds(each):
                    yield Lock(LOCKED, lock_object(self._sites.vm, each))

    def _holds(self, address: int) -> bool:
        vm, copy = self._sites.vm, self._copy
        if not (copy and (thread := copy.thread)):
            return False
        if address in copy.lightweight_locks:
            return True
        mark = vm.target.word(address)
        if mark & _LOCK_BITS == _INFLATED:
            owner = ObjectMonitor(vm, mark - _INFLATED).owner
            return owner == thread.address or thread.stack_holds(owner)
        if mark & _BIAS_BITS == _BIASED:
            return mark & -_BIAS_ALIGNMENT == thread.address
        return mark & _LOCK_BITS == _STACK_LOCKED and thread.stack_holds(mark)
