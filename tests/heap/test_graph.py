"""The object graph of a real heap, and the marking that it stands on."""

import pickle

import numpy as np
import pytest

import sa
from sa.graph.objects import Strength
from sa.heap.capture import capture_heap
from sa.heap.members import step_from
from sa.heap.view import HeapScope
from sa.oops.objects import JavaObject
from tests.harness import vms
from tests.harness.rest import resting
from tests.heap.planted import COMMON, by_name, cases, planted, tell

LINKS = 300_000  # Unseen.inChains keeps three in four


@pytest.fixture(scope="module")
def vm(scratch):
    flags = [*COMMON, "-XX:+UseEpsilonGC"]
    with (
        resting(vms.jdk(21), "Unseen", "chains", folder=scratch(), flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        yield vm


@pytest.fixture(scope="module")
def graph(vm):
    return pickle.loads(pickle.dumps(capture_heap(vm, lambda h: h.graph(), HeapScope.REACHABLE)[0]))


def ids_of(graph, name):
    return np.flatnonzero(graph.classes == graph.class_names.index(name))


def test_objects_sizes_and_classes(vm, graph):
    links = ids_of(graph, "Unseen$Link")
    assert len(links) == LINKS and {graph.size_of(each) for each in links[::1000]} == {24}
    (loaded,) = vm.classes("Unseen$Link")
    own_class = graph.id_at(loaded.klass.mirror_address)
    assert graph.class_objects[graph.classes[links[0]]] == own_class
    assert np.isin(links, graph.referrers(own_class)).all()
    assert vm.referrers("Unseen$Link", limit=1).total == len(graph.referrers(own_class))


def test_referents_are_told_apart(graph):
    payloads = ids_of(graph, "Unseen$Payload")
    strengths = graph.referent_strengths[np.isin(graph.targets[graph.referent_edges], payloads)]
    assert sorted(strengths) == [Strength.SOFT, Strength.WEAK]
    assert all(graph.path_to(each) for each in payloads)
    assert sorted(bool(graph.strong().path_to(each)) for each in payloads) == [False, True]
    assert not any(graph.strong(tuple(Strength)).path_to(each) for each in payloads)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"trace._FIRST_LEAP_COST": 0, "chains._WINDOW": 1 << 12, "trace._LEAP_COST": 0},
        {"trace._MAX_LEVEL": 50, "trace._BITMAP_STEP": 1 << 10},
        {"room.MAX_IN_MEMORY": 0, "memory._MAX_RESIDENT": 1 << 20, "memory._BLOCK_BITS": 9},
    ],
    ids=["usual", "leaps", "deferred", "file"],
)
def test_each_way_of_marking(vm, settings, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setattr(f"sa.heap.{name}", value)
    live = by_name(vm.histogram(live=True).classes)
    assert (live["Unseen$Link"][0], live["Unseen$Payload"][0]) == (LINKS, 1)
    assert "Unseen$Node" not in live


@pytest.mark.parametrize("version, gc, flags", cases((21, "G1"), (25, "GenerationalZGC")))
def test_objects_are_read_as_they_were_in_the_pause(version, gc, flags, tmp_path):
    def describe(heap):
        graph = heap.graph()
        tell(java, "gc", "litter", "gc")
        (needle,) = ids_of(graph, "Planted$Needle")
        holder, held = graph.addresses[graph.path_to(needle)[-2:]].tolist()
        kept = graph.addresses[ids_of(graph, "Planted$Kept")].tolist()
        texts = {JavaObject(heap.vm, each)["text"].text for each in kept}
        return step_from(heap, holder, held)[1:], texts

    with planted(version, gc, tmp_path) as java, sa.attach(java.pid) as vm:
        (step, texts), _ = capture_heap(vm, describe, HeapScope.LIVE)
    assert step == ("Planted$Link", "load")
    assert texts == {f"kept-{number}" for number in range(5000)}
