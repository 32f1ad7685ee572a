import os
import signal
import time

import pytest

import sa
from sa.gc.registry import collector_of
from sa.heap.stretches import allocation_buffers
from sa.oops.objects import static_value
from tests.harness import foreign, vms
from tests.harness.cli import run_sa, sa_json
from tests.harness.hangs import settle
from tests.harness.java import compiled
from tests.harness.rest import resting
from tests.heap.planted import (
    COLLECTORS,
    COMMON,
    KEPT,
    by_name,
    calm_flags,
    cases,
    excess,
    instances,
    litter,
    only_planted,
    planted,
    restless,
    tell,
    vm_histograms,
)

# SA_TEST_HEAP=all runs every collector of every JDK on a core, and while the program allocates.
THOROUGH = os.environ.get("SA_TEST_HEAP") == "all"
WIDE_OOPS, WIDE_CLASSES = "-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers"
COMPACT = "-XX:+UseCompactObjectHeaders"
LAYOUTS = [
    (8, "CMS", WIDE_OOPS),
    (11, "G1", "-XX:ObjectAlignmentInBytes=32"),
    (17, "Parallel", WIDE_OOPS, WIDE_CLASSES),
    (17, "Serial", "-XX:-UseTLAB", "-XX:HeapBaseMinAddress=64g"),
    (21, "G1", WIDE_CLASSES, "-XX:ObjectAlignmentInBytes=16"),
    (25, "G1", COMPACT),
    (25, "GenerationalZGC", COMPACT),
    (25, "Shenandoah", COMPACT, "-XX:ShenandoahGCMode=generational"),
]
# The VM's attach thread and its reference handlers run between our look and the VM's own.
FEW = 12


def rows_of(answer):
    return by_name(row.values() for row in answer["classes"])


@pytest.mark.parametrize("version, gc, flags", cases(*((None, gc) for gc in COLLECTORS), *LAYOUTS))
def test_counts_equal_the_vms_own(version, gc, flags, tmp_path):
    with planted(version, gc, tmp_path, flags) as java, sa.attach(java.pid) as vm:
        litter(java)
        everything, live = vm.histogram(), vm.histogram(live=True)
        # References resolve to where the objects are now, whatever the collector did to them.
        with vm.paused():
            kept = static_value(vm.classes("Planted")[0].klass, "kept").references()
            texts = [each["text"].text for each in kept[::499]]
        assert texts == [f"kept-{i}" for i in range(0, 5000, 499)]
        true_all, *true_live = vm_histograms(java, "-all", *[""] * (gc != "Epsilon"))
    ours, ours_live = by_name(everything), by_name(live)
    assert instances(ours) == instances(ours_live) == KEPT
    assert only_planted(ours) == only_planted(true_all)
    assert excess(ours, true_all) <= FEW
    is_traced = "ZGC" in gc or gc == "Shenandoah"
    assert everything.counted == ("reachable" if is_traced else "all") and live.counted == "live"
    assert instances(ours, ["Planted$Litter"]) == {"Planted$Litter": 0 if is_traced else 700}
    assert not {"Planted$Litter", "Planted$Weakly"} & ours_live.keys()
    # Collectors that start cycles of their own may have cleared these.
    assert is_traced or ("Planted$Weakly" in ours and "Planted$Softly" in ours_live)
    for table in true_live:
        assert {name: ours_live[name] for name in KEPT} == {name: table[name] for name in KEPT}
        assert excess(ours_live, table) <= 4 * FEW
    assert live.bytes <= everything.bytes <= everything.used <= everything.committed <= 64 << 20


CHURNED = [
    (8, "CMS"),
    (11, "Parallel"),
    (17, "G1"),
    (21, "ZGC"),
    (25, "GenerationalZGC"),
    (25, "Shenandoah"),
]
if THOROUGH:
    CHURNED = [(None, gc) for gc in COLLECTORS if gc != "Epsilon"]


@pytest.mark.parametrize("version, gc, flags", cases(*CHURNED))
def test_a_program_that_allocates_flat_out(version, gc, flags, tmp_path):
    with planted(version, gc, tmp_path, ["-Xmx64m"]) as java, sa.attach(java.pid) as vm:
        tell(java, "churn")
        for round in range(10 if THOROUGH else 2):
            assert instances(by_name(vm.histogram(live=round % 2 == 1))) == KEPT
        assert java.process.poll() is None


