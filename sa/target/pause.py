"""A pause as `sa` sees it. The package `tracer` does the holding."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sa.errors import Notice, PauseBroken, give_notices, incomplete, withhold_notices
from sa.progress import watch_progress
from sa.target.tracer import channel
from sa.target.tracer.calls import WRITES, call_of
from sa.target.tracer_client import TracerClient

_BEAT = 0.1  # seconds
_TRIES = 3
_CAUSES = {
    channel.STALLED: "sa was stopped, blocked or short of processor time",
    channel.WOKE: "a thread woke from a system call in which it had to be left asleep",
}

Positions = dict[int, tuple[int, int]]  # the sp and pc of sleeping threads


class Pauser:
    """Pauses one process, any number of times. Threads are named by their ids in /proc."""

    def __init__(self, pid: int) -> None:
        self.registers: dict[int, bytes | None] = {}  # of the stopped threads
        self.asleep: Positions = {}  # the others, unless they are spared
        self.mode: str | None = None  # None between pauses
        self.is_sparing = False
        self._pid = pid
        self._tracer = TracerClient(pid)
        self._broken: str | None = None  # the cause
        self._is_holding = self._was_disturbed = False
        self._lock = threading.RLock()  # threads may share a pause
        self._tracer.start()

    def close(self) -> None:
        self._tracer.close()

    def look(self) -> Positions:
        """The threads that sleep now, which a sparing pause will leave alone."""
        word, asleep = self._tracer.ask(channel.LOOK)
        return dict(asleep) if word == channel.ASLEEP else {}

    @contextmanager
    def paused(self, patient: bool) -> Iterator[None]:
        if self.mode:
            self.check()
            yield
            self.check()
            return
        mode = channel.SPARING if self.is_sparing else channel.STRICT
        self._broken = None
        self._hold(channel.PATIENT if patient else mode)
        try:
            with self._beating() if patient else _undistracted() as notices:
                try:
                    yield
                finally:
                    self._release()
        except Exception as error:  # which may come of reading a target that ran
            if self._broken and not patient and not isinstance(error, PauseBroken):
                raise self._error() from error
            raise
        finally:
            self._release()
        if self._broken and not patient:
            raise self._error()
        give_notices(notices)
        if self._broken or self._was_disturbed:
            cause = _CAUSES[self._broken or channel.WOKE]
            incomplete(f"process {self._pid} ran for a while during the pause, since {cause}")

    def check(self) -> None:
        with self._lock:
            if self._is_holding and (news := self._tracer.news()):
                self._is_holding, self._broken = False, news[1]
            if self.mode == channel.PATIENT and not self._is_holding:
                self._hold(channel.PATIENT)
            elif self.mode and not self._is_holding:
                raise self._error()

    def hold_woken(self) -> list[int]:
        """Stop the spared threads that have run. Returns them, and any that they started."""
        with self._lock:
            self.check()
            word, value = self._tracer.ask(channel.HOLD_WOKEN)
            if word != channel.HELD:
                self._is_holding, self._broken = False, value
                raise self._error()
            registers, woken = value
            self.registers |= registers
            return list({*registers, *woken})

    def _hold(self, mode: str) -> None:
        self._was_disturbed = False
        for _ in range(1 if mode == channel.SPARING else _TRIES):
            word, value = self._tracer.hold(mode)
            if word == channel.HELD:
                self.registers, self.asleep = value
                self.mode, self._is_holding = mode, True
                return
        self._broken = value
        raise self._error()

    def _release(self) -> None:
        with self._lock:
            was_holding, self._is_holding, self.mode = self._is_holding, False, None
            if was_holding:
                word, value = self._tracer.ask(channel.RELEASE)
                if word == channel.RELEASED:
                    self._was_disturbed = value
                else:
                    self._broken = value

    def _error(self) -> PauseBroken:
        cause = _CAUSES[self._broken or channel.STALLED]
        return PauseBroken(f"the pause of process {self._pid} was broken off, since {cause}")

    @contextmanager
    def _beating(self) -> Iterator[list[Notice]]:
        """Vouch for this thread while it sleeps or waits, unless what it waits for is a write."""
        tid, ended = threading.get_native_id(), threading.Event()

        def beat() -> None:
            while not ended.wait(_BEAT):
                if not ((call := call_of(tid)) and call.name in WRITES):
                    self._tracer.tell(channel.BEAT)

        heart = threading.Thread(target=beat, name="sa heartbeat", daemon=True)
        heart.start()
        try:
            yield []
        finally:
            ended.set()
            heart.join()


@contextmanager
def _undistracted() -> Iterator[list[Notice]]:
    """Put off notices, progress bars and Python's own collector."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with withhold_notices() as notices, watch_progress(lambda *progress: None):
            yield notices
    finally:
        if was_collecting:
            gc.enable()
