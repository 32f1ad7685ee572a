"""A pause as `sa` sees it. The package `tracer` does the holding."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sa.errors import Notice, PauseBroken, give_notices, incomplete, withhold_notices
from sa.progress import watch_progress
from sa.target.base import NativeThread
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
        self.spared: dict[int, NativeThread] | None = None
        self.held_seconds = 0.0
        self._pid = pid
        self._tracer = TracerClient(pid)
        self._broken: str | None = None  # the cause
        self._disturbed: str | None = None  # the same, also where the pause went on
        self._is_holding = False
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
        mode = channel.SPARING if self.spared else channel.STRICT
        self._broken = self._disturbed = None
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
        if self._disturbed:
            cause = _CAUSES[self._disturbed]
            incomplete(f"process {self._pid} ran for a while during the pause, since {cause}")

    def check(self) -> None:
        with self._lock:
            if self._is_holding and (news := self._tracer.news()):
                self._end(*news)
            if self.mode == channel.PATIENT and not self._is_holding:
                self._hold(channel.PATIENT)
            elif self.mode and not self._is_holding:
                raise self._error()

    def hold_woken(self) -> bool:
        if self.mode != channel.SPARING:
            return False
        with self._lock:
            self.check()
            word, value = self._tracer.ask(channel.HOLD_WOKEN)
            if word != channel.HELD:
                self._end(word, value)
                raise self._error()
            return self._note(*value)

    def _note(
        self, registers: dict[int, bytes | None], asleep: Positions, woken: list[int]
    ) -> bool:
        self.registers |= registers
        self.asleep = asleep
        for tid in woken:
            if self.spared:
                del self.spared[tid]
        return bool(woken)

    def _hold(self, mode: str) -> None:
        for _ in range(_TRIES):
            word, value = self._tracer.hold(mode, list(self.spared or ()))
            if word == channel.HELD:
                self.registers = {}
                self._note(*value)
                self.mode, self._is_holding = mode, True
                return
            self.held_seconds += value[1]
        raise self._error()

    def _release(self) -> None:
        with self._lock:
            was_holding, self._is_holding, self.mode = self._is_holding, False, None
            if was_holding:
                self._end(*self._tracer.ask(channel.RELEASE))

    def _end(self, word: str, ending: tuple[str | None, float]) -> None:
        cause, seconds = ending
        self._is_holding = False
        self.held_seconds += seconds
        if word == channel.BROKEN:
            self._broken = cause
        self._disturbed = cause or self._disturbed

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
