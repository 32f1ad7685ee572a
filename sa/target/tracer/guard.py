"""Ending a pause that a thread of `sa` itself holds, when `sa` is stopped.

Yama may let a program trace its own children, but not let its tracer process do so. A thread of
`sa` then traces, and the process guards it: it continues a stopped `sa` until that thread has let
go, and then stops it again.
"""

import os

from sa.target.tracer import channel
from sa.target.tracer.calls import state_of
from sa.target.tracer.channel import Channel
from sa.target.tracer.watchdog import Stalled

_SIGCONT, _SIGSTOP = 18, 19
_AGAIN = 0.001  # seconds; an `sa` that reads its terminal from the background stops again at once


class GuardFuse:
    """The guarding process as the tracing thread sees it, for which it stands in for the fuse."""

    def __init__(self, line: Channel) -> None:
        """`line` leads to a process that has been sent GUARD."""
        self._line = line
        self._is_lost = False

    def set(self, seconds: float) -> None:
        """Raises `Stalled` if the pause must end. 0 says that it has ended."""
        answer = None
        try:
            if not self._is_lost:
                self._line.send(channel.FUSE, seconds)
                answer = self._line.receive(seconds or None)
        except EOFError:
            pass
        self._is_lost = answer is None
        if seconds and (answer is None or answer[1]):
            raise Stalled
        if answer is None:
            raise EOFError


def keep_guard(line: Channel, pid: int) -> None:
    """Until `sa` hangs up."""
    wait, was_stopped = None, False
    while True:
        if request := line.receive(wait):
            wait = request[1] or None
            if was_stopped and not wait:
                os.kill(pid, _SIGSTOP)
                was_stopped = False
            line.send(channel.FUSE, was_stopped)
        else:
            wait = _AGAIN
            if state_of(pid) == "T":
                os.kill(pid, _SIGCONT)
                was_stopped = True
