"""All that a thread dump copies while the VM is paused. The rest is read once it runs again."""

from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from sa.errors import Damaged, Unreadable, bounded
from sa.hotspot.layouts.frames import monitors_hold_weak_handles
from sa.hotspot.layouts.thread_dump import activity_of, last_words
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.klass import InstanceKlass, klass_at
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from sa.runtime.java_thread import Anchor, JavaThread, java_threads
from sa.stacks.continuations import Continuation, copy_continuation
from sa.stacks.results import ENTERING, PARKING, REENTERING, WAITING
from sa.stacks.thread_objects import BLOCKED, PARKED, RUNNABLE, thread_fields
from sa.target.arch import Registers
from sa.target.base import NativeThread, Target
from sa.target.guards import LARGE_FRAME, MAX_STACK, readable_part, stack_in_use, stack_mapping
from sa.target.memory import Row
from sa.target.stack import Stack
from sa.types import integer, per_vm

if TYPE_CHECKING:
    from sa.stacks.signal_stack import SignalHandler

_NEWEST_PART = 1 << 16
_RED_ZONE = 128  # below the stack pointer, where a function's last instructions still read
OWNER = "exclusiveOwnerThread"


class ObjectMonitor(VmRecord, ctype="ObjectMonitor"):
    owner = integer("_owner", code="Q")  # a thread, a place on its stack, or its id
    _object = integer("_object", code="Q")

    @property
    def object_address(self) -> int:
        model = object_model(self.vm)
        if monitors_hold_weak_handles(self.vm):
            return self._object and model.load_root(self._object)
        return model.resolve(self._object)


class Wait(NamedTuple):
    action: str
    object_address: int
    owner: int = 0  # `ObjectMonitor.owner` or, when parking, the owner's java.lang.Thread
    owner_source: int = 0  # the ObjectMonitor or, when parking, the field that has the owner


@dataclass
class ThreadCopy:
    thread: JavaThread | None  # None for a thread that cannot run Java code
    native: NativeThread | None = None
    tid: int | None = None
    anchor: Anchor | None = None
    stack: Stack | None = None
    object_address: int = 0
    status: int | None = None  # Thread.threadStatus
    wait: Wait | None = None
    lightweight_locks: list[int] = field(default_factory=list)
    virtual_thread: int = 0
    continuation: Continuation | None = None
    problem: str | None = None
    handler: "SignalHandler | None" = None  # of a signal, if it runs on another stack
    activity: str | None = None  # where Java's state does not tell what the VM has it do
    last_words: Row | None = ()  # of the JavaThread; None if an old snapshot lacks them

    @property
    def registers(self) -> Registers | None:
        """Those that belong to `stack`."""
        return self.handler.interrupted if self.handler else self.native and self.native.registers


def capture(vm: HotSpot, natives: list[NativeThread], *, with_native: bool) -> list[ThreadCopy]:
    """A copy of each thread's stack and state.

    `with_native` also takes the native frames, and the threads that have no others.
    """
    return copy_threads(vm, java_threads(vm), natives, with_native=with_native)


def copy_threads(
    vm: HotSpot, threads: list[JavaThread], natives: list[NativeThread], *, with_native: bool
) -> list[ThreadCopy]:
    copies = [ThreadCopy(thread) for thread in threads]
    strangers = _match(copies, natives)
    for copy in copies:
        if thread := copy.thread:
            try:
                _copy_stack(thread, copy, with_native)
            except Damaged as error:
                copy.problem = error.cause
            try:
                _copy_state(thread, copy)
            except Damaged as error:
                copy.problem = copy.problem or error.cause
    if with_native:
        copies += [_copy_native_thread(vm.target, native) for native in strangers]
    return copies


def _copy_native_thread(target: Target, native: NativeThread) -> ThreadCopy:
    copy = ThreadCopy(None, native, native.tid)
    try:
        if native.registers:
            if not (span := stack_in_use(target, native.registers, _RED_ZONE)):
                raise Damaged(f"its stack pointer {native.registers.sp:#x} is in no mapping")
            low, high = span
            if target.truncation:
                copy.stack = read_stack(target, low, high)
            else:  # it ends at the guard of the next stack, if they share the mapping
                copy.stack = _checked(target, Stack(low, readable_part(target, low, high)))
    except Damaged as error:
        copy.problem = error.cause
    return copy


def read_stack(target: Target, low: int, high: int) -> Stack:
    low &= ~7
    try:
        data = target.read(low, bounded(high - low, MAX_STACK, "the depth of a stack"))
    except Unreadable:  # it may have overflowed into its guard, which the VM may have opened since
        starts = (start for start, _ in target.held(low, min(high, low + LARGE_FRAME)))
        mappings = (target.mapping_at(start) for start in starts)
        usable = (it.start for it in mappings if it and "w" in it.permissions)
        if (start := next(usable, low)) <= low:
            raise
        low, data = start, target.read(start, high - start)
    return _checked(target, Stack(low, data))


