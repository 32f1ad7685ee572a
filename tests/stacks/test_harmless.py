"""The target is left as it was found. SA_TEST_KILLS=100 SA_TEST_THREADS=2000 is the full size."""

import os
import random
import signal
import subprocess
import time

import psutil
import pytest

import sa
from sa.target import procfs
from tests.harness import vms
from tests.harness.cli import ENV, SA, sa_json
from tests.harness.java import TIMEOUT, compiled, running

KILLS = int(os.environ.get("SA_TEST_KILLS", 6))
THREADS = int(os.environ.get("SA_TEST_THREADS", 300))


@pytest.fixture(scope="module")
def churn(scratch):
    with running(vms.jdk(21), "Busy", "churn", THREADS, folder=scratch()) as java:
        yield java


def states(pid):
    found = set()
    for tid in procfs.thread_ids(pid):
        try:
            status = procfs.status(tid)
        except OSError:  # it has ended
            continue
        found.add("traced" if status["TracerPid"] != "0" else status["State"][0])
    return found


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def assert_parked_threads_are_whole(threads):
    depths = [
        names.count("descend") for name, names in threads if name and name.startswith("parked-")
    ]
    assert depths == [31] * THREADS


def test_threads_come_and_go_and_the_heap_is_collected(churn):
    with sa.attach(churn.pid) as vm, sa.collect_notices():
        for _ in range(5):
            threads = vm.threads()
            assert_parked_threads_are_whole(
                (each.name, [f.name for f in each.frames]) for each in threads
            )
    assert not states(churn.pid) & {"traced", "t", "T"}


def test_a_stopped_target_stays_stopped(churn):
    churn.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: states(churn.pid) == {"T"})
        threads = sa_json("threads", churn.pid, status=None)["threads"]
        wait_until(lambda: states(churn.pid) == {"T"})
    finally:
        churn.process.send_signal(signal.SIGCONT)
    assert_parked_threads_are_whole(
        (each["name"], [f["name"] for f in each["frames"]]) for each in threads
    )


def test_the_target_runs_on_when_sa_is_killed_during_the_pause(churn):
    chance = random.Random(5)
    for _ in range(KILLS):
        with subprocess.Popen(
            [*SA, "threads", str(churn.pid)], env=ENV, stdout=subprocess.DEVNULL
        ) as reader:
            wait_until(
                lambda r=reader: (
                    procfs.status(churn.pid)["TracerPid"] != "0" or r.poll() is not None
                )
            )
            time.sleep(chance.uniform(0, THREADS * 1e-4))
            reader.kill()
        wait_until(lambda: not states(churn.pid) & {"traced", "t", "T"})
        assert churn.process.poll() is None


def test_an_uninterruptible_thread_keeps_its_java_frames(tmp_path):
    """The parent of a vfork cannot be stopped, and this child never gets to its exec."""
    jdk = vms.jdk(25)
    classes = compiled("Stuck", jdk=jdk)
    os.mkfifo(tmp_path / "fifo")
    with running(jdk, "Stuck", tmp_path / "fifo", folder=tmp_path, classes=classes) as java:
        try:
            wait_until(lambda: "D" in states(java.pid) and psutil.Process(java.pid).children())
            threads = sa_json("threads", java.pid)["threads"]
            assert "traced" not in states(java.pid)
        finally:
            os.close(os.open(tmp_path / "fifo", os.O_RDWR))
    assert [frame["name"] for frame in threads[0]["frames"]][-1] == "main"
