"""Objects that are held in ways that are easy to miss."""

import pytest

import sa
from sa.graph.roots import RootKind
from sa.heap.capture import capture_heap
from sa.heap.view import HeapScope
from sa.oops.objects import JavaObject
from tests.harness import vms
from tests.harness.java import running
from tests.harness.rest import resting
from tests.heap.planted import by_name, calm_flags, cases, vm_histograms


def unseen(version, gc, way, folder, *flags):
    start = running if way == "register" else resting
    flags = [*calm_flags(gc), "-Xbatch", *flags]
    return start(vms.jdk(version), "Unseen", way, folder=folder, flags=flags)


def live_count(vm, name):
    return by_name(vm.histogram(live=True).classes).get(name, (0,))[0]


@pytest.mark.parametrize("version, gc, flags", cases((8, "Serial"), (21, "G1")))
def test_a_compressed_reference_in_a_register(version, gc, flags, tmp_path):
    shifted = ["-Xms32m", "-Xmx6g", "-XX:TieredStopAtLevel=4"]
    with unseen(version, gc, "register", tmp_path, *shifted) as java, sa.attach(java.pid) as vm:
        assert [live_count(vm, "Unseen$Node") for _ in range(5)] == [100_000] * 5


@pytest.mark.parametrize(
    "version, gc, flags",
    cases(
        *((release, "G1", "platform") for release in (8, 21)),
        *((21, "G1", "virtual"), (25, "Serial", "virtual"), (25, "GenerationalZGC", "virtual")),
    ),
)
def test_the_class_of_a_running_frame(version, gc, flags, tmp_path):
    with unseen(version, gc, *flags, tmp_path) as java, sa.attach(java.pid) as vm:
        assert live_count(vm, "Unseen$Payload") == 50_000
        path = vm.path_to("Unseen$Plugin.CACHE")
        holders = vm.referrers("Unseen$Plugin")
        assert vm_histograms(java, "")[0]["Unseen$Payload"][0] == 50_000
    assert path.root[:2] == ("frame", "worker") and not path.is_weak
    assert path.root.frame.startswith("Unseen$Plugin.run(")
    assert [step.member for step in path.steps] == ["CACHE", None]
    assert path.root in holders.roots


@pytest.mark.parametrize("version, gc, flags", cases((None, "Serial")))
def test_the_handles_of_a_thread_inside_the_vm(version, gc, flags, tmp_path):
    def held(heap):
        roots = heap.roots.select(heap.roots.are(RootKind.HANDLE))
        return {
            (heap.threads[thread].label(heap.vm), JavaObject(heap.vm, address).klass.name)
            for thread, address in zip(roots.threads, roots.objects.tolist(), strict=True)
        }

    with unseen(version, gc, "platform", tmp_path) as java, sa.attach(java.pid) as vm:
        handles, _ = capture_heap(vm, held, HeapScope.LIVE)
    # The VM's Object.wait has a handle to its receiver.
    lock = "Queue$Lock" if java.jdk.release < 27 else "java.lang.Object"
    assert any(name == "Finalizer" and kind.endswith(lock) for name, kind in handles)
