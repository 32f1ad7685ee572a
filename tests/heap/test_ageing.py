"""Heaps that have been through many collections of every kind, against the VM's own histogram."""

import os

import pytest

import sa
from tests.harness import vms
from tests.harness.java import running
from tests.heap.planted import COLLECTORS, COMMON, by_name, cases, excess, tell, vm_histograms

CONCURRENT = "-XX:+ExplicitGCInvokesConcurrent"
EAGER = ("-XX:InitiatingHeapOccupancyPercent=5", "-XX:-G1UseAdaptiveIHOP")
SETUPS = [(None, "G1", CONCURRENT), (17, "G1", *EAGER), (8, "CMS", CONCURRENT), (25, "Parallel")]
if os.environ.get("SA_TEST_HEAP") == "all":
    SETUPS += [(None, gc) for gc in ("Serial", "Parallel", "CMS", "G1", "Shenandoah")]
ROUNDS = 6


@pytest.mark.parametrize("version, gc, flags", cases(*SETUPS))
@pytest.mark.no_cover
def test_counts_equal_the_vms_own_after_each_change(version, gc, flags, tmp_path):
    flags = [*COMMON, *COLLECTORS[gc][0], *flags]
    program = running(vms.jdk(version), "Ageing", folder=tmp_path, flags=flags)
    with program as java, sa.attach(java.pid) as vm:
        for _ in range(ROUNDS):
            tell(java, "change")
            # A concurrent cycle may end at any time, so ours must lie between two that agree.
            (before,) = vm_histograms(java, "-all")
            for _ in range(10):
                ours, (after,) = by_name(vm.histogram()), vm_histograms(java, "-all")
                if excess(before, after) == 0:
                    break
                before = after
            assert excess(ours, after) == 0
            assert ours["Ageing$Node"] == after["Ageing$Node"]
