"""`footprint` against the kernel's figures, a program's arithmetic, and jcmd."""

import os
import pickle
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import sa
from sa.errors import Damaged
from sa.footprint import free_lists, malloc
from tests.harness import foreign, vms
from tests.harness.answers import answer, ask
from tests.harness.cli import refusal
from tests.harness.native_memory import MB, library, native_memory, take
from tests.harness.targets import TIER_3

NMT = "-XX:NativeMemoryTracking=summary"
# What is planted, and the owner that it must add to.
PLANTS = [
    ("direct", 20, MB, "direct_buffers"),
    ("direct", 1024, 8192, "direct_buffers"),
    ("malloc", 8192, 4096, "malloc"),
    ("malloc", 4, 2 * MB, "malloc"),
    ("stacks", 6, 2 * MB, "stacks"),
    ("pthreads", 6, 2 * MB, "stacks"),
    ("mmap", 8, MB, "other"),
    ("free", 8192, 3072, "malloc_free"),
]
COLLECTORS = [
    (8, "-XX:+UseConcMarkSweepGC"),
    (8, "-XX:+UseG1GC"),
    (11, "-XX:+UseZGC"),
    (11, "-XX:+UseEpsilonGC"),
    (17, "-XX:+UseG1GC"),
    (17, "-XX:+UseZGC"),
    (21, "-XX:+UseParallelGC -XX:+UseTransparentHugePages"),
    (21, "-XX:+UseShenandoahGC"),
    (25, "-XX:+UseSerialGC"),
    (25, "-XX:+UseZGC"),
]


@pytest.fixture(scope="module")
def lib(scratch):
    return library(scratch())


def sizes(found):
    return {owner["name"]: owner["resident"] for owner in found["owners"]}


