"""From what the pause copied to the threads of a dump."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.stacks.capture import ThreadCopy, Wait
from sa.stacks.describe import Describer, Options
from sa.stacks.locks import find_owners, show_wait, unknown_owner
from sa.stacks.obstacles import Decoded, Obstacles
from sa.stacks.parked import ParkedCopy
from sa.stacks.pools import awaits_future
from sa.stacks.results import (
    ENTERING,
    INITIALIZING,
    LOCKED,
    PARKING,
    WAITING,
    JavaFrame,
    Lock,
    ObjectRef,
    Obstacle,
    ThreadStack,
)
from sa.stacks.sites import shared_sites
from sa.stacks.thread_objects import (
    BLOCKED,
    IN_OBJECT_WAIT,
    PARKED,
    state_of,
    thread_fields,
)
from sa.stacks.thread_walk import SWITCHING, Walk, collect, walk_thread
from sa.stacks.values import FrameContext, frame_values, lock_object
from sa.stacks.walk import Frame, Walker

if TYPE_CHECKING:
    from sa.stacks.chunk_maps import PlainChunks
    from sa.stacks.native import NativeFrames

_OTHER_WAITS = ("waitForReferencePendingList", "wait", "wait0", "park")


class Decoder:
    def __init__(self, vm: HotSpot, options: Options) -> None:
        self._vm = vm
        self._options = options
        self._sites = shared_sites(vm)
        self._fields = thread_fields(vm)
        self._waits: dict[ThreadStack, Wait] = {}
        self._copies: dict[ThreadStack, ThreadCopy] = {}
        self._parked_frames: dict[ThreadStack, list[Frame]] = {}
        self._names: dict[int, str] = {}
        self._locks: dict[int, ObjectRef] = {}
        self._in_vm: list[ThreadStack] = []  # they wait, though Java takes them for runnable
        self.unchecked: dict[str, str] = {}  # by kind of diagnosis, why its evidence is missing

    def decode(
        self, copies: list[ThreadCopy], parked: Iterable[ParkedCopy] = ()
    ) -> list[ThreadStack]:
        threads = []
        for copy in copies:
            threads += self._platform(copy.thread, copy) if copy.thread else [self._native(copy)]
        threads += sorted(map(self._parked, parked), key=lambda thread: thread.id or 0)
        if self._in_vm:
            self._note_class_waits()
        find_owners(threads, self._waits, self._copies)
        return threads

    def find_obstacles(self, threads: list[ThreadStack]) -> None:
        decoded = Decoded(threads, self._waits, self._copies, self._parked_frames)
        Obstacles(self._vm, decoded, self.unchecked).find()

    def _note_class_waits(self) -> None:
        from sa.stacks.class_init import Initializations

        running = {copy.thread.address: it for it, copy in self._copies.items() if copy.thread}
        initializations = Initializations(self._vm, set(running))
        for thread in self._in_vm:
            copy, found = self._copies[thread], None
            try:
                found = initializations.awaited_by(copy)
                if found:
                    mirror = ObjectRef(
                        found.klass.mirror_address, "java.lang.Class", found.klass.name
                    )
                    thread.waits_for = [Obstacle("initializer", running[found.thread])]
                    show_wait(thread, Lock(INITIALIZING, mirror))
                    continue
                if copy.last_words is None:
                    raise Damaged(f'a part of the thread "{thread.label}" cannot be read')
            except Damaged as error:
                self.unchecked["class_init"] = error.cause
            self._note_wait(thread, copy.wait)

    def _platform(self, record: JavaThread, copy: ThreadCopy) -> list[ThreadStack]:
        thread = ThreadStack(None, "platform", tid=copy.tid, address=record.address)
        thread.problem = copy.problem
        self._identify(thread, copy.object_address, copy.status)
        if copy.anchor is None:
            return [thread]
        thread.vm_state, thread.activity = record.state, copy.activity
        thread.last_java_sp = copy.anchor.sp
        own, carried = walk_thread(self._sites, record, copy)
        current = thread
        if carried:
            current = thread.carries = ThreadStack(None, "virtual", carrier=thread)
            self._identify(current, copy.virtual_thread, copy.status)
            self._fill(current, carried, copy, is_newest=True)
            thread.state, thread.state_detail = "WAITING", None  # as Thread.getState() has it
        self._fill(thread, own, copy, is_newest=not carried)
        self._copies[current] = copy
        if _may_await_class(current, copy):
            self._in_vm.append(current)
        else:
            self._note_wait(current, copy.wait or _entering(current, copy.status))
        if current.awaits and awaits_future(current):
            self._parked_frames[current] = (carried or own).frames
        return [thread, current] if carried else [thread]

    def _native(self, copy: ThreadCopy) -> ThreadStack:
        name, address = self._native_frames.thread_name(copy)
        thread = ThreadStack(name, "native", tid=copy.tid, address=address, problem=copy.problem)
        self._fill(thread, Walk([]), copy, is_newest=True)
        return thread

    def _parked(self, copy: ParkedCopy) -> ThreadStack:
        thread = self._unmounted(copy)
        if self._vm.target.is_live and not thread.problem and _was_thawed(thread, copy.status):
            thread.problem = SWITCHING
        return thread

    def _unmounted(self, copy: ParkedCopy) -> ThreadStack:
        thread = ThreadStack(None, "virtual", problem=copy.problem)
        self._identify(thread, copy.address, copy.status)
        if (frames := self._plain_frames(copy)) is not None:
            thread.frames = frames
            self._note_wait(thread, copy.wait)
            if not (awaits_future(thread) and any(it.name == "runWorker" for it in frames)):
                return thread  # else its pool is found through the values in that frame
        walk = (
            collect(copy.continuation.frames(Walker(self._sites)))
            if copy.continuation
            else Walk([])
        )
        self._fill(thread, walk, None, is_newest=False)
        wait = copy.wait or _entering(thread, copy.status)
        if copy.status and copy.status & IN_OBJECT_WAIT:
            with suppress(Damaged):
                wait = unknown_owner(WAITING, self._receiver(walk))
        self._note_wait(thread, wait)
        if thread.awaits and awaits_future(thread):
            self._parked_frames[thread] = walk.frames
        return thread

    def _plain_frames(self, copy: ParkedCopy) -> list[JavaFrame] | None:
        """The frames of a thread of which nothing else is wanted."""
        options = self._options
        if options.native or options.locals or options.references or not copy.continuation:
            return None
        frames: list[JavaFrame] = []
        for chunk in copy.continuation.chunks:
            if (found := self._plain_chunks.frames(chunk)) is None:
                return None
            frames += found
        return None if (copy.status or 0) & IN_OBJECT_WAIT else frames

    @cached_property
    def _plain_chunks(self) -> "PlainChunks":
        from sa.stacks.chunk_maps import PlainChunks

        return PlainChunks(self._sites)

    def _receiver(self, walk: Walk) -> int:
        """The object waited on, from the newest frame of Object.wait that still has it."""
        for callee, frame in zip([None, *walk.frames], walk.frames, strict=False):
            if frame.site.frames and frame.site.frames[0].class_name == "java.lang.Object":
                for local in frame_values(FrameContext(self._sites, 0, frame, callee)).locals(0):
                    if local.slot == 0 and isinstance(local.value, ObjectRef):
                        return local.value.address or 0
        return 0

    def _identify(self, thread: ThreadStack, address: int, status: int | None) -> None:
        if status is not None:
            thread.state, thread.state_detail = state_of(status)
        if not address:  # it is still attaching
            return
        thread.object_address, fields = address, self._fields
        try:
            thread.name = fields.name(address, self._names)
            thread.id = fields.id(address)
            if thread.kind == "platform":
                thread.is_daemon = fields.is_daemon(address)
                thread.priority = fields.priority(address)
        except Damaged as error:
            # One that attaches through JNI runs its constructor on itself, and has no name yet.
            if status:
                thread.problem = thread.problem or error.cause

    def _fill(
        self, thread: ThreadStack, walk: Walk, copy: ThreadCopy | None, *, is_newest: bool
    ) -> None:
        describer = Describer(self._sites, self._options, copy)
        described = describer.describe(walk.frames)
        thread.frames = [frame for methods in described for frame in methods]
        gaps: list[str] = []
        if self._options.native:
            newest = copy if is_newest else None
            if self._options.registers and newest and newest.native and newest.native.registers:
                thread.registers = self._vm.target.arch.general(newest.native.registers.named)
            thread.mixed_frames = list(
                self._native_frames.interleave(newest, walk.frames, described, gaps)
            )
        problems = [thread.problem, walk.problem, describer.problem, *gaps]
        thread.problem = next(filter(None, problems), None)

    def _note_wait(self, thread: ThreadStack, wait: Wait | None) -> None:
        if not (wait and wait.object_address):
            return
        try:
            if not (target := self._locks.get(at := wait.object_address)):
                target = self._locks[at] = lock_object(self._vm, at)
        except Damaged as error:
            target = ObjectRef(wait.object_address, None)
            thread.problem = thread.problem or f"the lock that it awaits is lost: {error.cause}"
        self._waits[thread] = wait
        if wait.action != PARKING:
            thread.awaited_monitor = wait.owner_source or None
        show_wait(thread, Lock(wait.action, target))

    @cached_property
    def _native_frames(self) -> "NativeFrames":
        from sa.stacks.native import NativeFrames  # it loads pyelftools

        return NativeFrames(self._sites)


def _may_await_class(thread: ThreadStack, copy: ThreadCopy) -> bool:
    if copy.last_words == () or (copy.wait and copy.wait.action != WAITING) or not thread.frames:
        return False
    return thread.frames[0].name not in _OTHER_WAITS


def _was_thawed(thread: ThreadStack, status: int | None) -> bool:
    """Whether it woke between the reads of its state and of its frames, and so lacks the newest."""
    if not thread.frames:
        return bool(status and status & (PARKED | BLOCKED | IN_OBJECT_WAIT))
    return bool(status and status & PARKED) and "yield" not in thread.frames[0].name.lower()


def _entering(thread: ThreadStack, status: int | None) -> Wait | None:
    """A blocked thread that names no monitor is after the newest one in its frames."""
    newest = thread.frames[0].locks[:1] if thread.frames and status and status & BLOCKED else ()
    if not newest or newest[0].action != LOCKED:
        return None
    return unknown_owner(ENTERING, newest[0].object.address or 0)
