"""Work on a second core gives what the same work gives on one."""

import threading
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import sa
from sa.errors import Damaged
from sa.heap.ahead import ahead
from sa.heap.scout import ScoutedBlock
from sa.heap.walk import walk_heap
from tests.harness import vms
from tests.harness.rest import resting


@pytest.mark.parametrize("are_independent", [False, True])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 50])
def test_results_come_in_order_from_a_bounded_lead(count, are_independent):
    made = []

    def call(number):
        made.append(number)
        return number

    results = []
    for result in ahead((partial(call, each) for each in range(count)), 2, are_independent):
        assert len(made) <= result + 3
        results.append(result)
    assert results == list(range(count))


def test_the_caller_shares_independent_calls():
    both = threading.Barrier(2, timeout=60)
    begun = threading.Event()

    def calls():
        yield lambda: begun.set() or both.wait()
        begun.wait()
        yield both.wait

    assert sorted(ahead(calls(), 2, are_independent=True)) == [0, 1]


def test_an_error_ends_the_calls_and_reaches_the_caller():
    made, before = [], set(threading.enumerate())

    def call(number):
        made.append(number)
        if number == 3:
            raise Damaged("the fourth")

    with pytest.raises(Damaged, match="the fourth"):
        list(ahead((partial(call, each) for each in range(50)), 2))
    assert made == [0, 1, 2, 3] and set(threading.enumerate()) <= before


@pytest.mark.parametrize("version, gc", [(17, "G1"), (21, "G1"), (21, "Serial")])  # 17 keeps marks
def test_a_scout_changes_no_object(version, gc, tmp_path, monkeypatch):
    def objects(view):
        parts = [(each.addresses, each.kinds, each.sizes) for each in view.objects()]
        return np.concatenate(parts, axis=1)

    def counted_part(*arguments):
        used.append(True)
        return part(*arguments)

    part, used = ScoutedBlock.part, []
    monkeypatch.setattr(ScoutedBlock, "part", counted_part)
    flags = [f"-XX:+Use{gc}GC"]
    with resting(vms.jdk(version), "Heap", 40_000, folder=tmp_path, flags=flags) as java:
        core = java.kernel_core()
    with sa.open_core(core) as vm:
        monkeypatch.setattr("sa.heap.view._WORTH_A_THREAD", 1 << 60)
        alone, _ = walk_heap(vm, objects)
        assert alone.shape[1] > 240_000 and not used
        monkeypatch.setattr("sa.heap.view._WORTH_A_THREAD", 0)
        for size in (4104, 100_000, 2 << 20):
            monkeypatch.setattr("sa.heap.scout._BLOCK", size)
            assert np.array_equal(walk_heap(vm, objects)[0], alone) and used


def test_no_scout_runs_in_a_pause_or_where_memory_is_short(tmp_path, monkeypatch):
    def is_scouted(free):
        limit = SimpleNamespace(free=free)
        monkeypatch.setattr("sa.heap.view.tightest_shared_limit", lambda pid: limit)
        used.clear()
        assert vm.histogram().instances > 6000
        return bool(used)

    part, used = ScoutedBlock.part, []
    monkeypatch.setattr(
        ScoutedBlock, "part", lambda *arguments: used.append(True) or part(*arguments)
    )
    monkeypatch.setattr("sa.heap.view._WORTH_A_THREAD", 0)
    with resting(vms.jdk(21), "Heap", 1000, folder=tmp_path) as java, sa.attach(java.pid) as vm:
        assert is_scouted(1 << 30) and not is_scouted(100 << 20)
        with vm.paused():
            assert not is_scouted(1 << 30)
