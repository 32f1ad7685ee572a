"""The kernel leaves a mapping that was never written out of a core, as ZGC's maps may be."""

import pytest

import sa
from sa.errors import Unreadable
from sa.gc.registry import collector_of
from tests.harness import jstack, vms
from tests.harness.answers import answer
from tests.harness.cores import leave_out
from tests.heap.planted import ROOMY


def test_a_forwarding_map_that_was_never_written_is_empty(tmp_path):
    with jstack.stacks(vms.jdk(25), tmp_path, "-XX:+UseZGC", *ROOMY) as java:
        core = java.kernel_core()
    with sa.open_core(core) as vm:
        old = collector_of(vm).tables()[-1]
        assert not any(vm.target.read(old.start, len(old)))
    threads, histogram = answer("threads", core), answer("histo", core)["classes"]
    leave_out(core, old)
    with sa.open_core(core) as vm, pytest.raises(Unreadable):
        vm.target.word(old.start)  # which only the collector knows to be no loss
    assert answer("threads", core) == threads
    assert answer("histo", core)["classes"] == histogram
    answer("snapshot", core, "-o", tmp_path / "snapshot", "--secrets")
    assert answer("threads", tmp_path / "snapshot") == threads
