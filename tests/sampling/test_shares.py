"""Planted shares, and the stacks of a real program. SA_TEST_SAMPLES=20000 is the full size."""

import os
from collections import Counter
from itertools import pairwise

import pytest

import sa
from sa.sampling.summary import method_times
from tests.harness import vms
from tests.harness.calls import can_call
from tests.harness.cli import sa_json
from tests.harness.java import PROGRAMS, TIMEOUT, running
from tests.harness.sampling import SAMPLERS, drained, hits, of_thread, recorded

SAMPLES = int(os.environ.get("SA_TEST_SAMPLES", 2000))
PLANTED = {"seventy": 70, "twenty": 20, "ten": 10}


def shares(stacks):
    own = [stack for stack in stacks if stack["thread"] == "splitter"]
    whole, counts = sum(stack["count"] for stack in own), Counter()
    for stack in own:
        counts.update({frame["name"]: stack["count"] for frame in stack["frames"]})
    return whole, {name: 100 * counts[name] / max(whole, 1) for name in PLANTED}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_planted_split_reads_within_three_points(jdk, sampler, tmp_path):
    def is_enough(stacks):
        """More samples cure bad luck, but not a bias."""
        whole, found = shares(stacks)
        return whole >= 20_000 or (whole >= 1200 and found == pytest.approx(PLANTED, abs=3))

    rate = 3000 if sampler == "perf_events" else 1000
    with running(jdk, "Spending", "split", folder=tmp_path) as java:
        stacks = recorded(java.pid, sampler, is_enough, "--seconds", 1400 / rate, "--rate", rate)
    whole, found = shares(stacks)
    assert whole >= 1200 and found == pytest.approx(PLANTED, abs=3)
    hottest = max(stacks, key=lambda stack: stack["count"])
    assert (hottest["thread_kind"], hottest["ending"]) == ("java", "whole")
    places = [(frame["class"], frame["name"], frame["line"]) for frame in hottest["frames"][:3]]
    assert places == [
        ("Spending", "stir", 16),
        ("Spending", "seventy", 20),
        ("Spending", "round", 27),
    ]
    assert (hottest["frames"][0]["tier"], hottest["frames"][-1]["tier"]) == (4, 0)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_many_threads_that_each_run_for_less_than_a_period_get_their_share(sampler, tmp_path):
    seconds = due = taken = 0
    with running(vms.jdk(21), "Spending", "pool", folder=tmp_path) as java:
        while (due < 60 or taken != pytest.approx(due, rel=0.3)) and seconds < TIMEOUT / 4:
            answer = sa_json("record", java.pid, "--seconds", 1.5, status=None, **SAMPLERS[sampler])
            seconds += answer["seconds"]
            due += answer["cpu_seconds"] * answer["rate"]
            taken += answer["samples"]
    assert taken == pytest.approx(due, rel=0.3) and due >= 60


@pytest.mark.parametrize("release", [21, 25])
@pytest.mark.no_cover
def test_the_stacks_of_a_busy_javac_are_whole_and_no_frame_is_invented(release, tmp_path):
    sources = [PROGRAMS / f"{name}.java" for name in ("Crash", "Stacks", "Service")]
    flags = ("-Xmx128m", "-XX:ReservedCodeCacheSize=240m")
    with (
        running(vms.jdk(release), "Busy", "javac", *sources, folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        sampler = vm.start_sampling(rate=1000)
        stacks = drained(sampler, lambda found: hits(of_thread(found, "main")) >= SAMPLES)
        main = of_thread(stacks, "main")
        whole = [stack for stack in main if stack.ending == "whole"]
        calls = {
            pair
            for stack in whole
            for pair in pairwise(frame for frame in stack.frames if frame.method)
        }
        assert [(a, b) for a, b in calls if not can_call(vm, b, a)] == []
    print(f"{hits(whole):,} of {hits(main):,} are whole")
    assert hits(whole) >= 0.997 * hits(main)
    assert all([frame.name for frame in stack.frames[-2:]] == ["javac", "main"] for stack in whole)
    kinds = {frame.kind for stack in main for frame in stack.frames}
    assert kinds >= {"interpreted", "compiled", "inlined", "native", "stub"}
    compilers = [stack for stack in stacks if stack.thread_kind == "compiler"]
    assert {stack.thread[:2] for stack in compilers} == {"C1", "C2"}
    totals = {each.symbol: each.total for each in method_times(compilers)}
    assert totals["CompileBroker::compiler_thread_loop"] >= 0.99 * hits(compilers)


def test_a_vm_that_describes_all_its_code_shows_small_inlined_methods(tmp_path):
    flags = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints")
    with (
        running(vms.jdk(21), "Inlined", folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        assert vm.record(0.01).has_small_inlinees
        sampler = vm.start_sampling(rate=3000)
        main = of_thread(drained(sampler, lambda it: hits(of_thread(it, "main")) > 2500), "main")
    totals = {it.method.name: it.total / hits(main) for it in method_times(main) if it.method}
    assert (totals["heavy"], totals["light"]) == pytest.approx((0.9, 0.1), abs=0.04)
