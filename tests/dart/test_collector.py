"""A collection that moves objects during a read never yields wrong values."""

import os
import signal
import time

import pytest

import sa
from sa.dart import groups
from sa.dart.heap import Heap
from sa.dart.records import Group
from tests.harness.cli import refusal
from tests.harness.dart import EXACT, SERVICE, SHAPES, running_dart
from tests.harness.hangs import settle
from tests.harness.java import TIMEOUT

ROUNDS = int(os.environ.get("SA_TEST_DART_ROUNDS", "5"))
# Every collection of the old generation moves all that is in it.
MOVING = ("--use-compactor", "--force-evacuation")
SETTLED = ("classify", "measure", "add", "pick", "steady", "count", "never")


@pytest.fixture(autouse=True)
def only_the_program(monkeypatch):
    """The VM's own groups do not collect here, and take most of the time."""
    every = groups.isolate_groups
    monkeypatch.setattr(
        "sa.dart.search.isolate_groups", lambda vm: [g for g in every(vm) if not g.is_system]
    )


def values(vm):
    found = vm.profiles("shapes.dart")
    return {p.function: (p.edges, p.sites) for p in found if p.function.name in SETTLED}


def state(vm):
    program = next(group for group in vm.isolate_groups() if not group.is_system)
    return Heap(vm, Group(vm, program.address))


@pytest.fixture(scope="module")
def churning(sdk, scratch):
    command = [sdk / "bin" / "dartvm", *EXACT, *MOVING, SHAPES, "churn"]
    with running_dart(command, scratch(), is_busy=True) as dart:
        dart.process.send_signal(signal.SIGSTOP)  # each test lets it run for as long as it needs
        yield dart


def test_a_compaction_in_the_middle_of_a_read(sdk, tmp_path, monkeypatch):
    command = [sdk / "bin" / "dartvm", *SERVICE, *EXACT, *MOVING, SHAPES]
    with (
        running_dart(command, tmp_path) as dart,
        dart.service() as service,
        sa.attach(dart.pid) as vm,
    ):
        expected, classes = values(vm), state(vm).class_table()
        arrays, attempts = Heap.arrays, []

        def collect_then_read(heap, pointers):
            if heap not in attempts:
                attempts.append(heap)
                if len(attempts) < 3:
                    service.call("_collectAllGarbage")
            return arrays(heap, pointers)

        monkeypatch.setattr(Heap, "arrays", collect_then_read)
        assert values(vm) == expected and len(expected) == 6
        assert len(attempts) == 3
        assert state(vm).class_table() != classes, "nothing moved"


@pytest.mark.parametrize(("is_young", "expected"), [(False, 1), (True, 2)])
def test_a_scavenge_repeats_only_a_read_of_young_objects(sdk, tmp_path, is_young, expected):
    command = [sdk / "bin" / "dartvm", SHAPES, "litter"]
    with running_dart(command, tmp_path) as dart, sa.attach(dart.pid) as vm:
        attempts = []

        def read(heap):
            attempts.append(heap)
            heap.class_ids([heap.null + (8 if is_young else 16)])
            if len(attempts) == 1:
                dart.send()
                dart.wait_for("LITTERED")
                settle(dart.pid)
            return []

        group = next(group for group in vm.isolate_groups() if not group.is_system)
        before = groups.collections(state(vm).group)
        groups.read_steadily(vm, group, read)
        after = groups.collections(state(vm).group)
    assert after.scavenges > before.scavenges
    assert len(attempts) == expected or after.old > before.old


def test_reads_under_constant_collection(churning):
    churning.process.send_signal(signal.SIGCONT)
    try:
        with sa.attach(churning.pid) as vm:
            with vm.paused():
                expected = values(vm)
            edges = {function.name: edges for function, (edges, _) in expected.items()}
            assert sorted(edges["classify"]) == [0, 300, 700, 1000]
            first = groups.collections(state(vm).group).old
            rounds, deadline = 0, time.monotonic() + TIMEOUT + ROUNDS
            while rounds < ROUNDS or groups.collections(state(vm).group).old == first:
                assert values(vm) == expected and time.monotonic() < deadline
                rounds += 1
    finally:
        churning.process.send_signal(signal.SIGSTOP)


def test_a_vm_that_is_caught_inside_a_compaction_is_refused(churning, monkeypatch):
    deadline = time.monotonic() + TIMEOUT
    with sa.attach(churning.pid) as vm:
        group = state(vm).group
        while True:
            assert time.monotonic() < deadline
            churning.process.send_signal(signal.SIGCONT)
            time.sleep(0.003)
            churning.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, churning.pid, os.WSTOPPED)
            if groups.collections(group).in_old:
                break
        monkeypatch.setattr(groups, "_PATIENCE_SECONDS", 0.1)
        with pytest.raises(sa.SaError, match="has been collecting garbage"):
            vm.methods()
    assert "the collector was moving the objects" in refusal(
        "profile", churning.gcore(), "classify"
    )
