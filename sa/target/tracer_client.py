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
        self._is_in_process = False
        self._failure = ""  # why the process could not be started
        self._has_answered = False

    def start(self) -> Channel:
        if self._owner != os.getpid():  # a forked copy needs a tracer of its own
            self._owner, self._line, self._child = os.getpid(), None, None
        if self._line is None:
            line = self._start_child()
            self._line = self._start_thread(line) if self._is_in_process else line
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
                self.close()  # Yama may allow this process what it forbids its child; see guard.py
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

    def _start_child(self) -> Channel:
        package = Path(procfs.__file__).absolute().parents[1]
        command = [sys.executable or "", "-S", "-P", "-c", _START, str(package), str(self._pid)]
        errors = None if os.environ.get("SA_DEBUG") else subprocess.DEVNULL
        (theirs_in, ours_out), (ours_in, theirs_out) = os.pipe(), os.pipe()
        try:
            self._child = subprocess.Popen(
                command, stdin=theirs_in, stdout=theirs_out, stderr=errors, start_new_session=True
            )
            self._failure = ""
        except OSError as error:  # to be told when a pause is asked for, if ever
            self._failure = error.strerror or str(error)
        os.close(theirs_in)
        os.close(theirs_out)
        return Channel(ours_in, ours_out)

    def _start_thread(self, to_guard: Channel) -> Channel:
        from sa.target.tracer.serve import serve_in_process

        with suppress(EOFError):  # which the thread finds out before it stops anything
            to_guard.send(channel.GUARD, os.getpid())
        (theirs_in, ours_out), (ours_in, theirs_out) = os.pipe(), os.pipe()
        arguments = self._pid, Channel(theirs_in, theirs_out), to_guard
        threading.Thread(None, serve_in_process, "sa tracer", arguments, daemon=True).start()
        return Channel(ours_in, ours_out)

    def _lost(self) -> tuple[str, Any]:
        child, failure = self._child, self._failure
        self.close()
        if child and child.returncode > 0 and not self._has_answered:
            failure = f"it ended with status {child.returncode}"
        if failure:
            raise BadTarget(
                f"sa does not pause process {self._pid} without the small process that frees it if "
                f"sa is stopped, and cannot start that with {sys.executable!r}: {failure}",
                "Let sa start a process (see `ulimit -u`); in an embedded Python, set "
                "sys.executable to a Python program of the same version. Or read a core file.",
            )
        return channel.BROKEN, (channel.STALLED, 0.0)
