"""The time in which Java threads do not run.

A thread that sleeps has left a note of its newest Java frame, and its stack keeps still. So it is
read without being stopped, and read again only once the scheduler says that it has run.
"""

import random
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sa.errors import Damaged
from sa.gc.moving import guard_of
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.sampling.labels import Labels
from sa.sampling.locks import Claim, LockSums, claim_of, holder_of
from sa.sampling.results import LockWait
from sa.sampling.stacks import StackReader
from sa.sampling.tally import StackTally, pack
from sa.sampling.threads import SampledThread, ThreadBook, between_collections
from sa.stacks.capture import read_stack, wait_of
from sa.stacks.thread_objects import thread_fields
from sa.stacks.walk import anchored
from sa.target.tracer.sleepers import Sleepers, thread_ids

_MAX_RATE = 100  # looks a second
_REST = 5  # a look is followed by at least this many times its duration without one


class _Waiter(NamedTuple):
    thread: SampledThread
    labels: list[int]
    packed: bytes
    claim: Claim | None = None
    is_settled: bool = False  # whether it is known if it is after a lock


class Waits:
    def __init__(
        self, vm: HotSpot, rate: int, threads: ThreadBook, reader: StackReader, labels: Labels
    ) -> None:
        self._locks = LockSums()
        self.due = self._looked_at = time.monotonic()
        self._vm, self._rate = vm, rate
        self._threads, self._reader, self._labels = threads, reader, labels
        self._sleepers = Sleepers(vm.target.pid)
        self._waiters: dict[int, _Waiter] = {}  # as each was when it last slept
        self._holders: dict[int, str] = {}  # as last seen, by waiter
        self._awake: dict[int, int] = {}  # samples that a thread was awake for, and did not get
        self._moment = guard_of(vm).look()
        self._fraction = 0.0  # of a sample, left from the last look
        self._random = random.Random()

    def close(self) -> None:
        self._sleepers.close()

    def look(self, tally: StackTally, now: float) -> None:
        """Book the time since the last look on what each thread does now."""
        clock = time.thread_time()
        whole, self._fraction = divmod(self._fraction + (now - self._looked_at) * self._rate, 1)
        self._looked_at = now
        if hits := int(whole):
            self._book(tally, hits)
        period = self._random.uniform(0.5, 1.5) / min(self._rate, _MAX_RATE)
        self.due = time.monotonic() + max(period, _REST * (time.thread_time() - clock))

    def take_locks(self) -> list[LockWait]:
        """The sums since they were last taken."""
        sums, self._locks = self._locks, LockSums()
        return sums.results()

    def runnable_before(self, tid: int, weight: int) -> int:
        """Take a sample of a running thread. Says how many it has missed for want of a turn."""
        owed = self._awake.get(tid, 0) - weight
        missed = max(owed - max(2 * self._rate // _MAX_RATE, 2), 0)  # the rest may yet come
        self._awake[tid] = owed - missed
        return missed

    def _book(self, tally: StackTally, hits: int) -> None:
        sleepers, waiters = self._sleepers, self._waiters
        for call in sleepers.look():
            with suppress(Damaged):
                self._read_stack(call.tid)
        living = set(thread_ids(sleepers.pid))
        for table in (waiters, self._awake, self._holders):
            for tid in table.keys() - living:
                del table[tid]
        for tid in living - sleepers.calls.keys():
            self._awake[tid] = self._awake.get(tid, 0) + hits
        moment = guard_of(self._vm).look()
        if has_moved := moment != self._moment and not moment.is_collecting:
            self._moment = moment
            self._locks.forget_addresses()
        holders: dict[int, str | None] = {}  # by the address of the lock
        for tid in sleepers.calls.keys() & waiters.keys():
            waiter = waiters[tid]
            if not waiter.thread.is_named:
                self._threads.identify(tid)
            if not waiter.is_settled or (has_moved and waiter.claim):
                read = partial(self._with_claim, waiter)
                waiter = waiters[tid] = between_collections(self._vm, read) or waiter._replace(
                    is_settled=False
                )
            tally.add(waiter.thread, "waiting", waiter.packed, hits)
            if claim := waiter.claim:
                address = claim.wait.object_address
                if waiter.is_settled and address not in holders:
                    holders[address] = self._holder(claim)
                if waiter.is_settled and (holder := holders[address]) is not None:
                    self._holders[tid] = "" if holder == waiter.thread.name else holder
                self._locks.add(tid, claim, self._holders.get(tid, ""), hits)

    def _read_stack(self, tid: int) -> None:
        """If it has woken since the look, its last wait stands for this one."""
        thread = self._threads.identify(tid)
        if thread.kind != "java" or not thread.address:
            return
        record = JavaThread(self._vm, thread.address)
        if not (anchor := record.anchor).sp:
            return
        stack = read_stack(self._vm.target, anchor.sp - 16, record.stack_base)
        if record.anchor == anchor and (position := anchored(anchor, stack)):
            labels = self._reader.of_waiting(stack, position, thread.address)
            self._waiters[tid] = _Waiter(thread, labels, pack(labels))

    def _with_claim(self, waiter: _Waiter) -> _Waiter:
        vm, frames_of = self._vm, self._labels.frames
        frames = tuple(frame for label in waiter.labels for frame in frames_of[label])
        thread = JavaThread(vm, waiter.thread.address)
        own = thread.object_address
        wait = wait_of(thread, thread_fields(vm).status(own), thread.mounted_address or own)
        return waiter._replace(claim=claim_of(vm, wait, frames), is_settled=True)

    def _holder(self, claim: Claim) -> str | None:
        """None while a collection hides it."""
        if guard_of(self._vm).look() != self._moment:
            return None
        read = partial(holder_of, self._vm, self._threads, claim.wait)
        return between_collections(self._vm, read)
