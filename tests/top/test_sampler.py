import random
import time
from contextlib import suppress

import numpy as np
import pytest

import sa
from sa.types.columns import columns_at
from tests.harness import vms
from tests.harness.java import PROGRAMS, TIMEOUT, running

EXACT = ("-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Pulse::main")


def do(java, line):
    java.send(line)
    java.wait_for("DONE")


def growth(sample, prefix="Pulse"):
    return {
        each.method.name: (round(each.calls * sample.seconds), round(each.loops * sample.seconds))
        for each in sample.methods
        if each.method.class_name.startswith(prefix) and each.method.name != "main"
    }


def test_rates_are_exact_as_classes_come_and_go(jdk, tmp_path, monkeypatch):
    flags = (*EXACT, "-XX:TieredStopAtLevel=3")
    with running(jdk, "Pulse", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        monkeypatch.setattr(vm.target, "paused", lambda: pytest.fail("it paused the VM"))
        sampler = vm.sampler()
        for _ in range(2):  # first in the interpreter and across a compilation, then compiled
            do(java, "count")
            assert growth(sampler.sample()) == {"often": (30000, 0), "looping": (7, 700)}
        for _ in range(3):
            do(java, "load")
            assert growth(sampler.sample(), "Pulse$Late") == {"call": (9, 0)}
            do(java, "unload")
            assert growth(sampler.sample()) == {}


def test_compilations_deoptimizations_queues_and_threads(jdk, tmp_path):
    with running(jdk, "Pulse", folder=tmp_path, flags=EXACT) as java, sa.attach(java.pid) as vm:
        sampler = vm.sampler()
        do(java, "warm")
        warm = sampler.sample()
        assert [it.tier for it in warm.compilations if it.method.name == "guarded"] == [3, 4]
        (guarded,) = [each for each in warm.methods if each.method.name == "guarded"]
        assert guarded.tier == 4 and guarded.is_lower_bound
        assert [queue[:2] for queue in warm.queues] == [("C1", 0), ("C2", 0)]
        assert sum(it.reserved for it in warm.code_cache) == pytest.approx(16 << 20, rel=0.01)
        assert 0 < sum(it.used for it in warm.code_cache) < 8 << 20

        do(java, "trap")
        (trap,) = [it for it in sampler.sample().deoptimizations if it.method.class_name == "Pulse"]
        assert (trap.method.name, trap.reason, trap.bci, trap.times) == (
            "guarded",
            "unstable_if",
            1,
            1,
        )
        assert not [
            it for it in sampler.sample().deoptimizations if it.method.class_name == "Pulse"
        ]

        do(java, "spin")
        deadline = time.monotonic() + TIMEOUT
        while "spinner \33[31m世界" not in [each.name for each in sampler.sample().threads]:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_compilation_in_flight_and_the_queue_behind_it(jdk, tmp_path):
    """So low a threshold floods the one compiler."""
    flags = ("-XX:-TieredCompilation", "-XX:CompileThreshold=2", "-XX:CICompilerCount=1")
    arguments = ("1000", "0", PROGRAMS / "Pulse.java")
    with running(jdk, "Service", *arguments, folder=tmp_path, flags=flags, ready=None) as java:
        deadline, queues = time.monotonic() + TIMEOUT, []
        while not any(queue.length > 5 and queue.compiling for queue in queues):
            assert time.monotonic() < deadline
            time.sleep(0.2)  # the VM may still be starting
            with suppress(sa.SaError), sa.collect_notices(), sa.attach(java.pid) as vm:
                queues = vm.sampler().sample().queues or []
    (queue,) = queues
    assert queue.name == "C2" and queue.length < 20_000 and len(queue.compiling) == 1


def test_scattered_reads_agree_with_plain_ones(tmp_path):
    jdk, rng = vms.jdk(vms.RELEASES[0]), random.Random(8)
    with running(jdk, "Pulse", folder=tmp_path) as java, sa.attach(java.pid) as vm:
        base, end = vm.libjvm.base, vm.target.mapping_at(vm.libjvm.base).end
        good = [rng.randrange(base, end - 16) for _ in range(3000)]
        addresses = [*good, *good[:5], 0, 8, 4096, -1, 1 << 62]
        rng.shuffle(addresses)
        (words,) = columns_at(vm.target, np.array(addresses), [(4, "I")])
        assert words.tolist() == [vm.target.u32(a + 4) if base <= a < end else 0 for a in addresses]
