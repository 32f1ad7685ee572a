"""Counting while the VM runs, with collections at the worst moments."""

import pytest

import sa
from sa.gc.registry import collector_of
from sa.heap.tally import Tally
from sa.oops.objects import static_value
from tests.harness import vms
from tests.harness.java import running
from tests.heap.planted import COLLECTORS, COMMON, by_name, cases, tell

SETUPS = [(8, "G1"), (11, "Parallel"), (17, "G1"), (21, "Serial"), (25, "G1")]
# So that a marking cycle is followed by mixed collections, which move the old objects.
MIXED = ["-XX:G1HeapWastePercent=0", "-XX:G1MixedGCLiveThresholdPercent=100"]


@pytest.mark.parametrize("version, gc, flags", cases(*SETUPS))
def test_a_collection_under_the_count_changes_nothing(version, gc, flags, tmp_path, monkeypatch):
    flags = [*COMMON, *COLLECTORS[gc][0], *MIXED, "-Xmn8m", "-XX:MarkSweepDeadRatio=0"]
    add, plan, readings = Tally.add, {}, []

    def add_after_a_collection(tally, view, *check):
        is_old = {each.kind for each in view.regions} == {"old"}
        readings.append(("old" if is_old else "young", vm.target.is_paused))
        if not vm.target.is_paused and (commands := plan.get(readings[-1][0])):
            tell(java, commands.pop())
        add(tally, view, *check)

    def count(**commands):
        plan.update(commands)
        readings.clear()
        table = by_name(vm.histogram())
        assert table["Generations$Old"][0] == 100_000
        return readings

    monkeypatch.setattr(Tally, "add", add_after_a_collection)
    young, old = ("young", False), ("old", False)
    with (
        running(vms.jdk(version), "Generations", folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        assert count() == [young, old]
        assert count(old=["young"]) == [young, old]
        assert count(young=["young"]) == [young, young, old]
        assert count(young=["young"] * 4)[-2:] == [("young", True), old]
        assert count(old=["full"]) == [young, old, young, old]
        _, was_held = count(old=["full"] * 2)[-1]
        assert was_held


def some_old_objects(vm):
    array = static_value(vm.classes("Generations")[0].klass, "OLD")
    return [array.element(index).address for index in range(0, array.length, 1000)]


@pytest.mark.parametrize("version, gc, flags", cases((8, "G1"), (21, "G1")))
def test_a_mixed_collection_is_noticed(version, gc, flags, tmp_path):
    flags = [*COMMON, *COLLECTORS[gc][0], *MIXED, "-Xmn8m", "-XX:+ExplicitGCInvokesConcurrent"]
    flags.append("-XX:MaxTenuringThreshold=0")
    with (
        running(vms.jdk(version), "Generations", folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        collector = collector_of(vm)
        tell(java, "full")
        for _ in range(8):
            before = some_old_objects(vm)
            is_untouched = collector.watch_old(collector.regions())
            tell(java, "young")
            if some_old_objects(vm) != before:
                assert not is_untouched()
                return
    raise AssertionError("no collection moved an old object")
