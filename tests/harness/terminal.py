"""A real terminal for a command: a tmux server of its own."""

import shlex
import subprocess
import time
from contextlib import contextmanager

from tests.harness import vms
from tests.harness.cli import ENV
from tests.harness.java import TIMEOUT


class Terminal:
    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *arguments):
        command = [vms.tool("tmux"), "-u", "-f", "/dev/null", "-S", self._socket, *arguments]
        env = {**ENV, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}
        done = subprocess.run(list(map(str, command)), env=env, check=True, capture_output=True)
        return done.stdout.decode()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def resize(self, width, height):
        self.tmux("resize-window", "-x", width, "-y", height)

    def wait_for(self, wanted):
        """The screen, once it has this text, or once this function accepts it."""
        deadline = time.monotonic() + TIMEOUT / 6
        while True:
            screen = self.tmux("capture-pane", "-p")
            if wanted(screen) if callable(wanted) else wanted in screen:
                return screen
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)


@contextmanager
def in_terminal(command, folder, width=120, height=36):
    """When the command ends, the screen stays and shows "STATUS n"."""
    terminal = Terminal(folder / "tmux")
    line = f"{shlex.join(map(str, command))}; echo STATUS $?; cat"
    terminal.tmux("new-session", "-d", "-x", width, "-y", height, "-c", folder, line)
    try:
        yield terminal
    finally:
        terminal.tmux("kill-server")
