"""The target runs on whatever happens to `sa`, and one that was stopped stays stopped."""

import os
import random
import signal
import sys
import time
from contextlib import suppress

import pytest

import sa
from sa.target import procfs
from tests.harness import vms
from tests.harness.answers import ask
from tests.harness.cli import ENV
from tests.harness.java import PROGRAMS, TIMEOUT, running
from tests.harness.targets import started

KILLS = int(os.environ.get("SA_TEST_KILLS", "12"))
PAUSER = """
import sys
from sa.target.base import FileHints
from sa.target.process import Process
target = Process(int(sys.argv[1]), FileHints())
target.threads()
print("READY", flush=True)
while True:
    target.threads()
"""


@pytest.fixture(scope="module")
def service(scratch):
    with running(vms.jdk(21), "Service", 0, 200, PROGRAMS / "Heap.java", folder=scratch()) as java:
        yield java


def await_states(pid, is_wanted):
    def states():
        found = set()
        for tid in procfs.thread_ids(pid):
            with suppress(OSError):  # a compiler thread may end
                found.add(procfs.status(tid)["State"][0])
        return found

    deadline = time.monotonic() + TIMEOUT
    while not is_wanted(states()):
        assert time.monotonic() < deadline, states()
        time.sleep(0.005)


def runs(states):
    return not states & {"t", "T"}


def test_sigkill_at_any_moment_leaves_the_target_running(service, tmp_path):
    chance = random.Random(2)
    for _ in range(KILLS):
        with started([sys.executable, "-c", PAUSER, service.pid], tmp_path, env=ENV):
            time.sleep(chance.uniform(0, 0.03))
        await_states(service.pid, runs)
    assert "worker-199" in service.jcmd("Thread.print")


def test_every_thread_is_held_and_then_freed(service):
    with sa.attach(service.pid) as vm:
        with pytest.raises(KeyboardInterrupt), vm.paused():
            await_states(service.pid, lambda states: states == {"t"})
            raise KeyboardInterrupt
        await_states(service.pid, runs)


def test_a_stopped_process_stays_stopped(service):
    service.process.send_signal(signal.SIGSTOP)
    try:
        await_states(service.pid, lambda states: states == {"T"})
        assert "worker-199" in ask("threads", service.pid).stdout
        await_states(service.pid, lambda states: states == {"T"})
    finally:
        service.process.send_signal(signal.SIGCONT)
    await_states(service.pid, runs)
