"""A pause makes no system call of the target fail, and no thread runs unnoticed in one."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

import sa
from sa.errors import PauseBroken
from sa.target import procfs
from sa.target.steady import until_steady, while_paused
from sa.target.tracer import channel, hold
from sa.target.tracer.calls import call_of
from sa.target.tracer_client import TracerClient
from tests.harness import vms
from tests.harness.answers import answer
from tests.harness.java import PROGRAMS, TIMEOUT, running

PAUSES = int(os.environ.get("SA_TEST_PAUSES", "40"))
HOUR = 3_600_000
BRIEF = [
    "epoll_wait",
    "epoll_pwait",
    "sigtimedwait",
    "read",
    "recv",
    "recvmsg",
    "recvmmsg",
    "send",
    "io_getevents",
]
LEFT_ASLEEP = [*BRIEF, "accept", "connect", "long_write", "Selector"]
STOPPED = ["epoll_forever", "sigwaitinfo", "poll", "nanosleep"]


@pytest.fixture(scope="module")
def library(scratch):
    include, path = vms.jdk(21).home / "include", scratch() / "libsleepers.so"
    options = ["-shared", "-fPIC", "-O1", "-fno-omit-frame-pointer", f"-I{include}"]
    command = [vms.tool("gcc"), *options, f"-I{include}/linux", PROGRAMS / "sleepers.c"]
    subprocess.run([*command, "-o", path], check=True)
    return path


@contextmanager
def sleeping(library, folder, calls, milliseconds):
    with running(vms.jdk(21), "Sleepers", library, folder=folder) as java:
        for call in calls:
            tell(java, f"{call} {milliseconds}")
        yield java


def tell(java, line=""):
    java.send(line)
    return java.read_line()


def asleep(java, names):
    """The ids of these threads, once each sleeps in its call."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        tids = {}
        for tid in procfs.thread_ids(java.pid):
            with suppress(OSError):  # a compiler thread may end
                name, call = procfs.status(tid)["Name"], call_of(tid)
                if name in names and call and call.name != "futex":
                    tids[name] = tid
        if len(tids) == len(names) and all(
            procfs.status(t)["State"][0] == "S" for t in tids.values()
        ):
            return tids
        assert time.monotonic() < deadline, tids
        time.sleep(0.01)


def switches(tids):
    return {name: procfs.status(tid)["voluntary_ctxt_switches"] for name, tid in tids.items()}


@pytest.fixture(scope="module")
def sleepers(library, scratch):
    with sleeping(library, scratch(), LEFT_ASLEEP + STOPPED, HOUR) as java:
        asleep(java, LEFT_ASLEEP + STOPPED)
        yield java


def test_no_verb_wakes_a_call_that_would_fail_or_begin_again(sleepers, tmp_path):
    tids = asleep(sleepers, LEFT_ASLEEP)
    before = switches(tids)
    for verb in (["threads"], ["threads", "--native"], ["ci"], ["histo"], ["histo", "--live"]):
        answer(verb[0], sleepers.pid, *verb[1:])
    with sa.attach(sleepers.pid) as vm, vm.paused():
        assert len(vm.threads()) > len(tids)
    assert switches(tids) == before
    assert tell(sleepers) == "{}"


@pytest.mark.parametrize("kind", ["live", "snapshot"])
def test_a_thread_that_is_left_asleep_has_its_native_frames(sleepers, kind, tmp_path):
    target = sleepers.pid
    if kind == "snapshot":
        answer("snapshot", sleepers.pid, "-o", target := tmp_path / "small")
    with sa.attach(target) if kind == "live" else sa.open_core(target) as vm:
        threads = {thread.name: thread for thread in vm.threads(native=True)}
    for name in LEFT_ASLEEP:
        symbols = [getattr(frame, "symbol", None) for frame in threads[name].mixed_frames]
        entry = "Java_sun_nio_ch_EPoll_wait" if name == "Selector" else "Java_Sleepers_call"
        assert threads[name].problem is None
        assert entry in symbols[1:4] and "JavaCalls::call_helper" in str(symbols), name


