"""The program that has every kind of hang, or their healthy twins."""

import time
from contextlib import contextmanager
from pathlib import Path

from tests.harness.java import TIMEOUT, running


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def system_calls(pid):
    """By thread id, the words of the call in which it sleeps."""
    calls = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        try:
            calls[int(task.name)] = (task / "syscall").read_text().split()
        except OSError:
            continue
    return calls


def settle(pid):
    """Wait until no thread runs and all stay in the calls that they are in."""

    def look():
        return {tid: words[:1] + words[-2:] for tid, words in system_calls(pid).items()}

    def is_still():
        before = look()
        time.sleep(0.1)
        return ["running"] * 2 not in before.values() and before == look()

    wait_until(is_still)


@contextmanager
def hangs(jdk, folder, mode, *flags):
    with running(jdk, "Hangs", mode, folder=folder, flags=flags) as java:
        settle(java.pid)
        java.send()
        settle(java.pid)
        yield java
