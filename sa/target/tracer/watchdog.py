"""What ends a pause when `sa`, or the tracer itself, ceases to make progress."""

import ctypes
import os
import struct
import time
from collections.abc import Callable

from sa.target.tracer.sleepers import activity

INTERVAL = 0.05  # seconds between two looks at `sa`
_PATIENCE = 0.7  # seconds
_FUSE = 0.9  # seconds
_SIGKILL, _SIGEV_SIGNAL = 9, 0


class Stalled(Exception):
    """The thread of `sa` that asked for the pause has not run for too long."""


class Fuse:
    """A timer with which the kernel kills this process. That works even while it is stopped."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("librt.so.1", use_errno=True)
        self._timer = ctypes.c_void_p()
        event = struct.pack("Pii48x", 0, _SIGKILL, _SIGEV_SIGNAL)
        if self._library.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer)):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def set(self, seconds: float) -> None:
        """0 turns it off."""
        times = struct.pack("4q", 0, 0, *divmod(int(seconds * 1e9), 10**9))
        self._library.timer_settime(self._timer, 0, times, None)


class Watchdog:
    """Watches one thread of `sa` during one pause."""

    def __init__(self, tid: int, set_fuse: Callable[[float], None]) -> None:
        self._tid = tid
        self._set_fuse = set_fuse
        self._seen = b""
        self._looked = 0.0
        self._progressed = time.monotonic()

    def beat(self) -> None:
        self._progressed = time.monotonic()

    def tick(self) -> None:
        now = time.monotonic()
        if now < self._looked + INTERVAL:
            return
        self._looked = now
        self._set_fuse(_FUSE)
        if (seen := activity(self._tid)) != self._seen:
            self._seen, self._progressed = seen, now
        elif now > self._progressed + _PATIENCE:
            raise Stalled