@pytest.mark.parametrize("version, gc, flags", cases((None, "G1")))
def test_dead_objects_of_an_unloaded_class(version, gc, flags, tmp_path):
    concurrent = ["-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxTenuringThreshold=1", "-Xmn4m"]
    with planted(version, gc, tmp_path, concurrent) as java, sa.attach(java.pid) as vm:
        tell(java, "unload", "gc")
        for _ in range(2):  # older VMs have two bitmaps, which change places with each marking
            tell(java, "gc")
            settle(java.pid)
            assert len(vm.classes("Planted$Doomed")) == 1
            ours, (theirs,) = by_name(vm.histogram()), vm_histograms(java, "-all")
            assert instances(ours) == KEPT and only_planted(ours) == only_planted(theirs)
            assert excess(ours, theirs) <= FEW


@pytest.mark.parametrize("version, gc, flags", cases((21, "G1"), (25, "GenerationalZGC")))
def test_parked_virtual_threads_keep_their_objects(version, gc, flags, tmp_path):
    jdk, flags = vms.jdk(version), calm_flags(gc)
    classes = compiled("ParkedHolders", jdk=vms.jdk(21))
    with resting(jdk, "ParkedHolders", folder=tmp_path, flags=flags, classes=classes) as java:
        with sa.attach(java.pid) as vm:
            ours, live = by_name(vm.histogram()), by_name(vm.histogram(live=True))
            root = vm.path_to(vm.instances("ParkedHolders$Token")[0].address).root
        (theirs,) = vm_histograms(java, "-all")
    assert live["ParkedHolders$Token"][0] == 400 and root.frame.startswith("ParkedHolders.hold(")
    assert ours["jdk.internal.vm.StackChunk"] == theirs["jdk.internal.vm.StackChunk"]


RESTLESS = [(21, "G1"), (21, "ZGC"), (25, "GenerationalZGC"), (25, "Shenandoah")]


@pytest.mark.parametrize("version, gc, flags", cases(*RESTLESS))
def test_threads_that_switch_stacks_while_objects_move(version, gc, flags, tmp_path):
    with restless(version, gc, tmp_path) as java, sa.attach(java.pid) as vm:
        for _ in range(40 if THOROUGH else 5):
            assert by_name(vm.histogram(live=True))["Restless$Token"][0] == 3 * 202


CORES = [(8, "CMS"), (11, "Parallel"), (17, "G1"), (21, "ZGC"), (25, "GenerationalZGC")]
if THOROUGH:
    CORES = [(None, gc) for gc in COLLECTORS]


@pytest.mark.parametrize("version, gc, flags", cases(*CORES))
def test_a_core_gives_the_same_answer(version, gc, flags, tmp_path):
    with planted(version, gc, tmp_path) as java:
        with sa.attach(java.pid) as vm:
            before = by_name(vm.histogram())
        core = java.kernel_core()
    answer = sa_json("histo", core)
    rows = rows_of(answer)
    assert instances(rows) == KEPT and only_planted(rows) == only_planted(before)
    assert excess(rows, before) <= FEW
    assert answer["total"]["instances"] == sum(count for count, _ in rows.values())
    assert answer["pause_seconds"] == 0
    with sa.open_core(core) as vm:
        assert instances(by_name(vm.histogram(live=True))) == KEPT


def test_a_stripped_libjvm_and_the_text(tmp_path):
    flags = [*COMMON, "-XX:+UseG1GC"]
    with resting(vms.debian_jdk(), "Planted", folder=tmp_path, flags=flags) as java:
        live = run_sa("histo", java.pid, "--live", "--regions", "-n", "3").stdout
        core = java.gcore()
        (theirs,) = vm_histograms(java, "-all")
    assert only_planted(rows_of(sa_json("histo", core))) == only_planted(theirs)
    assert "G1 heap:" in live and "humongous" in live and "a full collection would keep" in live
    assert f"{theirs['[LPlanted$Kept;'][1]:,}" in live and "The VM was paused for" in live


