"""The program that has every kind of hang, or their healthy twins."""

import time
from contextlib import contextmanager
from pathlib import Path

from tests.harness.java import TIMEOUT, active_threads, running


def fixed_threads(jdk):
    """With these flags, jcmd starts no thread and runs no Java code, and no compiler ends."""
    compilers = ["-XX:-UseDynamicNumberOfCompilerThreads"] * (jdk.release >= 11)
    return "-XX:+StartAttachListener", *compilers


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


def settle(pid, spinners=0):
    """Wait until only so many threads run, and all others stay in the calls that they are in."""

    def look():
        calls = {tid: words[:1] + words[-2:] for tid, words in system_calls(pid).items()}
        return calls, active_threads(pid)

    def is_still():
        if len((before := look())[1]) != spinners:
            return False
        time.sleep(0.1)
        return before == look()

    wait_until(is_still)


@contextmanager
def hangs(jdk, folder, mode, *flags):
    with running(jdk, "Hangs", mode, folder=folder, flags=(*fixed_threads(jdk), *flags)) as java:
        settle(java.pid)
        java.send()
        settle(java.pid)
        yield java
