"""Telling that a thread has not run, without stopping it.

The scheduler counts each time that it gives a thread a processor. So a thread that was seen asleep
after its count was read, and whose count is still the same, has not run since it was seen.
"""

import os
import resource
from collections.abc import Iterable

from sa.target.tracer.calls import SystemCall, call_of, read_small

HAS_SCHEDSTAT = read_small("/proc/thread-self/schedstat") not in (b"", b"0 0 0\n")


def activity(tid: int) -> bytes:
    """Bytes that change whenever the thread runs. Empty if it has ended."""
    if HAS_SCHEDSTAT:
        return read_small(f"/proc/{tid}/task/{tid}/schedstat")
    lines = read_small(f"/proc/{tid}/task/{tid}/status").split(b"\n")
    kept = b"".join(line for line in lines if line.startswith(b"State") or b"ctxt_sw" in line)
    return os.urandom(8) if b"running" in kept else kept


def thread_ids(pid: int) -> list[int]:
    try:
        return sorted(map(int, os.listdir(f"/proc/{pid}/task")), key=lambda tid: tid != pid)
    except (FileNotFoundError, ProcessLookupError):
        return []


class Sleepers:
    """The threads of a process that slept in a system call when they were last looked at."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.calls: dict[int, SystemCall] = {}
        self._seen: dict[int, bytes] = {}
        self._files: dict[int, int] = {}  # kept open, which makes a check five times as fast
        self._last_file = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2

    def look(self) -> list[SystemCall]:
        """Bring `calls` up to date, and return the new ones."""
        self.woken(list(self.calls))
        return self.look_at(thread_ids(self.pid))

    def look_at(self, tids: list[int]) -> list[SystemCall]:
        new = []
        for tid in tids:
            if tid not in self.calls:
                self._open(tid)
                seen = self._activity(tid)
                if seen and (call := call_of(tid)):
                    self._seen[tid], self.calls[tid] = seen, call
                    new.append(call)
                else:
                    self._forget(tid)
        return new

    def woken(self, tids: Iterable[int]) -> list[int]:
        """Those that have run or ended. They are sleepers no longer."""
        activity, seen = self._activity, self._seen
        woken = [tid for tid in tids if activity(tid) != seen.get(tid)]
        for tid in woken:
            self._forget(tid)
        return woken

    def close(self) -> None:
        for tid in list(self.calls):
            self._forget(tid)

    def _open(self, tid: int) -> None:
        if HAS_SCHEDSTAT:
            try:
                file = os.open(f"/proc/{tid}/task/{tid}/schedstat", os.O_RDONLY)
            except OSError:
                return
            if file > self._last_file:
                os.close(file)
            else:
                self._files[tid] = file

    def _activity(self, tid: int) -> bytes:
        try:
            return os.pread(self._files[tid], 96, 0)
        except KeyError:
            return activity(tid)
        except OSError:
            return b""

    def _forget(self, tid: int) -> None:
        self.calls.pop(tid, None)
        self._seen.pop(tid, None)
        if tid in self._files:
            os.close(self._files.pop(tid))