@pytest.mark.parametrize("arch", foreign.ARCHES)
def test_cores_of_other_processors(arch):
    rows = rows_of(sa_json("histo", *foreign.core(arch, "Heap", "1000").target))
    assert rows["Heap$Order"] == (1000, 32 * 1000)


@pytest.fixture(scope="module")
def g1_core(scratch):
    with planted(17, "G1", scratch(), ["-Xmx32m"]) as java:
        return java.kernel_core()


def overwrite(core, address, data):
    """Change a core's memory, and give the bytes that were there."""
    with sa.open_core(core) as vm:
        load = next(each for each in vm.target.loads if 0 <= address - each.vaddr < each.filesz)
    with open(core, "r+b") as file:
        before = os.pread(file.fileno(), len(data), load.offset + address - load.vaddr)
        os.pwrite(file.fileno(), data, load.offset + address - load.vaddr)
    return before


def test_damage_costs_only_its_own_place(g1_core, tmp_path):
    with sa.open_core(g1_core) as vm:
        addresses = sorted(each.address for each in vm.instances("Planted$Kept"))
    start, end = addresses[100], addresses[110]
    before = overwrite(g1_core, start, b"\xa5" * (end - start))
    try:
        answer = sa_json("histo", g1_core, status=3)
        dump = sa_json("heapdump", g1_core, "-o", tmp_path / "dump", status=3)
    finally:
        overwrite(g1_core, start, before)
    assert rows_of(answer)["Planted$Kept"][0] == 4990
    assert len(answer["warnings"]) == 1 and f"{start:#x}" in answer["warnings"][0]
    assert dump["warnings"] == answer["warnings"]


def test_the_untouched_rest_of_a_buffer_need_not_be_in_a_core(tmp_path, monkeypatch):
    """The kernel leaves out a mapping that was never touched, as G1 may have at its heap's end."""

    def held_up_to(end):
        def held(start, stop):
            return really_held(start, min(stop, end) if start <= buffer.start < stop else stop)

        monkeypatch.setattr(vm.target, "held", held)

    with planted(21, "Serial", tmp_path) as java, sa.open_core(java.kernel_core()) as vm:
        (eden,) = (each for each in collector_of(vm).regions() if each.kind == "eden")
        (buffer,) = (each for each in allocation_buffers(vm) if each.end == eden.top)
        whole, really_held = [vm.histogram(live=live) for live in (False, True)], vm.target.held
        held_up_to(buffer.top)
        assert [vm.histogram(live=live) for live in (False, True)] == whole
        held_up_to(buffer.start)
        with sa.collect_notices() as notices:
            vm.histogram()
    assert str(notices[0]).startswith(
        f"{buffer.top - buffer.start:,} bytes of the heap are missing"
    )


def test_a_damaged_region_costs_that_region(g1_core):
    with sa.open_core(g1_core) as vm:
        region = next(each for each in collector_of(vm).regions() if each.kind == "humongous")
    before = overwrite(g1_core, region.start, bytes(64))
    try:
        rows = rows_of(sa_json("histo", g1_core, status=3))
    finally:
        overwrite(g1_core, region.start, before)
    assert instances(rows) == KEPT | {"[LPlanted$Kept;": 1}


def test_a_vm_that_is_held_inside_a_collection_gives_a_partial_answer(tmp_path):
    with planted(21, "Serial", tmp_path) as java, sa.attach(java.pid) as vm:
        java.send("\n".join(["gc"] * 2000))
        # While it can run on, it is let go until a collection has ended.
        assert instances(by_name(vm.histogram())) == KEPT
        while True:
            java.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, java.pid, os.WSTOPPED)
            if collector_of(vm).collections().is_under_way:
                break
            java.process.send_signal(signal.SIGCONT)
            time.sleep(0.003)
        for target in (java.pid, java.gcore()):
            warnings = sa_json("histo", target, status=3)["warnings"]
            assert any("collection was under way" in each for each in warnings)


def test_a_pause_waits_for_a_collection_to_end(tmp_path):
    with planted(21, "Serial", tmp_path) as java, sa.attach(java.pid) as vm:
        for _ in range(5):
            java.send("\n".join(["gc"] * 10))
            java.wait_for("DONE")
            with vm.paused():
                assert not collector_of(vm).collections().is_under_way
            for _ in range(9):
                java.wait_for("DONE")
