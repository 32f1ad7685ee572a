"""Every kind of thread and frame, and those that come and go."""

import time
from itertools import pairwise

import psutil
import pytest

import sa
from sa.sampling import perf_abi
from tests.harness import vms
from tests.harness.java import SMALL, TIMEOUT, compiled, running
from tests.harness.namespaces import unshare
from tests.harness.sampling import SAMPLERS, drained, hits, names, of_thread, recorded, touch_stacks
from tests.harness.targets import started


def sampled(jdk, way, is_enough, folder, *flags):
    with (
        running(jdk, "Spending", way, folder=folder, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        touch_stacks(java.pid)
        stacks = drained(vm.start_sampling(rate=1000), is_enough)
        assert vm.target.held_seconds == 0
    return stacks


def test_a_stack_that_is_deeper_than_the_copy_is_marked_as_cut(tmp_path):
    def at_bottom(stacks):
        return [stack for stack in stacks if "ten" in names(stack)]

    stacks = sampled(vms.jdk(21), "deep", lambda found: hits(at_bottom(found)) > 50, tmp_path)
    for stack in at_bottom(stacks):
        assert (stack.ending, stack.frames[-1].kind) == ("cut", "gap")
        assert names(stack)[-500:] == ["descend"] * 499 + ["[cut]"]


@pytest.mark.parametrize("release", [8, 25])
def test_native_frames_lie_above_their_java_method(release, tmp_path):
    def in_zlib(stacks):
        return [stack for stack in stacks if any("_Deflater_" in name for name in names(stack))]

    stacks = sampled(vms.jdk(release), "deflate", lambda it: hits(in_zlib(it)) > 100, tmp_path)
    for stack in in_zlib(stacks):
        callee, caller = next(pair for pair in pairwise(stack.frames) if pair[1].method)
        assert (callee.kind, callee.library) == ("native", "libzip.so")
        assert caller.method.class_name == "java.util.zip.Deflater"
        assert (stack.thread, stack.ending, names(stack)[-1]) == ("deflater", "whole", "run")


def collecting(stacks):
    return [stack for stack in stacks if stack.thread_kind == "collector"]


@pytest.mark.parametrize(
    ("release", "collector"), [(8, "Parallel"), (17, "Serial"), (21, "G1"), (25, "Z")]
)
def test_the_collectors_threads_are_told_from_the_others(release, collector, tmp_path):
    flags = f"-XX:+Use{collector}GC", "-XX:-UseDynamicNumberOfGCThreads"
    stacks = sampled(
        vms.jdk(release), "allocate", lambda it: hits(collecting(it)) > 50, tmp_path, *flags
    )
    assert all(stack.ending == "whole" for stack in collecting(stacks))
    assert not any(frame.method for stack in collecting(stacks) for frame in stack.frames)
    assert {stack.thread_kind for stack in of_thread(stacks, "allocator")} == {"java"}
    assert [(it.thread, names(it)) for it in stacks if it.thread_kind == "native"] == []


def test_a_copy_that_ends_early_is_cut_and_still_names_its_thread(monkeypatch, tmp_path):
    """The kernel stops copying at a page of the stack that has never been touched."""
    monkeypatch.setattr(perf_abi, "MAX_STACK", 64)
    stacks = sampled(
        vms.jdk(25), "allocate", lambda it: hits(collecting(it)) > 50, tmp_path, "-XX:+UseZGC"
    )
    assert {stack.ending for stack in collecting(stacks)} == {"cut"}
    assert [it.thread for it in stacks if it.thread_kind == "native"] == []


@pytest.mark.parametrize("release", [21, 25])
def test_a_virtual_thread_has_its_frames_from_the_heap_and_its_carriers(release, tmp_path):
    def working(stacks):
        return [it for it in stacks if "ten" in names(it) and it.ending == "whole"]

    stacks = sampled(vms.jdk(release), "virtual", lambda it: hits(working(it)) > 100, tmp_path)
    assert hits(working(stacks)) > 0.9 * hits(it for it in stacks if "ten" in names(it))
    for stack in working(stacks):
        found = names(stack)
        assert found[found.index("ten") :][:33] == ["ten", "afterNap", *["napAndWork"] * 31]
        assert found.count("napAndWork") == 31 and "runContinuation" in found
        assert stack.thread.startswith("ForkJoinPool")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_threads_that_come_and_go_in_a_container(sampler, tmp_path):
    def brief(stacks):
        return [it for it in stacks if any(frame["name"] == "twenty" for frame in it["frames"])]

    def threads(stacks):
        return {stack["thread"] for stack in brief(stacks)}

    java = [vms.jdk(21).tool("java"), *SMALL, "-cp", compiled("Spending"), "Spending"]
    with started([*unshare(), *java, "brief", "locks"], tmp_path) as outer:
        (inner,) = psutil.Process(outer.pid).children()
        options = ("--seconds", 0.7, "--rate", 500, "--wall")
        stacks = recorded(inner.pid, sampler, lambda found: len(threads(found)) > 20, *options)
    assert sum(name.startswith("brief-") for name in threads(stacks)) >= 10
    assert {stack["thread_kind"] for stack in brief(stacks)} == {"java"}
    assert "Reference Handler" in {stack["thread"] for stack in stacks}  # the kernel's is shorter


@pytest.mark.parametrize("release", [11, 25])
def test_code_and_methods_in_the_memory_of_freed_ones_have_their_own_names(release, tmp_path):
    with (
        running(vms.jdk(release), "Replacing", folder=tmp_path, flags=["-Xbatch"]) as java,
        sa.attach(java.pid) as vm,
        vm.start_sampling(rate=2000) as sampler,
    ):
        for turn in range(8):
            java.send()
            java.wait_for("RAN")
            stacks = [it for it in sampler.drain().stacks if {"left", "right"} & {*names(it)}]
            java.send()
            java.wait_for("UNLOADED")
            side = "Right" if turn % 2 else "Left"
            assert stacks
            for stack in stacks:
                found = [frame.method.short_name for frame in stack.frames if frame.method]
                own = [f"Replacing${side}.{side.lower()}", f"Replacing${side}.run"]
                assert found[-4:] == [*own, f"Replacing.call{side}", "Replacing.main"]


def test_waiting_is_summed_by_lock_with_its_holder(jdk, tmp_path):
    with running(jdk, "Spending", "locks", folder=tmp_path) as java, sa.attach(java.pid) as vm:
        deadline = time.monotonic() + TIMEOUT
        while sum(bool(each.blocked_by) for each in vm.threads()) < 3:
            assert time.monotonic() < deadline
        with vm.start_sampling(wall=True) as sampler:
            while len(sampler.drain().locks) < 2:  # a collection may hide them at first
                assert time.monotonic() < deadline
                sampler.run(0.05)
            sampler.run(0.7)  # over several collections
        recording = sampler.drain()
    monitor, lock = recording.locks
    due = recording.seconds * recording.rate
    assert (monitor.class_name, monitor.kind, monitor.waiters) == ("Spending$Ledger", "monitor", 2)
    assert (monitor.method.name, monitor.line) == ("enter", 68)
    assert lock.class_name == "java.util.concurrent.locks.ReentrantLock$NonfairSync"
    assert (lock.kind, lock.waiters, lock.method.name, lock.line) == ("synchronizer", 1, "lock", 69)
    assert (monitor.hits, lock.hits) == pytest.approx((2 * due, due), rel=0.1)
    for each in (monitor, lock):
        assert [holder.thread for holder in each.holders] == ["holder"]
    (reading,) = of_thread(recording.stacks, "main")
    assert (reading.state, names(reading)[-1]) == ("waiting", "main")
    assert reading.hits == pytest.approx(due, abs=2)
