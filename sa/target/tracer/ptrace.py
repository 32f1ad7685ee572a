"""Stopping threads so that they run on whatever happens to this process.

PTRACE_SEIZE with PTRACE_INTERRUPT sends no signal, so when the tracing thread ends or is killed the
kernel lets every thread continue, and a process that was already stopped stays stopped. A thread
that is seized but not interrupted feels nothing, and only the tracing thread's end frees it.
"""

import ctypes
import errno
import os
import struct
import time
from collections.abc import Callable, Iterable

from sa.target.tracer import TRACER_NAME
from sa.target.tracer.calls import MACHINE, NAMES, REPEATABLE, state_of

CAN_REPEAT_CALLS = MACHINE == "x86_64"  # elsewhere, the result has overwritten the first argument
_STOP_DEADLINE = 2.0  # seconds; a thread in uninterruptible sleep may never stop
_STRAGGLER_WAIT = 0.1  # seconds without any thread stopping
_POKEUSER, _DETACH, _GETREGSET, _SEIZE, _INTERRUPT = 6, 17, 0x4204, 0x4206, 0x4207
_NT_PRSTATUS, _PR_SET_NAME = 1, 15
_WALL, _WNOTHREAD = 0x40000000, 0x20000000
# WNOWAIT leaves a signal that a thread stopped for with that thread, even if the tracer is killed.
_PEEK = os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _WALL | _WNOTHREAD
_RAX = 80
_RESULT_AND_CALL = struct.Struct(f"<{_RAX}xq32xq")  # rax and orig_rax
_ERESTARTNOHAND = 514  # the kernel's own code for "again, unless a signal handler runs"

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)


class Refused(Exception):
    """The kernel does not let this thread be traced."""

    def __init__(self, tid: int) -> None:
        self.tid = tid


class Tracees:
    """The threads that the calling thread traces. `tick` is called often, and may raise."""

    def __init__(self, tick: Callable[[], None]) -> None:
        _libc.prctl(_PR_SET_NAME, TRACER_NAME.encode(), 0, 0, 0)
        self.seized: set[int] = set()
        self._tick = tick
        self._signals: dict[int, int] = {}  # of each stopped thread: one on its way to it, or 0
        self._buffer = ctypes.create_string_buffer(512)
        self._vector = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), 0)

    def seize(self, tids: Iterable[int]) -> list[int]:
        """Returns those that live."""
        living = []
        for tid in tids:
            self._tick()
            if _libc.ptrace(_SEIZE, tid, None, None) == 0:
                living.append(tid)
            elif ctypes.get_errno() != errno.ESRCH and state_of(tid) not in "ZX":
                raise Refused(tid)
        self.seized.update(living)
        return living

    def stop(self, tids: list[int]) -> dict[int, bytes | None]:
        """The raw registers of those that live: None for one that would not stop."""
        running = tids
        for tid in tids:
            _libc.ptrace(_INTERRUPT, tid, None, None)
        registers: dict[int, bytes | None] = {}
        progressed = began = time.monotonic()
        while still := [tid for tid in running if not self._has_settled(tid, registers)]:
            now = time.monotonic()
            if len(still) < len(running):
                progressed = now
            running = still
            is_slow = now > progressed + _STRAGGLER_WAIT
            if (is_slow and all(state_of(tid) in "DZX" for tid in still)) or (
                now > began + _STOP_DEADLINE
            ):
                registers.update(dict.fromkeys(still))
                break
            self._tick()
            time.sleep(0.00002)
        return registers

    def release(self) -> None:
        """Let the stopped threads go, first those that were stopped last."""
        for tid, pending in reversed(self._signals.items()):
            _libc.ptrace(_DETACH, tid, None, pending)
        # Others may have stopped since: a straggler, or a sleeper for which a signal came.
        for _ in self.seized:
            try:
                event = os.waitid(os.P_ALL, 0, _PEEK)
            except ChildProcessError:
                event = None
            if not event:
                break
            self._take(event)
            _libc.ptrace(_DETACH, event.si_pid, None, self._signals[event.si_pid])

    def _has_settled(self, tid: int, registers: dict[int, bytes | None]) -> bool:
        try:
            event = os.waitid(os.P_PID, tid, _PEEK | os.WEXITED)
        except ChildProcessError:
            return True
        if event and event.si_code in (os.CLD_TRAPPED, os.CLD_STOPPED):
            registers[tid] = self._take(event)
        return event is not None

    def _take(self, event: os.waitid_result) -> bytes | None:
        tid = event.si_pid
        # A stop without an event number is a signal on its way, and it must still arrive.
        self._signals[tid] = 0 if event.si_status >> 8 else event.si_status
        self._vector[1] = len(self._buffer)
        if _libc.ptrace(_GETREGSET, tid, _NT_PRSTATUS, self._vector) != 0:
            return None
        saved = self._buffer.raw[: self._vector[1]]
        if CAN_REPEAT_CALLS:
            result, call = _RESULT_AND_CALL.unpack_from(saved)
            if result == -errno.EINTR and NAMES.get(call) in REPEATABLE:
                # The stop made the call fail. This has the kernel treat it as it treats poll().
                _libc.ptrace(_POKEUSER, tid, _RAX, -_ERESTARTNOHAND)
        return saved
