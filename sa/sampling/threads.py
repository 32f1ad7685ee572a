"""Who a sampled thread is."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from sa.errors import Damaged, withhold_notices
from sa.gc.moving import guard_of
from sa.gc.registry import collector_of
from sa.hotspot.layouts.compile_queue import compiler_places
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread, OSThread, java_thread_addresses
from sa.sampling.results import ThreadKind
from sa.sampling.source import Source
from sa.stacks.capture import ThreadCopy
from sa.stacks.native import NativeFrames
from sa.stacks.sites import Sites
from sa.stacks.thread_objects import thread_fields
from sa.target.base import NativeThread
from sa.target.process import Process
from sa.target.stack import Stack
from sa.target.tracer.calls import read_small

T = TypeVar("T")
_TRUSTED_FOR, _RETRY_AFTER = 2.0, 0.02  # seconds
_MAX_KNOWN = 1 << 14
_STACK_READ = 1 << 16  # bytes; the VM's own threads are not that deep
_COLLECTOR = re.compile(
    r"GC |G1 |Gang worker|ParGC|CMS |Concurrent Mark|Shenandoah|[XZ][A-Z][a-z]|RuntimeWorker"
)
_COMPILER = re.compile(r"(C1|C2|JVMCI\S*) Compiler")


def between_collections(vm: HotSpot, read: Callable[[], T]) -> T | None:
    """Read Java objects without waiting or pausing. None if a collection or a change interfered."""
    guard = guard_of(vm)
    if (moment := guard.look()).is_collecting:
        return None
    are_in_place = collector_of(vm).watch()
    with suppress(Damaged), guard.as_of(moment), withhold_notices():
        result = read()
        return result if are_in_place() else None
    return None


class SampledThread:
    """What is known of a thread so far. Its samples are named by it when they are drained."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.name = f"thread {tid}"
        self.kind: ThreadKind = "native"
        self.address = 0  # of its JavaThread
        self.is_named = False  # by the VM, whose names the kernel has only cut short
        self.has_shown_stack = False  # which leads to the VM's name for a thread of its own
        self.trusted_until = 0.0


class ThreadBook:
    def __init__(self, sites: Sites, process: Process, source: Source) -> None:
        self._vm = sites.vm
        self._process = process
        self._source = source
        self._native_frames = NativeFrames(sites)
        self._known: dict[int, SampledThread] = {}
        self._java: dict[int, int] = {}  # each JavaThread, by the target's own thread id
        self._listed_at = 0.0

    def identify(self, tid: int, sp: int = 0) -> SampledThread:
        """`sp` is a recent stack pointer of the thread, if one is known."""
        thread = self._known.get(tid)
        if thread is None:
            if len(self._known) >= _MAX_KNOWN:
                del self._known[oldest := next(iter(self._known))]
                self._source.stack_ends.pop(oldest, None)
            thread = self._known[tid] = SampledThread(tid)
        is_first_stack = bool(sp) and not thread.has_shown_stack
        if (now := time.monotonic()) > thread.trusted_until or is_first_stack:
            thread.has_shown_stack |= is_first_stack
            is_settled = self._look_up(thread, sp)
            thread.trusted_until = now + (_TRUSTED_FOR if is_settled else _RETRY_AFTER)
        return thread

    def java_threads(self) -> Iterator[JavaThread]:
        """As they were when last listed. Any of them may have ended."""
        return (JavaThread(self._vm, address) for address in self._java.values())

    def _java_name(self, thread: JavaThread) -> str | None:
        fields = thread_fields(self._vm)
        return between_collections(self._vm, lambda: fields.name(thread.object_address))

    def _look_up(self, thread: SampledThread, sp: int) -> bool:
        vm, tid = self._vm, thread.tid
        comm = read_small(f"/proc/{self._process.pid}/task/{tid}/comm")
        if not thread.is_named:
            text = comm.decode(errors="replace").rstrip("\n")
            thread.name = text or self._source.names.get(tid, thread.name)
            thread.kind = "compiler" if _COMPILER.match(thread.name) else thread.kind
        if not comm:  # it has ended
            thread.address = 0
            return True
        inner = self._process.inner_tid(tid)
        thread.address = self._java_thread(inner)
        if thread.address:
            thread.kind = "compiler" if compiler_places(vm, thread.address) else "java"
            self._note_stack_end(tid, thread.address)
            if name := self._java_name(JavaThread(vm, thread.address)):
                thread.name, thread.is_named = name, True
            return bool(name)
        if sp and not thread.is_named:
            # The first frames keep still, and the sample's own copy may end before them.
            stack = Stack(sp & ~7, self._process.peek(sp & ~7, _STACK_READ))
            copy = ThreadCopy(None, NativeThread(inner, None, host_tid=tid), inner, stack=stack)
            name, address = self._native_frames.thread_name(copy)
            if address and name and not self._java_thread(inner, is_urgent=True):
                thread.name, thread.is_named = name, True
                thread.kind = "collector" if _COLLECTOR.match(name) else "vm"
                self._note_stack_end(tid, address)
            return thread.is_named or not address
        return thread.is_named

    def _note_stack_end(self, tid: int, address: int) -> None:
        with suppress(Damaged):
            self._source.stack_ends[tid] = JavaThread(self._vm, address).stack_base

    def _java_thread(self, inner_tid: int, *, is_urgent: bool = False) -> int:
        vm = self._vm
        with suppress(Damaged):
            if (known := self._java.get(inner_tid)) and JavaThread(vm, known).tid == inner_tid:
                return known
        self._java.pop(inner_tid, None)
        if is_urgent or time.monotonic() > self._listed_at + 1e-5 * len(self._java):
            with suppress(Damaged):  # the list changed under the walk
                threads = java_thread_addresses(vm)
                rows = JavaThread.rows(vm, threads, JavaThread.os_thread)
                tids = OSThread.rows(vm, [row[0] if row else 0 for row in rows], OSThread.tid)
                self._java = {row[0]: at for row, at in zip(tids, threads, strict=True) if row}
            self._listed_at = time.monotonic()
        return self._java.get(inner_tid, 0)
