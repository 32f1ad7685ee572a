"""Samples where the kernel refuses perf events: the tracer stops each running thread briefly.

A thread is owed a sample for each period of processor time that the scheduler has booked on it, and
gets it when it is next seen running. So one that only waits for a processor is not overrated, and
one that sleeps is never touched. Threads that run little are rarely seen running, so what they are
owed is pooled, and goes to whichever of them is.
"""

import random
import struct
import threading
import time
from itertools import islice

from sa.sampling.source import RawSample, Source, booked_seconds
from sa.target import procfs
from sa.target.process import Process
from sa.target.tracer import channel
from sa.target.tracer.calls import read_small, state_of
from sa.target.tracer.sleepers import HAS_SCHEDSTAT, thread_ids
from sa.target.tracer_client import TracerClient

_BUSY = 0.05  # of a processor; such a thread has an account of its own
_JUDGED_OVER = 0.1  # seconds, at least
_REST = 20  # a look at all threads is followed by this many times its duration without one
_IDLE_AFTER = 5  # seconds
_SEARCH = 48  # pooled threads that are looked at in one round
_OLDEST_DEBT = 0.2  # seconds; one stack cannot stand for more
_POOL_PATIENCE = 5  # times that


class _Account:
    def __init__(self, owed: float) -> None:
        self.owed = owed  # samples


class Interrupts(Source):
    kind = "interrupts"

    def __init__(self, process: Process, rate: int) -> None:
        super().__init__()
        self.register_names = process.arch.register_names
        self._layout = struct.Struct(f"<{len(self.register_names)}Q")
        self._sp = self.register_names.index(process.arch.sp)
        self._pid, self._rate = process.pid, rate
        self._random = random.Random()
        self._tracer = TracerClient(process.pid)
        try:  # to be refused now, if at all
            first = procfs.living_task(process.pid) or process.pid
            self._tracer.ask_in_turn(channel.INTERRUPT, ([first], threading.get_native_id()))
        except BaseException:
            self._tracer.close()
            raise
        self._booked = {tid: _cpu_seconds(tid) or 0.0 for tid in thread_ids(self._pid)}
        self._at_last_look = dict(self._booked)
        self._looked_at = time.monotonic()
        self._look_due = self._looked_at + _JUDGED_OVER / 4
        self._busy: dict[int, _Account] = {}
        self._pool = _Account(self._random.random())
        self._ran_at: dict[int, float] = {}
        self._pooled: list[int] = []  # those that ran lately

    def _collect(self) -> None:
        try:
            due = time.monotonic()
            while not self.stopping.wait(max(due - (now := time.monotonic()), 0)):
                # The jitter keeps it out of step with a program that has the same period.
                due = max(due, now) + self._random.uniform(0.5, 1.3) / self._rate
                if now >= self._look_due:
                    self._look_at_all()
                if tids := self._running_creditors():
                    self._catch(tids)
        finally:
            self._tracer.close()

    def _look_at_all(self) -> None:
        """Sort the threads into busy and pooled ones."""
        now, clock = time.monotonic(), time.thread_time()
        booked = {tid: it for tid in thread_ids(self._pid) if (it := _cpu_seconds(tid))}
        gains = {tid: seconds - self._at_last_look.get(tid, 0) for tid, seconds in booked.items()}
        least = _BUSY * max(now - self._looked_at, _JUDGED_OVER)
        self._busy = {
            tid: account or _Account(self._random.random())
            for tid, gain in gains.items()
            # One that has just been busy keeps what it is owed.
            if ((account := self._busy.get(tid)) and account.owed >= 1) or gain >= least
        }
        self._ran_at = {tid: now if gains[tid] > 0 else self._ran_at.get(tid, 0) for tid in gains}
        lately = (tid for tid, ran_at in self._ran_at.items() if ran_at > now - _IDLE_AFTER)
        self._pooled = [tid for tid in lately if tid not in self._busy]
        for tid, seconds in booked.items():
            self._book(tid, seconds)
        self._booked, self._at_last_look, self._looked_at = booked, dict(booked), now
        self._look_due = now + max(_JUDGED_OVER, _REST * (time.thread_time() - clock))

    def _book(self, tid: int, seconds: float) -> None:
        gain = max(seconds - self._booked.get(tid, 0), 0)
        self._busy.get(tid, self._pool).owed += gain * self._rate
        self._booked[tid] = seconds

    def _running_creditors(self) -> list[int]:
        for tid in self._busy:
            if seconds := _cpu_seconds(tid):
                self._book(tid, seconds)
        tids = [tid for tid, it in self._busy.items() if it.owed >= 1 and state_of(tid) == "R"]
        if self._pool.owed >= 1:
            some = self._random.sample(self._pooled, min(len(self._pooled), _SEARCH))
            tids[:0] = islice((tid for tid in some if state_of(tid) == "R"), 1)
        return tids

    def _catch(self, tids: list[int]) -> None:
        for tid in tids:
            if name := read_small(f"/proc/{tid}/task/{tid}/comm"):
                self._note_name(tid, name.removesuffix(b"\n"))
        word, caught = self._tracer.ask(channel.INTERRUPT, (tids, threading.get_native_id()))
        if word != channel.CAUGHT:  # another tracer has them for now
            return
        usual = max(int(_OLDEST_DEBT * self._rate), 8)
        for tid, (registers, stack, has_just_woken) in caught.items():
            account = self._busy.get(tid, self._pool)
            weight = int(account.owed)
            if has_just_woken and weight < usual // 2:  # which is not where its time went
                continue
            most = usual * (_POOL_PATIENCE if account is self._pool else 1)
            account.owed -= weight
            self.lost += max(weight - most, 0)
            values = self._layout.unpack_from(registers)
            size = self._useful_size(tid, values[self._sp], len(stack))
            self._keep(
                RawSample(tid, values, stack[:size], min(weight, most), False, time.monotonic())
            )


def _cpu_seconds(tid: int) -> float | None:
    """None if the thread has ended."""
    if HAS_SCHEDSTAT:
        fields = read_small(f"/proc/{tid}/task/{tid}/schedstat").split()
        return int(fields[0]) / 1e9 if fields else None
    return booked_seconds(f"/proc/{tid}/task/{tid}/stat")
