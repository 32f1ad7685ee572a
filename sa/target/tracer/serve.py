"""The tracer's main loop."""

import os
import resource
import threading
import time
from collections.abc import Callable, Iterable

from sa.target.tracer import channel
from sa.target.tracer.channel import Channel
from sa.target.tracer.guard import GuardFuse, keep_guard
from sa.target.tracer.hold import Hold, Registers, SleeperChoice, Woke
from sa.target.tracer.interrupt import interrupt
from sa.target.tracer.ptrace import Refused
from sa.target.tracer.sleepers import Sleepers
from sa.target.tracer.watchdog import Fuse, Stalled, Watchdog


def main(pid: int) -> None:
    """As a process of its own, on its standard input and output."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    Server(pid, Channel(0, 1), Fuse().set).run()


def serve_in_process(pid: int, line: Channel, to_guard: Channel) -> None:
    """As a thread of `sa`, with the tracer process as its guard."""
    try:
        Server(pid, line, GuardFuse(to_guard).set).run()
    finally:
        to_guard.close()


class Server:
    def __init__(self, pid: int, line: Channel, set_fuse: Callable[[float], None]) -> None:
        self._line = line
        self._set_fuse = set_fuse
        self._sleepers = Sleepers(pid)
        self._policy = SleeperChoice(self._sleepers)
        self._outcome: tuple[str, object] | None = None

    def run(self) -> None:
        try:
            while (request := self._line.receive(None)) and request[0] != channel.QUIT:
                word, value = request
                if word == channel.LOOK:
                    self._sleepers.look()
                    self._line.send(channel.ASLEEP, self._positions(self._sleepers.calls))
                elif word == channel.HOLD:
                    self._pause(*value)
                elif word == channel.INTERRUPT:
                    tids, client = value
                    self._answer_from_thread(
                        self._interrupt, tids, Watchdog(client, self._set_fuse)
                    )
                elif word == channel.GUARD:
                    keep_guard(self._line, value)
        except EOFError:
            pass
        finally:
            self._sleepers.close()
            self._line.close()

    def _pause(self, mode: str, spared: list[int], client: int) -> None:
        asleep = spared if mode == channel.SPARING else self._policy.choose(mode)
        self._answer_from_thread(self._trace, mode, asleep, Watchdog(client, self._set_fuse))

    def _answer_from_thread(self, trace: Callable[..., None], *arguments: object) -> None:
        """In a thread of its own, since only a tracer's end frees a thread that is not stopped."""
        self._outcome = None
        tracer = threading.Thread(target=trace, args=arguments, daemon=True)
        tracer.start()
        tracer.join()
        while os.path.exists(f"/proc/self/task/{tracer.native_id}"):  # it outlasts `join`
            time.sleep(0.00002)
        self._set_fuse(0)
        if not self._outcome:
            raise EOFError
        self._line.send(*self._outcome)

    def _interrupt(self, tids: list[int], watchdog: Watchdog) -> None:
        try:
            self._outcome = channel.CAUGHT, interrupt(tids, watchdog.tick)
        except Refused as refusal:
            self._outcome = channel.REFUSED, refusal.tid
        except Stalled:
            self._outcome = channel.BROKEN, (channel.STALLED, 0.0)

    def _trace(self, mode: str, asleep: list[int], watchdog: Watchdog) -> None:
        hold = Hold(self._policy, mode, asleep, watchdog)
        spared = set(hold.spared)
        word, cause = "", None
        try:
            registers = hold.begin()
            if not (registers or hold.asleep):
                self._outcome = channel.GONE, None
                return
            self._tell_held(hold, registers, spared)
            self._keep(hold, watchdog)
            word, cause = channel.RELEASED, channel.WOKE if hold.was_disturbed else None
        except Refused as refusal:
            self._outcome = channel.REFUSED, refusal.tid
        except Stalled:
            word, cause = channel.BROKEN, channel.STALLED
        except Woke:
            word, cause = channel.BROKEN, channel.WOKE
        except EOFError:
            pass
        finally:
            seconds = hold.release()
        if word:
            self._outcome = word, (cause, seconds)

    def _keep(self, hold: Hold, watchdog: Watchdog) -> None:
        while True:
            word, _ = self._line.receive(hold.watch()) or ("", None)
            if word == channel.BEAT:
                watchdog.beat()
            elif word == channel.HOLD_WOKEN:
                spared = set(hold.spared)
                self._tell_held(hold, hold.hold_woken() or {}, spared)
            elif word == channel.RELEASE:
                hold.watch()
                return
            elif word == channel.QUIT:
                raise EOFError

    def _tell_held(self, hold: Hold, registers: Registers, spared_before: set[int]) -> None:
        asleep, woken = hold.asleep - hold.spared, spared_before - hold.spared
        self._line.send(channel.HELD, (registers, self._positions(asleep), list(woken)))

    def _positions(self, tids: Iterable[int]) -> dict[int, tuple[int, int]]:
        calls = self._sleepers.calls
        return {tid: (calls[tid].sp, calls[tid].pc) for tid in tids}
