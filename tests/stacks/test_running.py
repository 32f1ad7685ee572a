"""Threads caught at any instruction. SA_TEST_SAMPLES=1000 runs the full-size sampling."""

import os
import time
from collections import Counter
from itertools import pairwise

import pytest

import sa
from tests.harness import foreign, vms
from tests.harness.calls import can_call
from tests.harness.hangs import settle, wait_until
from tests.harness.java import PROGRAMS, running

SAMPLES = int(os.environ.get("SA_TEST_SAMPLES", 20))
SOURCES = [PROGRAMS / f"{name}.java" for name in ("Crash", "Stacks", "Service")]


@pytest.mark.no_cover
def test_a_busy_javac_walks_to_its_first_frame_and_no_frame_is_invented(jdk, tmp_path):
    outcomes = Counter()
    flags = ("-Xmx128m", "-XX:ReservedCodeCacheSize=64m")
    with (
        running(jdk, "Busy", "javac", *SOURCES, folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        for _ in range(SAMPLES):
            time.sleep(0.003)
            with sa.collect_notices() as notices:
                (main,) = (thread for thread in vm.threads() if thread.name == "main")
            outcomes[main.problem or "whole"] += 1
            if main.problem:
                assert any("main" in str(notice) for notice in notices)
            else:
                assert [frame.name for frame in main.frames[-2:]] == ["javac", "main"]
            for callee, caller in pairwise(main.frames):
                assert can_call(vm, caller, callee), (caller, callee, main.frames[0])
    assert outcomes == {"whole": SAMPLES}


def is_seen_in_the_callee(threads):
    """Checks a dump of Busy.spin, wherever in its loop the spinner was caught.

    At the exit test, which takes a third of the time in C1's code, the paths ahead part. The
    inlined callee is then left out.
    """
    spinner = threads["spinner"]
    names = [frame.name for frame in spinner.frames]
    assert names[:2] in (["stir", "holdAndStir"], ["holdAndStir", "lambda$spin$0"])
    assert names[-1] == "run" and threads["waiter"].blocked_by is spinner
    locks = [lock for frame in spinner.frames for lock in frame.locks]
    assert [(lock.action, lock.object.class_name) for lock in locks] == [("locked", "Busy$Held")]
    assert names[0] != "stir" or spinner.frames[1].line == 30
    return names[0] == "stir"


@pytest.mark.parametrize(
    ("release", "flag"),
    [
        (8, "-XX:-TieredCompilation"),
        (11, "-Xint"),
        (17, "-XX:TieredStopAtLevel=1"),
        (21, "-XX:-TieredCompilation"),
        (25, "-XX:-TieredCompilation"),
        (25, "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints"),
    ],
)
def test_a_spinning_thread_shows_its_inlined_frames_and_its_lock(release, flag, tmp_path):
    jdk = vms.jdk(release)
    with (
        running(jdk, "Busy", "spin", folder=tmp_path, flags=("-Xbatch", *flag.split())) as java,
        sa.attach(java.pid) as vm,
    ):
        settle(java.pid, spinners=1)
        for _ in range(5):
            wait_until(lambda: is_seen_in_the_callee({each.name: each for each in vm.threads()}))


def test_a_spinning_thread_in_an_aarch64_core():
    flags = ("-Xbatch", "-XX:-TieredCompilation")
    core = foreign.core("aarch64", "Busy", "spin", flags=flags, spinners=1)
    with sa.open_core(core.path, sysroot=core.sysroot) as vm:
        threads = {thread.name: thread for thread in vm.threads()}
    frames = threads["spinner"].frames
    assert [frame.name for frame in frames[:2]] == ["stir", "holdAndStir"] and frames[0].tier == 4
    assert frames[-1].name == "run" and threads["waiter"].blocked_by is threads["spinner"]
