"""The target runs on whatever happens to `sa`, and one that was stopped stays stopped."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

import sa
from sa.errors import BadTarget, PauseBroken, incomplete
from sa.progress import report_progress
from sa.target import procfs
from sa.target.steady import while_paused
from tests.harness import seccomp, vms
from tests.harness.answers import ask
from tests.harness.cli import ENV
from tests.harness.hangs import fixed_threads
from tests.harness.java import PROGRAMS, TIMEOUT
from tests.harness.rest import resting
from tests.harness.targets import started

KILLS = int(os.environ.get("SA_TEST_KILLS", "12"))
PAUSER = """
import sys
from sa.target.space import FileHints
from sa.target.process import Process
target = Process(int(sys.argv[1]), FileHints())
target.threads()
print("READY", flush=True)
while True:
    target.threads()
"""
# It pauses as a user's program or as a verb does, and computes there until it gets a line.
HOLDER = """
import select, sys, sa
from sa.target.steady import while_paused
vm, attempts = sa.attach(int(sys.argv[1])), []
def hold():
    attempts.append(print("READY", flush=True))
    while len(attempts) == 1 and not select.select([0], [], [], 0.01)[0]:
        pass
    if len(attempts) == 1 and input() == "flood":
        print("x" * (1 << 20), flush=True)
with sa.collect_notices() as notices:
    if sys.argv[2] == "user":
        with vm.paused():
            hold()
    else:
        while_paused(vm.target, hold)
print("ENDED", len(attempts), *(type(each).__name__ for each in notices), flush=True)
"""
WITHOUT_PTRACE = f"""
import os, runpy, sys
runpy.run_path({seccomp.__file__!r})["forbid_ptrace"]()
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
OUTCOMES = {"user": "ENDED 1 Incomplete", "verb": "ENDED 2"}


@pytest.fixture(scope="module")
def service(scratch):
    jdk, arguments = vms.jdk(21), (0, 200, PROGRAMS / "Heap.java")
    with resting(jdk, "Service", *arguments, folder=scratch(), flags=fixed_threads(jdk)) as java:
        yield java


def await_states(pid, is_wanted):
    def states():
        found = set()
        for tid in procfs.thread_ids(pid):
            with suppress(OSError):  # it has ended
                status = procfs.status(tid)
                if status["Name"] != "Attach Listener":  # left asleep, in accept()
                    found.add(status["State"][0])
        return found

    deadline = time.monotonic() + TIMEOUT
    while not is_wanted(states()):
        assert time.monotonic() < deadline, states()
        time.sleep(0.005)


def runs(states):
    return not states & {"t", "T"}


def is_held(states):
    return states == {"t"}


def holder(service, kind, folder, script=HOLDER):
    command = [sys.executable, "-c", script, service.pid, kind]
    return started(command, folder, env=ENV, process_group=0)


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
            await_states(service.pid, is_held)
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


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("cause", ["SIGSTOP", "SIGTSTP", "SIGTTOU", "tracer too", "blocked write"])
def test_a_pause_ends_when_sa_makes_no_progress(service, kind, cause, tmp_path):
    with holder(service, kind, tmp_path) as child:
        await_states(service.pid, is_held)
        if cause == "blocked write":
            child.send("flood")
        else:
            os.killpg(child.pid, getattr(signal, cause, signal.SIGSTOP))
        if cause == "tracer too":
            psutil.Process(child.pid).children()[0].suspend()
        await_states(service.pid, runs)
        if cause != "blocked write":
            assert psutil.Process(child.pid).status() == psutil.STATUS_STOPPED
            child.send()
            os.killpg(child.pid, signal.SIGCONT)
        assert child.wait_for("ENDED") == OUTCOMES[kind]


def test_a_users_block_may_sleep(service):
    with sa.attach(service.pid) as vm, sa.collect_notices() as notices, vm.paused():
        before = procfs.status(service.pid)["voluntary_ctxt_switches"]
        time.sleep(1.5)
        status = procfs.status(service.pid)
        assert (status["State"][0], status["voluntary_ctxt_switches"]) == ("t", before)
    assert not notices


def test_an_error_that_may_come_of_a_broken_pause_is_not_believed(service):
    broken = pytest.raises(PauseBroken, match="sa was stopped, blocked")
    with sa.attach(service.pid) as vm, broken, vm.target.paused():
        await_states(service.pid, is_held)
        time.sleep(1.5)
        raise IndexError


def test_a_second_sa_waits_its_turn(service, tmp_path):
    command = [sys.executable, "-m", "sa", "threads", str(service.pid)]
    with holder(service, "user", tmp_path) as first:
        with subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE, text=True) as second:
            while not psutil.Process(second.pid).children():
                time.sleep(0.01)
            with pytest.raises(subprocess.TimeoutExpired):
                second.communicate(timeout=1.5)
            first.send()
            assert "worker-199" in second.communicate(timeout=TIMEOUT)[0]
        assert (second.returncode, first.wait_for("ENDED")) == (0, "ENDED 1")


def test_nothing_is_shown_inside_a_pause(service):
    shown = []

    def read():
        report_progress("Copying", 1, 2)
        incomplete("something is missing")
        assert not shown and not notices

    bars = sa.watch_progress(lambda *progress: shown.append(progress))
    with sa.attach(service.pid) as vm, sa.collect_notices() as notices, bars:
        while_paused(vm.target, read)
    assert [str(each) for each in notices] == ["something is missing"]


@pytest.mark.parametrize("python", ["/nowhere/python", "/bin/false", "", None])
def test_without_a_tracer_process_nothing_is_paused(service, python, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    with sa.attach(service.pid) as vm:
        with pytest.raises(BadTarget, match=r"does not pause.*sys\.executable"):
            vm.threads()
        assert vm.methods("java.lang.String.hashCode") and not vm.target.held_seconds


@pytest.fixture
def python_without_ptrace(tmp_path):
    """Yama is the whole machine's, so its refusal of the tracer process is made by seccomp."""
    path = tmp_path / "python"
    path.write_text(f"#!{sys.executable}\n{WITHOUT_PTRACE}")
    path.chmod(0o700)
    return path


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("cause", ["SIGSTOP", "SIGTSTP", "SIGKILL"])
def test_where_only_sa_itself_may_trace_it_lets_go_too(service, kind, cause, python_without_ptrace):
    script = f"import sys; sys.executable = {str(python_without_ptrace)!r}{HOLDER}"
    with holder(service, kind, python_without_ptrace.parent, script) as child:
        await_states(service.pid, is_held)
        assert procfs.status(procfs.status(service.pid)["TracerPid"])["Tgid"] == str(child.pid)
        os.killpg(child.pid, getattr(signal, cause))
        await_states(service.pid, runs)
        if cause != "SIGKILL":
            await_states(child.pid, lambda states: states == {"T"})
            child.send()
            os.killpg(child.pid, signal.SIGCONT)
            assert child.wait_for("ENDED") == OUTCOMES[kind]


def test_closing_ends_the_tracer(service):
    before = set(psutil.Process().children())  # those of earlier tests may end at any time
    with sa.attach(service.pid) as vm:
        vm.threads()
        assert len(set(psutil.Process().children()) - before) == 1
    assert set(psutil.Process().children()) <= before
