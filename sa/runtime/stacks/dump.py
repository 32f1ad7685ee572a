"""A thread dump: pause to copy, decode afterwards, and begin again if the VM moved things."""

import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from sa.errors import Damaged, incomplete
from sa.hotspot.vm import HotSpot
from sa.oops.moving import collection_state
from sa.oops.objects import JavaObject
from sa.runtime.java_thread import JavaThread
from sa.runtime.stacks import parked
from sa.runtime.stacks.capture import Capture, ThreadCopy, Wait, capture, parked_on
from sa.runtime.stacks.continuations import copy_continuation
from sa.runtime.stacks.describe import Describer, Options, Walk, collect, walk_thread
from sa.runtime.stacks.locks import find_owners, show_wait, unknown_owner
from sa.runtime.stacks.results import ENTERING, LOCKED, WAITING, Lock, ObjectRef, ThreadStack
from sa.runtime.stacks.sites import Sites
from sa.runtime.stacks.thread_objects import (
    BLOCKED,
    IN_OBJECT_WAIT,
    PARKED,
    TERMINATED,
    state_of,
    thread_fields,
)
from sa.runtime.stacks.values import Context, frame_values, lock_object
from sa.runtime.stacks.walk import Walker
from sa.target.base import NativeThread
from sa.types import per_vm

if TYPE_CHECKING:
    from sa.runtime.stacks.native import NativeFrames

_RUNNING_ATTEMPTS = 3
_COLLECTION_WAIT = 0.3  # seconds for each attempt; a hung VM may never finish its collection
_MAX_WARNINGS = 20


def thread_dump(vm: HotSpot, options: Options) -> list[ThreadStack]:
    threads = (
        _live_dump(vm, options) if vm.target.is_live else _decode(vm, _copy(vm, options), options)
    )
    _warn_of_gaps(threads)
    return threads


def dump_of_one(vm: HotSpot, native: NativeThread) -> list[ThreadStack]:
    """One thread of a paused VM with its native frames, then any virtual thread that it carries."""
    copies = capture(vm, [native], with_native=True).threads
    decoder = _Decoder(vm, Options(native=True, parked_virtual=False))
    threads = decoder.decode([copy for copy in copies if copy.native is native])
    _warn_of_gaps(threads)
    return threads


def _warn_of_gaps(threads: list[ThreadStack]) -> None:
    broken = [thread for thread in threads if thread.problem]
    for thread in broken[:_MAX_WARNINGS]:
        incomplete(f'the stack of "{thread.label}" is incomplete: {thread.problem}')
    if len(broken) > _MAX_WARNINGS:
        incomplete(f"the stacks of {len(broken) - _MAX_WARNINGS} more threads are incomplete")


def _live_dump(vm: HotSpot, options: Options) -> list[ThreadStack]:
    _rehearse(vm)
    sites = _shared_sites(vm)
    for _ in range(_RUNNING_ATTEMPTS):
        _await_collection(vm)
        with suppress(Damaged):
            copied = _copy(vm, options)
            threads = _decode(vm, copied, options)
            if not sites.are_current():
                sites.forget()
            elif collection_state(vm) == copied.collections and not copied.collections[1]:
                return threads
    # It collects faster than a dump is decoded, so hold it throughout. Most is known by now.
    _await_collection(vm)
    with vm.target.paused():
        if not sites.are_current():
            sites.forget()
        return _decode(vm, _copy(vm, options), options)


_shared_sites = per_vm(Sites)


@per_vm
def _rehearse(vm: HotSpot) -> None:
    """Learn the layouts and classes that the copying needs, so that the pause need not."""
    with suppress(Damaged):
        capture(vm, [], with_native=False)


def _await_collection(vm: HotSpot) -> None:
    deadline = time.monotonic() + _COLLECTION_WAIT
    while collection_state(vm)[1] and time.monotonic() < deadline:
        time.sleep(0.002)


def _copy(vm: HotSpot, options: Options) -> Capture:
    target = vm.target
    if target.is_live:  # threads and libraries may have come since they were listed
        vars(target).pop("mappings", None)
        vars(target).pop("modules", None) if options.native else None
    with target.paused():
        copied = capture(vm, target.threads(), with_native=options.native)
        sites = _shared_sites(vm)
        for copy in copied.threads:
            # No check of a return address covers the code that a thread is running.
            if copy.registers and sites.is_generated(copy.registers.pc):
                with suppress(Damaged):
                    sites.code_at(copy.registers.pc)
        return copied


def _decode(vm: HotSpot, copied: Capture, options: Options) -> list[ThreadStack]:
    return _Decoder(vm, options).decode(copied.threads)