def kernel_resident(pid):
    return int(re.search(r"Rss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) << 10


def resident_by_mapping(pid):
    return re.findall(r"^(\w+-\w+|Rss:.*)", Path(f"/proc/{pid}/smaps").read_text(), re.M)


def stop(java):
    java.process.send_signal(signal.SIGSTOP)
    os.waitpid(java.pid, os.WUNTRACED)


def checked(pid):
    """The answer for a live VM, which must add up to the kernel's figure."""
    before, found, after = kernel_resident(pid), answer("footprint", pid), kernel_resident(pid)
    assert sum(size or 0 for size in sizes(found).values()) == found["resident"]
    assert 0.999 * min(before, after) <= found["resident"] <= 1.001 * max(before, after)
    return found


def check_planted(before, after):
    for owner in {plant[3] for plant in PLANTS}:
        planted = sum(count * size for _, count, size, name in PLANTS if name == owner)
        assert after[owner] - before[owner] == pytest.approx(planted, rel=0.05), owner


def check_nmt(found, printed):
    rows = re.findall(r"^- +(.*?) \(reserved=(\d+)KB, committed=(\d+)KB", printed, re.M)
    theirs = {name: (int(reserved), int(committed)) for name, reserved, committed in rows}
    ours = {row["name"]: (row["reserved"] / 1024, row["committed"] / 1024) for row in found["nmt"]}
    assert len(theirs) > 8
    for name in theirs.keys() | ours.keys():
        # jcmd counts its own work: a few blocks, and from JDK 21 on a megabyte for its output.
        slack = 1040 if name == "Internal" else 4
        assert ours.get(name, (0, 0)) == pytest.approx(theirs.get(name, (0, 0)), abs=slack), name


def test_what_is_planted_is_found_live_and_in_a_core(jdk, lib, tmp_path):
    with native_memory(jdk, lib, tmp_path) as java:
        before = sizes(checked(java.pid))
        for what, count, size, _ in PLANTS:
            take(java, what, count, size)
        live = checked(java.pid)
        threads = len(list(Path(f"/proc/{java.pid}/task").iterdir()))
        core = answer("footprint", java.kernel_core())
    check_planted(before, sizes(live))
    check_planted(before, sizes(core))
    counts = {owner["name"]: owner["instances"] for owner in live["owners"]}
    assert counts["stacks"] == threads and 1044 <= counts["direct_buffers"] < 1050
    assert sum(arena["free"] for arena in live["arenas"]) == sizes(live)["malloc_free"]
    assert before["other"] < MB and live["allocator"] == "glibc"
    for name in ("heap", "metaspace", "code", "gc_tables"):
        assert 0 < sizes(core)[name] == pytest.approx(sizes(live)[name], abs=MB), name
    assert core["estimate"] and not live["estimate"]
    unknown = {name for name, value in (core | sizes(core)).items() if value is None}
    assert unknown == core["reasons"].keys() >= {"mapped_files", "container", "nmt"}


def test_a_core_without_its_holes_still_has_the_zeroed_buffers(lib, tmp_path):
    with native_memory(vms.jdk(21), lib, tmp_path, "-XX:+UseSerialGC") as java:
        before = sizes(checked(java.pid))
        for what, count, size, _ in PLANTS:
            take(java, what, count, size)
        take(java, "heap", 200, 100 << 10)
        cores = [java.gcore(), tmp_path / "copy"]
        subprocess.run(["cp", "--sparse=always", java.kernel_core(), cores[1]], check=True)
    for core in cores:
        found = sizes(answer("footprint", core))
        check_planted(before, found)
        assert found["heap"] >= 200 * 100 << 10
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(("release", "flags"), COLLECTORS)
def test_every_collectors_heap_and_tables(release, flags, lib, tmp_path):
    options = ["-XX:+UnlockExperimentalVMOptions", *flags.split(), "-Xms128m"]
    with native_memory(vms.jdk(release), lib, tmp_path, *options, "-XX:+AlwaysPreTouch") as java:
        take(java, "gc", 2, 0)
        found = sizes(checked(java.pid))
    # Before JDK 14, ZGC touches nothing beforehand.
    assert found["heap"] == pytest.approx(128 * MB, rel=0.01) or (release, flags[5:]) == (
        11,
        "UseZGC",
    )
    assert (found["heap_views"] > 0) == ("ZGC" in flags and release < 21)
    assert found["other"] < MB / 2
    assert (found["gc_tables"] > 0) == ("Epsilon" not in flags)


def test_zgc_has_taken_more_than_it_has_touched(lib, tmp_path):
    with native_memory(vms.jdk(21), lib, tmp_path, "-XX:+UseZGC", "-Xms128m") as java:
        found = checked(java.pid)
    assert sizes(found)["heap"] + found["unmapped_heap"] == pytest.approx(128 * MB, rel=0.01)
    assert "unmapped_heap" in [finding["kind"] for finding in found["findings"]]


def test_nmt_has_jcmds_rows(jdk, lib, tmp_path):
    with native_memory(jdk, lib, tmp_path, NMT, "-XX:+UseSerialGC") as java:
        take(java, "direct", 5, MB)
        take(java, "halt", 1, 0)  # or the row of spare chunks may change after jcmd has printed it
        java.jcmd("VM.native_memory", "baseline")  # which leaves a copy of the counters
        printed = java.jcmd("VM.native_memory")
        check_nmt(answer("footprint", java.pid), printed)
        check_nmt(answer("footprint", java.kernel_core()), printed)


def test_nmt_needs_no_symbols_and_no_jcmd_before_it(lib, tmp_path):
    with native_memory(vms.debian_jdk(), lib, tmp_path, NMT, "-XX:+UseSerialGC") as java:
        java.jcmd("VM.version")  # starts the thread that listens
        take(java, "stacks", 4, 2 * MB)
        take(java, "pthreads", 4, 2 * MB)
        found, printed = answer("footprint", java.pid), java.jcmd("VM.native_memory")
    (thread,) = (row for row in found["nmt"] if row["name"] == "Thread")
    theirs = int(re.search(r"Thread \(reserved=\d+KB, committed=(\d+)KB", printed)[1]) << 10
    assert thread["committed"] == pytest.approx(theirs, rel=0.01)
    check_nmt(
        {"nmt": [r | {"committed": theirs} if r is thread else r for r in found["nmt"]]}, printed
    )


def test_it_makes_no_page_resident_and_does_not_pause(jdk, lib, tmp_path):
    with native_memory(jdk, lib, tmp_path, NMT, "-XX:+UseSerialGC") as java:
        take(java, "direct", 1, MB)
        take(java, "shed", 1, 0)
        stop(java)  # or it would fault pages in itself
        before = resident_by_mapping(java.pid)
        with sa.attach(java.pid) as vm:
            found = vm.footprint()
            assert vm.target.held_seconds == 0
            after = resident_by_mapping(java.pid)
            data = vm.libjvm.mappings[0]
            with vm.target.leaving_absent_pages():
                spared = vm.target.read(data.start, data.end - data.start)
            assert spared == vm.target.read(data.start, data.end - data.start)
        assert after == before != resident_by_mapping(java.pid)  # an ordinary read would have
    assert found.nmt and pickle.loads(pickle.dumps(found)) == found


def test_threads_that_keep_calling_malloc(lib, tmp_path):
    with native_memory(vms.jdk(21), lib, tmp_path) as java:
        take(java, "free", 20_000, 2048)
        take(java, "churn", 2, 0)
        for _ in range(10):
            found = sizes(answer("footprint", java.pid))
            assert 0.95 * 20_000 * 2048 < found["malloc_free"] + found["malloc"] < 100 * MB
            assert found["other"] < 2 * MB


@pytest.mark.parametrize("module, step", [(malloc, "_top"), (free_lists, "_walk_ring")])
def test_a_thread_that_loses_its_core_inside_malloc(module, step, lib, tmp_path, monkeypatch):
    def half_changed_at_first(*arguments):
        calls.append(time.monotonic())
        if calls[-1] < calls[0] + 0.4:
            raise Damaged("it is half changed")
        return read(*arguments)

    read, calls = getattr(module, step), []
    with native_memory(vms.jdk(21), lib, tmp_path) as java:
        take(java, "free", 8192, 3072)
        monkeypatch.setattr(module, step, half_changed_at_first)
        assert sizes(checked(java.pid))["malloc_free"] == pytest.approx(24 * MB, rel=0.1)
    assert len(calls) > 1


def test_small_free_chunks_are_found_in_the_fast_bins(lib, tmp_path):
    with native_memory(vms.jdk(21), lib, tmp_path) as java:
        before = sizes(checked(java.pid))
        take(java, "free", 100_000, 72)
        found = sizes(checked(java.pid))
    assert found["malloc_free"] - before["malloc_free"] == pytest.approx(99_000 * 80, rel=0.05)


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc"])
def test_another_allocator_is_named_and_its_memory_is_left_over(name, lib, tmp_path):
    paths = sorted(Path("/usr/lib").glob(f"*/lib{name}*.so.?")) or vms.missing(name)
    with native_memory(vms.jdk(21), lib, tmp_path, env={"LD_PRELOAD": str(paths[0])}) as java:
        before = sizes(checked(java.pid))
        take(java, "direct", 20, MB)
        take(java, "malloc", 8192, 4096)
        found = checked(java.pid)
        assert name in ask("footprint", java.pid).stdout
    after = sizes(found)
    assert (found["allocator"], found["arenas"], after["malloc"]) == (name, None, None)
    assert name in found["reasons"]["malloc_free"]
    assert after["direct_buffers"] - before["direct_buffers"] == 20 * MB
    assert after["other"] - before["other"] == pytest.approx(32 * MB, rel=0.1)


def test_arenas_that_are_not_found_make_the_answer_partial(lib, tmp_path, monkeypatch):
    monkeypatch.setattr("sa.footprint.malloc.find_arenas", lambda target: [])
    with (
        native_memory(vms.jdk(21), lib, tmp_path) as java,
        sa.attach(java.pid) as vm,
        pytest.warns(sa.Incomplete, match="`malloc` is missing"),
    ):
        found = vm.footprint()
    assert found.owner("malloc").resident is None and "arenas" in found.reasons["malloc"]


@pytest.mark.parametrize("arch", foreign.ARCHES)
def test_a_core_of_another_processor(arch):
    found = answer("footprint", *foreign.core(arch, "Counts", flags=TIER_3).target)
    assert found["allocator"] == "glibc" and found["findings"] == []
    assert sizes(found)["other"] < 16 * MB  # the CDS archive, as qemu's core names no files
    assert all(sizes(found)[name] > 0 for name in ("heap", "metaspace", "code", "stacks", "malloc"))


def test_a_snapshot_is_refused():
    assert "is a snapshot" in refusal(
        "footprint", Path(__file__).parents[2] / "fixtures/c2-crash.core"
    )
