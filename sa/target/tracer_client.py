"""Starting the tracer of a process, talking to it, and waiting for the turn to use it."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sa.errors import BadTarget, TargetGone
from sa.progress import report_progress
from sa.target import procfs
from sa.target.permission import explain_refusal, is_paused_by_sa
from sa.target.tracer import channel
from sa.target.tracer.channel import Channel

# An empty package stands in for `sa`, whose own start-up the tracer has no use for.
_START = """import sys
sys.modules["sa"] = package = type(sys)("sa")
package.__path__ = [sys.argv[1]]
from sa.target.tracer.serve import main
main(int(sys.argv[2]))"""
_SIGN_OF_LIFE = 0.1  # seconds; the tracer sees this thread wake while it waits for an answer
_TURN_DEADLINE = 300  # seconds
_TURN_POLL = 0.002  # seconds
_REFUSALS = 5  # without a holder in sight, which may be one that has just let go
_WAITING = "Waiting for another sa"


class TracerClient:
    """The tracer starts when it is first needed, and again if it has died."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._line: Channel | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._owner = os.getpid()
        self._is_in_process = not sys.executable
        self._has_answered = False

    def start(self) -> Channel:
        if self._owner != os.getpid():  # a forked copy needs a tracer of its own
            self._owner, self._line, self._child = os.getpid(), None, None
        if self._line is None:
            (theirs_in, ours_out), (ours_in, theirs_out) = os.pipe(), os.pipe()
            self._line = Channel(ours_in, ours_out)
            if self._is_in_process or not self._start_child(theirs_in, theirs_out):
                from sa.target.tracer.serve import Server

                self._is_in_process = True
                server = Server(self._pid, Channel(theirs_in, theirs_out), None)
                threading.Thread(target=server.run, name="sa tracer", daemon=True).start()
        return self._line

    def close(self) -> None:
        """This also ends a pause."""
        line, child, self._line, self._child = self._line, self._child, None, None
        if line and self._owner == os.getpid():
            with suppress(EOFError):
                line.send(channel.QUIT)
                while child and line.receive(1):  # it hangs up once it has let go of all
                    pass
            line.close()
            if child:
                child.kill()
                child.wait()

    def tell(self, word: str) -> None:
        with suppress(EOFError, OSError):
            if line := self._line:
                line.send(word)

    def ask(self, word: str, value: object = None) -> tuple[str, Any]:
        try:
            self.start().send(word, value)
            while not (answer := self.news(_SIGN_OF_LIFE)):
                pass
        except EOFError:
            return self._lost()
        except BaseException:  # Ctrl-C, after which an answer would be taken for the next one's
            self.close()
            raise
        return answer

    def news(self, seconds: float = 0) -> tuple[str, Any] | None:
        try:
            answer = self._line.receive(seconds) if self._line else self._lost()
        except EOFError:
            return self._lost()
        self._has_answered |= bool(answer) and self._line is not None
        return answer

    def hold(self, mode: str, spared: list[int]) -> tuple[str, Any]:
        """HELD or BROKEN, once no other `sa` holds the process."""
        return self.ask_in_turn(channel.HOLD, (mode, spared, threading.get_native_id()))

    def ask_in_turn(self, request: str, arguments: object) -> tuple[str, Any]:
        """`ask` again while another `sa` is in the way. Any other refusal is an error."""
        refusals = 0
        while True:
            word, value = self.ask(request, arguments)
            if word == channel.GONE:
                raise TargetGone(self._pid)
            if word != channel.REFUSED:
                return word, value
            refusals = 0 if self._await_turn(value) else refusals + 1
            if refusals > _REFUSALS:
                if self._is_in_process:
                    try:
                        raise explain_refusal(value, "pause")
                    except OSError as error:
                        raise TargetGone(self._pid) from error
                # Yama may let a program trace its own children, but not let its tracer do so.
                self.close()
                self._is_in_process = True
            time.sleep(_TURN_POLL)

    def _await_turn(self, tid: int) -> bool:
        """Whether another `sa` held the thread."""
        began, shown, was_held = time.monotonic(), 0, False
        while is_paused_by_sa(tid):
            was_held = True
            if (waited := int(time.monotonic() - began)) >= _TURN_DEADLINE:
                raise BadTarget(
                    f"another sa has kept process {self._pid} paused for {waited} seconds",
                    "End that one, or leave its `with vm.paused()` block.",
                )
            if waited > shown:
                report_progress(_WAITING, shown := waited, _TURN_DEADLINE)
            time.sleep(_TURN_POLL)
        if shown:
            report_progress(_WAITING, 1, 1)
        return was_held

    def _start_child(self, incoming: int, outgoing: int) -> bool:
        package = Path(procfs.__file__).absolute().parents[1]
        command = [sys.executable, "-S", "-P", "-c", _START, str(package), str(self._pid)]
        errors = None if os.environ.get("SA_DEBUG") else subprocess.DEVNULL
        try:
            self._child = subprocess.Popen(
                command, stdin=incoming, stdout=outgoing, stderr=errors, start_new_session=True
            )
        except OSError:
            return False
        os.close(incoming)
        os.close(outgoing)
        return True

    def _lost(self) -> tuple[str, Any]:
        child = self._child
        self.close()
        if child and child.returncode > 0 and not self._has_answered:  # it cannot run here
            self._is_in_process = True
        return channel.BROKEN, (channel.STALLED, 0.0)