class _Decoder:
    def __init__(self, vm: HotSpot, options: Options) -> None:
        self._vm = vm
        self._options = options
        self._sites = _shared_sites(vm)
        self._fields = thread_fields(vm)
        self._waits: dict[ThreadStack, Wait] = {}
        self._copies: dict[ThreadStack, ThreadCopy] = {}

    def decode(self, copies: list[ThreadCopy]) -> list[ThreadStack]:
        threads = []
        for copy in copies:
            threads += self._platform(copy.thread, copy) if copy.thread else [self._native(copy)]
        if self._options.parked_virtual:
            threads += self._parked_threads({thread.object_address for thread in threads})
        find_owners(threads, self._waits, self._copies)
        return threads

    def _platform(self, record: JavaThread, copy: ThreadCopy) -> list[ThreadStack]:
        thread = ThreadStack(None, "platform", tid=copy.tid, address=record.address)
        thread.problem = copy.problem
        self._identify(thread, copy.object_address, copy.status)
        if copy.anchor is None:
            return [thread]
        thread.vm_state = record.state
        own, carried = walk_thread(self._sites, record, copy)
        current = thread
        if carried:
            current = thread.carries = ThreadStack(None, "virtual", carrier=thread)
            self._identify(current, copy.virtual_thread, copy.status)
            self._fill(current, carried, copy, is_newest=True)
            thread.state, thread.state_detail = "WAITING", None  # as Thread.getState() has it
        self._fill(thread, own, copy, is_newest=not carried)
        self._copies[current] = copy
        self._note_wait(current, copy.wait or _entering(current, copy.status))
        return [thread, current] if carried else [thread]

    def _native(self, copy: ThreadCopy) -> ThreadStack:
        name, address = self._native_frames.thread_name(copy)
        thread = ThreadStack(name, "native", tid=copy.tid, address=address, problem=copy.problem)
        self._fill(thread, Walk([]), copy, is_newest=True)
        return thread

    def _parked_threads(self, known: set[int | None]) -> list[ThreadStack]:
        try:
            objects = parked.virtual_threads(self._vm)
        except Damaged as error:
            return [ThreadStack("parked virtual threads", "virtual", problem=error.cause)]
        threads = [self._parked(each) for each in objects if each.address not in known]
        return sorted(filter(None, threads), key=lambda thread: thread.id or 0)

    def _parked(self, found: JavaObject) -> ThreadStack | None:
        thread = ThreadStack(None, "virtual")
        try:
            status = parked.status_of(found)
            if not status or status & TERMINATED:
                return None
            self._identify(thread, found.address, status)
            if continuation := copy_continuation(found):
                walk = collect(continuation.frames(Walker(self._sites)))
                self._fill(thread, walk, None, is_newest=False)
            wait = parked_on(found) if status & PARKED else _entering(thread, status)
            if status & IN_OBJECT_WAIT and continuation:
                wait = unknown_owner(WAITING, self._receiver(walk))
            self._note_wait(thread, wait)
        except Damaged as error:
            thread.problem = thread.problem or error.cause
        return thread

    def _receiver(self, walk: Walk) -> int:
        """Of the newest interpreted or compiled frame of Object.wait that still has it."""
        for callee, frame in zip([None, *walk.frames], walk.frames, strict=False):
            if frame.site.frames and frame.site.frames[0].class_name == "java.lang.Object":
                for local in frame_values(Context(self._sites, 0, frame, callee)).locals(0):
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
            thread.name = fields.name(address)
            thread.id = fields.number(address, "tid")
            if thread.kind == "platform":
                thread.is_daemon = bool(fields.number(address, "daemon"))
                thread.priority = fields.number(address, "priority")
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
            thread.mixed_frames = list(
                self._native_frames.interleave(newest, walk.frames, described, gaps)
            )
        problems = [thread.problem, walk.problem, describer.problem, *gaps]
        thread.problem = next(filter(None, problems), None)

    def _note_wait(self, thread: ThreadStack, wait: Wait | None) -> None:
        if not (wait and wait.object_address):
            return
        try:
            target = lock_object(self._vm, wait.object_address)
        except Damaged as error:
            target = ObjectRef(wait.object_address, None)
            thread.problem = thread.problem or f"the lock that it awaits is lost: {error.cause}"
        self._waits[thread] = wait
        show_wait(thread, Lock(wait.action, target))

    @cached_property
    def _native_frames(self) -> "NativeFrames":
        from sa.runtime.stacks.native import NativeFrames  # it loads pyelftools

        return NativeFrames(self._sites)


def _entering(thread: ThreadStack, status: int | None) -> Wait | None:
    """A blocked thread that names no monitor is after the newest one in its frames."""
    newest = thread.frames[0].locks[:1] if thread.frames and status and status & BLOCKED else ()
    if not newest or newest[0].action != LOCKED:
        return None
    return unknown_owner(ENTERING, newest[0].object.address or 0)