def test_calls_that_are_entered_at_the_last_moment(library, tmp_path):
    with sleeping(library, tmp_path, [*BRIEF, "semtimedop"], 1) as java, sa.attach(java.pid) as vm:

        def read_twice():
            before = vm.inspect("Sleepers.returns").value
            time.sleep(0.003)
            assert vm.inspect("Sleepers.returns").value == before

        for _ in range(PAUSES):
            while_paused(vm.target, read_twice)
        assert tell(java, "rest") == "{}"
        java.finish()  # so that the semaphore is removed


def test_a_sleeper_that_wakes_breaks_the_pause_and_the_next_one_holds(library, tmp_path):
    with sleeping(library, tmp_path, ["epoll_wait"], 1500) as java, sa.attach(java.pid) as vm:
        tids, attempts = asleep(java, ["epoll_wait"]), []

        def outlast_the_timeout():
            attempts.append(switches(tids))
            deadline = time.monotonic() + 1.6
            while time.monotonic() < deadline:
                vm.target.check_pause()
                time.sleep(0.01)
            assert switches(tids) == attempts[-1]

        with pytest.raises(PauseBroken, match="a thread woke"):
            for _ in range(20):  # one that has only just woken is stopped from the first
                with vm.target.paused():
                    outlast_the_timeout()
        while_paused(vm.target, outlast_the_timeout)
        assert tell(java) == "{}"


def test_a_writer_that_wakes_after_two_broken_pauses_is_learnt_from_too(monkeypatch):
    """By then only writers are left asleep. To go on at once would make the answer partial."""
    monkeypatch.setattr(hold, "Tracees", lambda tick: None)
    policy = hold.SleeperChoice(SimpleNamespace(woken=list))
    for tid in (1, 2, 3):
        pause = hold.Hold(policy, channel.STRICT, [tid], SimpleNamespace(tick=lambda: None))
        with pytest.raises(hold.Woke):
            pause.watch()


def test_a_server_whose_threads_keep_waking_gets_whole_answers(library, tmp_path):
    with sleeping(library, tmp_path, [], 0) as java:
        for milliseconds in range(20, 2000, 60):
            for call in ("epoll_wait", "recv", "Selector"):
                tell(java, f"{call} {milliseconds}")
        dump = ["heapdump", "-o", tmp_path / "dump"]
        for verb, *options in (["threads"], ["histo"], ["histo", "--live"], dump):
            answer(verb, java.pid, *options)
        with sa.attach(java.pid) as vm:

            def take_two_pauses():
                with vm.target.paused():
                    pass
                with vm.target.paused():
                    before = vm.inspect("Sleepers.returns").value
                    time.sleep(0.4)
                    assert vm.inspect("Sleepers.returns").value == before

            until_steady(vm.target, take_two_pauses)
        assert tell(java) == "{}"


def test_where_calls_cannot_be_repeated_they_are_all_left_asleep(sleepers, monkeypatch):
    """As on AArch64. The tracer is made a thread, so that it can be told so."""

    def start_as_thread(client):
        client._is_in_process = True
        return start(client)

    start = TracerClient.start
    monkeypatch.setattr(TracerClient, "start", start_as_thread)
    for module in ("hold", "ptrace"):
        monkeypatch.setattr(f"sa.target.tracer.{module}.CAN_REPEAT_CALLS", False)
    tids = asleep(sleepers, [*LEFT_ASLEEP, "epoll_forever", "sigwaitinfo"])
    before = switches(tids)
    for options in ([], ["--native"]):
        names = {each["name"] for each in answer("threads", sleepers.pid, *options)["threads"]}
        assert names > tids.keys()
    assert switches(tids) == before and tell(sleepers) == "{}"
