import time

import pytest

import sa
from sa.sampling.stops import StopMeter
from tests.harness import vms
from tests.harness.java import TIMEOUT, running


def test_collections_and_allocation_are_the_vms_own(jdk, tmp_path):
    flags = ("-XX:+UseSerialGC", "-Xms32m")
    with running(jdk, "Stopping", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        meter = StopMeter(vm)
        java.send()
        count, milliseconds = map(int, java.wait_for("DONE").split()[1:])
        _, collections, safepoints = meter.take()
    assert (collections.times, collections.full) == (count, 5)
    assert collections.seconds == pytest.approx(milliseconds / 1000, rel=0.25, abs=0.01)
    assert collections.allocated == pytest.approx(200e6, rel=0.01)
    assert safepoints.times >= count and safepoints.seconds >= collections.seconds


@pytest.mark.parametrize("counters", ["-XX:+UsePerfData", "-XX:-UsePerfData"])
def test_a_safepoint_that_outlasts_the_interval(counters, tmp_path):
    flags = ("-Xbatch", "-XX:+UseSerialGC", counters)
    with running(vms.jdk(21), "Straggler", folder=tmp_path, flags=flags) as java:
        with sa.attach(java.pid) as vm, vm.sampler(rate=0) as sampler:
            java.send()
            deadline = time.monotonic() + TIMEOUT
            while (sample := sampler.sample()).safepoints.pending_seconds < 0.1:
                assert time.monotonic() < deadline
                sampler.wait(0.2)
            sampler.wait(0.2)
            sample = sampler.sample()
            (finding,) = vm.findings(seconds=0.5)
        core = java.gcore()
    stops = sample.safepoints
    assert stops.is_pending and stops.pending_seconds == pytest.approx(sample.seconds, rel=0.2)
    assert [each.thread for each in stops.stragglers] == ["cruncher"]
    assert (finding.kind, finding.method.name) == ("safepoint", "spin") and finding.share > 0.95
    assert (
        'is pending: all other Java threads stand still and wait for "cruncher"' in finding.message
    )
    assert "loop without a safepoint poll" in finding.evidence[-1]
    with sa.open_core(core) as vm:
        first = vm.findings()[0]
    assert (first.kind, first.share) == ("safepoint", None) and '"cruncher"' in first.message