def _checked(target: Target, stack: Stack) -> Stack:
    """The newest part of a real stack is never all zeros, unless a large frame overflowed it."""
    if not target.is_live and stack.data and not any(stack.data[:_NEWEST_PART]):
        if (mapping := stack_mapping(target, stack.low)) and stack.low <= mapping.start:
            return stack
        raise Damaged(
            "the core has zeros in its place. An old gdb leaves them after the guard pages of "
            "glibc 2.42: take the core with `sa snapshot` or from the kernel"
        )
    return stack


def _match(copies: list[ThreadCopy], natives: list[NativeThread]) -> list[NativeThread]:
    """Give each copy its registers, and return the threads that are left.

    Stack pointers decide first, since a core may number its threads as the VM does not.
    """
    stacks = []
    for copy in copies:
        try:
            if (thread := copy.thread) and thread.stack_base:
                stacks.append((thread.stack_base - thread.stack_size, thread.stack_base, copy))
                copy.tid = thread.tid
        except Damaged as error:
            copy.problem = error.cause
    stacks.sort(key=lambda each: each[0])
    lows = [low for low, _, _ in stacks]
    left = {}
    for native in natives:
        sp = native.registers.sp if native.registers else 0
        index = bisect_right(lows, sp) - 1
        if index >= 0 and sp < stacks[index][1]:
            stacks[index][2].native = native
        else:
            left[native.tid] = native
    for copy in copies:
        copy.native = copy.native or left.pop(copy.tid or 0, None)
    return list(left.values())


def is_away(thread: JavaThread) -> bool:
    """Whether it has left a note of its last Java frame, so that its registers do not matter."""
    return thread.state.startswith(("in_native", "blocked", "new"))


def _copy_stack(thread: JavaThread, copy: ThreadCopy, with_native: bool) -> None:
    anchor = copy.anchor = thread.anchor
    lows = [anchor.sp - 16] if anchor.sp else []
    registers = copy.registers
    if registers and with_native and not thread.stack_holds(registers.sp):
        from sa.stacks.signal_stack import handler_of  # it loads pyelftools

        if handler := handler_of(thread, registers):
            with suppress(Unreadable):  # an old snapshot has only the Java frames of its stack
                low = max(handler.interrupted.sp - _RED_ZONE, thread.stack_base - thread.stack_size)
                copy.stack = read_stack(thread.vm.target, low, thread.stack_base)
                copy.handler = handler
                return
    if registers and (with_native or not is_away(thread)):
        end = thread.stack_base - thread.stack_size
        if end - LARGE_FRAME <= registers.sp < thread.stack_base:
            lows.append(max(registers.sp - _RED_ZONE, end))
    if lows:
        copy.stack = read_stack(thread.vm.target, min(lows), thread.stack_base)


def _copy_state(thread: JavaThread, copy: ThreadCopy) -> None:
    if not (own := thread.object_address):
        return
    vm = thread.vm
    copy.object_address = own
    status = copy.status = thread_fields(vm).status(own)
    current = thread.mounted_address or own
    if current != own:
        copy.virtual_thread = current
        copy.continuation = copy_continuation(JavaObject(vm, current))
    copy.wait = wait_of(thread, status, current)
    if thread.state == "in_Java":
        copy.lightweight_locks = thread.lightweight_locks()
    if status & RUNNABLE or (copy.wait and copy.wait.action == REENTERING):
        with suppress(Unreadable):
            copy.activity = activity_of(vm, thread.raw(JavaThread.os_thread))
    if status & RUNNABLE and thread.state == "blocked" and copy.stack:
        copy.last_words = None
        with suppress(Unreadable):
            copy.last_words = last_words(vm, thread.address)


def wait_of(thread: JavaThread, status: int, current: int) -> Wait | None:
    """The monitor or lock that a thread waits for, if any.

    `current` is its java.lang.Thread, or that of the virtual thread which it carries.
    """
    if monitor := thread.pending_monitor or thread.waiting_monitor:
        action = ENTERING if thread.pending_monitor else REENTERING if status & BLOCKED else WAITING
        record = ObjectMonitor(thread.vm, monitor)
        return Wait(action, record.object_address, record.owner, monitor)
    return parked_on(thread.vm, current) if status & PARKED else None


def parked_on(vm: HotSpot, thread: int) -> Wait | None:
    if not (blocker := thread_fields(vm).blocker(thread)):
        return None
    model, offsets = object_model(vm), _owner_offsets(vm)
    if (klass := model.klass_of(blocker)) not in offsets:
        found = klass_at(vm, klass)
        fields = found.instance_fields if isinstance(found, InstanceKlass) else {}
        offsets[klass] = fields[OWNER].offset if OWNER in fields else 0
    slot = offsets[klass] and blocker + offsets[klass]
    return Wait(PARKING, blocker, slot and owner_of(vm, PARKING, slot), slot)


def owner_of(vm: HotSpot, action: str, source: int) -> int:
    """The value that `Wait.owner` has now."""
    return object_model(vm).load(source) if action == PARKING else ObjectMonitor(vm, source).owner


@per_vm
def _owner_offsets(vm: HotSpot) -> dict[int, int]:
    """A cache by class of where its objects name the thread that owns them, or 0."""
    return {}
