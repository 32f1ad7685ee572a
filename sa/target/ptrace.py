"""Stopping every thread of a process so that it runs on whatever happens to this one.

PTRACE_SEIZE with PTRACE_INTERRUPT sends no signal, so when the tracer dies the kernel lets every
thread continue, and a process that was already stopped stays stopped.
"""

import ctypes
import errno
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sa.errors import TargetGone
from sa.target import elf, procfs
from sa.target.permission import explain_refusal

STOP_DEADLINE = 2.0  # seconds; a thread in uninterruptible sleep may never stop
_STRAGGLER_WAIT = 0.1  # seconds without any thread stopping
_DETACH, _GETREGSET, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4206, 0x4207
_WALL = 0x40000000
# WNOWAIT leaves a signal that a thread stopped for with that thread, even if the tracer is killed.
_PEEK = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT | _WALL

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)

SavedRegisters = dict[int, bytes | None]


@contextmanager
def stopped(pid: int) -> Iterator[SavedRegisters]:
    """Stop the process, and yield each thread's raw registers (None if it would not stop)."""
    tracer = _Tracer(pid)
    with _unsuspendable():
        tracer.start()
        try:
            tracer.holding.wait()
            if tracer.error:
                raise tracer.error
            yield tracer.registers
        finally:
            tracer.release.set()
            tracer.join()


@contextmanager
def _unsuspendable() -> Iterator[None]:
    """Ignore Ctrl-Z, which would hold the target for as long as this process is suspended."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, before)


class _Tracer(threading.Thread):
    """A thread of its own, because only a tracer's exit frees a thread that has not stopped."""

    def __init__(self, pid: int) -> None:
        super().__init__(name="sa tracer", daemon=True)
        self.pid = pid
        self.registers: SavedRegisters = {}
        self.error: Exception | None = None
        self.holding = threading.Event()
        self.release = threading.Event()
        self._signals: dict[int, int] = {}

    def run(self) -> None:
        try:
            self._stop_all()
            self.holding.set()
            self.release.wait()
        except (FileNotFoundError, ProcessLookupError):
            self.error = TargetGone(self.pid)
        except Exception as error:
            self.error = error
        finally:
            for tid, pending in self._signals.items():
                libc.ptrace(_DETACH, tid, None, pending)
            self.holding.set()

    def _stop_all(self) -> None:
        deadline = time.monotonic() + STOP_DEADLINE
        seen: set[int] = set()
        # Threads that still run can start others, so list them until none is new.
        while new := [tid for tid in procfs.thread_ids(self.pid) if tid not in seen]:
            seen.update(new)
            seized = [tid for tid in new if self._seize(tid)]
            for tid in seized:
                libc.ptrace(_INTERRUPT, tid, None, None)
            self._await_stops(seized, deadline)
            if time.monotonic() > deadline:
                break
        if not self.registers:
            raise TargetGone(self.pid)

    def _seize(self, tid: int) -> bool:
        if libc.ptrace(_SEIZE, tid, None, None) == 0:
            return True
        if ctypes.get_errno() == errno.ESRCH or _state(tid) in "ZX":
            return False
        raise explain_refusal(self.pid, "pause")

    def _await_stops(self, running: list[int], deadline: float) -> None:
        progressed = time.monotonic()
        while still := [tid for tid in running if not self._has_settled(tid)]:
            now = time.monotonic()
            if len(still) < len(running):
                progressed = now
            running = still
            stuck = now > progressed + _STRAGGLER_WAIT and all(_state(t) in "DZX" for t in still)
            if stuck or now > deadline:
                self.registers.update(dict.fromkeys(still))
                return
            time.sleep(0.00005)

    def _has_settled(self, tid: int) -> bool:
        try:
            event = os.waitid(os.P_PID, tid, _PEEK)
        except ChildProcessError:
            return True
        if event is None:
            return False
        if event.si_code in (os.CLD_TRAPPED, os.CLD_STOPPED):
            # A stop without an event number is a signal on its way, and it must still arrive.
            self._signals[tid] = 0 if event.si_status >> 8 else event.si_status
            self.registers[tid] = _registers(tid)
        return True


def _state(tid: int) -> str:
    with suppress(OSError):
        return procfs.status(tid)["State"][0]
    return "X"


def _registers(tid: int) -> bytes | None:
    buffer = ctypes.create_string_buffer(512)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    if libc.ptrace(_GETREGSET, tid, elf.NT_PRSTATUS, vector) != 0:
        return None
    return buffer.raw[: vector[1]]
