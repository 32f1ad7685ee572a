"""The watch on VMs that do little, stand still or end."""

import pytest

import sa
from sa.sampling.sampler import StackSampler
from tests.harness import vms
from tests.harness.cli import run_sa
from tests.harness.java import running


@pytest.mark.parametrize("release", [8, 25])
def test_idle_acceptors_are_no_contention_but_thread_dumps_are_stops(release, tmp_path):
    with running(vms.jdk(release), "Queued", folder=tmp_path) as java, sa.attach(java.pid) as vm:
        assert "lock_contention" not in [each.kind for each in vm.findings(seconds=0.4)]
        java.send()
        java.wait_for("DUMPING")
        findings = vm.findings(seconds=0.6)
    assert "lock_contention" not in [each.kind for each in findings]
    (stops,) = [each for each in findings if "not for collections" in each.message]
    assert stops.kind == "safepoint" and "ThreadDump" in stops.evidence[-1]


def test_a_vm_that_is_stopped_or_ends(tmp_path, monkeypatch):
    run = StackSampler.run

    def kill_and_run(sampler, seconds):
        java.process.kill()
        run(sampler, seconds)

    with running(vms.jdk(21), "Counts", folder=tmp_path) as java, sa.attach(java.pid) as vm:
        for wrong in ("-1", "nan"):
            run_sa("why", java.pid, "--seconds", wrong, status=2)
        with vm.paused():
            assert vm.why(seconds=600).seconds == 0
        monkeypatch.setattr(StackSampler, "run", kill_and_run)
        with pytest.warns(sa.Incomplete, match="exited during the watch"):
            assert not vm.why("Counts.warm", seconds=600).is_ranked_by_samples
