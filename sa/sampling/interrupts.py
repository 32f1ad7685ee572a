"""Samples where the kernel refuses perf events: the tracer stops each running thread briefly.

A thread is owed a sample for each period of processor time that the scheduler has booked on it, and
gets it when it is next seen running. So one that only waits for a processor is not overrated, and
one that sleeps is never touched.
"""

import random
import struct
import threading
import time

from sa.sampling.source import RawSample, Source, booked_seconds
from sa.target import procfs
from sa.target.process import Process
from sa.target.tracer import channel
from sa.target.tracer.calls import read_small, state_of
from sa.target.tracer.sleepers import HAS_SCHEDSTAT, thread_ids
from sa.target.tracer_client import TracerClient

_ACTIVE_FOR = 1.0  # seconds since a thread last ran, in which it is looked at in every round
_REST = 20  # a look at all threads is followed by this many times its duration without one
_OLDEST_DEBT = 0.2  # seconds; one stack cannot stand for more


class _Account:
    def __init__(self, seconds: float, owed: float) -> None:
        self.seconds = seconds  # on a processor
        self.owed = owed  # samples
        self.ran_at = 0.0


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
        self._accounts = {
            tid: _Account(_cpu_seconds(tid) or 0.0, self._random.random())
            for tid in thread_ids(self._pid)
        }
        self._all_due = 0.0

    def _collect(self) -> None:
        try:
            due = time.monotonic()
            while not self.stopping.wait(max(due - time.monotonic(), 0)):
                # The jitter keeps it out of step with a program that has the same period.
                due = time.monotonic() + self._random.uniform(0.5, 1.3) / self._rate
                if tids := [tid for tid in self._creditors() if state_of(tid) == "R"]:
                    self._catch(tids)
        finally:
            self._tracer.close()

    def _creditors(self) -> list[int]:
        """The threads that are owed a sample."""
        now, accounts = time.monotonic(), self._accounts
        if is_all := now >= self._all_due:
            clock, tids = time.thread_time(), thread_ids(self._pid)
            accounts = self._accounts = {
                tid: accounts.get(tid) or _Account(0.0, self._random.random()) for tid in tids
            }
        else:
            tids = [tid for tid, each in accounts.items() if now < each.ran_at + _ACTIVE_FOR]
        for tid in tids:
            account = accounts[tid]
            if (seconds := _cpu_seconds(tid)) and seconds > account.seconds:
                account.owed += (seconds - account.seconds) * self._rate
                account.seconds, account.ran_at = seconds, now
        if is_all:
            self._all_due = now + _REST * (time.thread_time() - clock)
        return [tid for tid in tids if accounts[tid].owed >= 1]

    def _catch(self, tids: list[int]) -> None:
        word, caught = self._tracer.ask(channel.INTERRUPT, (tids, threading.get_native_id()))
        if word != channel.CAUGHT:  # another tracer has them for now
            return
        most = max(int(_OLDEST_DEBT * self._rate), 8)
        for tid, (registers, stack, has_just_woken) in caught.items():
            account = self._accounts[tid]
            weight = int(account.owed)
            if has_just_woken and weight < most // 2:  # which is not where its time went
                continue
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
