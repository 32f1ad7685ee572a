"""Under glibc 2.42 the stacks of threads share mappings, with unreadable pages between them."""

import pytest

import sa
from sa.target.guards import readable_runs
from sa.target.memory import PAGE
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.java import running


@pytest.fixture(scope="module")
def java(scratch):
    with running(vms.jdk(27), "Counts", folder=scratch(), flags=("-XX:+UseG1GC",)) as java:
        yield java


@pytest.fixture(scope="module")
def above_a_guard(java):
    """The last readable run of a mapping that has several."""
    with sa.attach(java.pid) as vm:
        for each in vm.target.mappings:
            if each.permissions == "rw-" and not each.path and each.end - each.start < 64 << 20:
                runs = list(readable_runs(vm.target, each.start, each.end))
                if len(runs) > 1:
                    return runs[-1]
    pytest.skip("this kernel has no guard regions, which came with Linux 6.13")


def test_every_native_stack_is_whole(java, above_a_guard, tmp_path):
    answer("snapshot", java.pid, "-o", tmp_path / "snapshot")
    for target in (java.pid, java.gcore(), tmp_path / "snapshot"):
        text = ask("threads", target, "--native")
        assert text.status == 0, text.stderr
        assert "VMThread::run" in text.stdout and "G1ServiceThread::run_service" in text.stdout


def test_a_search_goes_on_after_a_guard(java, above_a_guard):
    start, data = above_a_guard
    words = memoryview(data[-PAGE:]).cast("Q")
    # glibc's record of a thread lies at the top of its stack, and starts with its own address.
    top = start + len(data) - PAGE
    own = next(word for index, word in enumerate(words) if word == top + 8 * index)
    assert own in [
        place["address"] for place in answer("mem", java.pid, hex(own), "--find")["places"]
    ]


def test_the_stacks_that_gdb_lost_are_named(java, above_a_guard):
    core = java.gcore(mend=False)
    outcome = ask("threads", core, "--native")
    is_whole = "VMThread::run" in outcome.stdout and "G1ServiceThread::" in outcome.stdout
    assert (outcome.status == 0 and is_whole) or "the core has zeros in its place" in outcome.stderr
    assert "cannot read" not in outcome.stderr
