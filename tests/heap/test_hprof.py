import gzip
import os
import resource
import signal
import subprocess

import pytest

import sa
from sa.heap.spool import _ReversedFile
from sa.progress import watch_progress
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.visualvm import visualvm_command
from tests.heap.planted import cases, litter, only_planted, planted, tell

VARIANTS = [(None, "G1"), (17, "ZGC"), (25, "Serial", "-XX:+UseCompactObjectHeaders")]


def read_with_visualvm(*files):
    """For each file, {topic: {name: value}} as HprofFacts prints it."""
    command = visualvm_command("HprofFacts", *files)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    facts = []
    for topic, name, value in (line.split("\t") for line in done.stdout.splitlines()):
        if topic == "file":
            facts.append({})
        facts[-1].setdefault(topic, {})[name] = value
    return facts


@pytest.mark.parametrize("version, gc, flags", cases(*VARIANTS))
def test_it_reads_like_the_vms_own_dump(version, gc, flags, tmp_path, monkeypatch):
    monkeypatch.setattr("sa.heap.hprof._BATCH_WORDS", 1)  # as many batches as a large heap has
    monkeypatch.setattr("sa.heap.hprof_records._BATCHES_TOGETHER", 3)
    with planted(version, gc, tmp_path, flags) as java, sa.attach(java.pid) as vm:
        litter(java)
        dump = vm.dump_heap(tmp_path / "ours.hprof")
        java.jcmd("GC.heap_dump", "-all", str(tmp_path / "theirs.hprof"))
        core = java.kernel_core()
    sa_json("heapdump", core, "-o", tmp_path / "core.hprof")
    ours, theirs, of_core = read_with_visualvm(
        dump.path, tmp_path / "theirs.hprof", tmp_path / "core.hprof"
    )
    assert ours["static"] == theirs["static"] == of_core["static"]
    assert of_core["path"] == theirs["path"]
    assert only_planted(of_core["count"]) == only_planted(theirs["count"])
    assert "j=-5000000000" in ours["static"]["kept"] and "shadowed=4999" in ours["static"]["kept"]
    assert ours["path"] == theirs["path"]
    assert ours["path"]["Needle"].count("Planted$Link") == 3000
    assert "Planted.main(Planted.java:" in ours["path"]["OnStack"]
    assert sum(map(int, ours["count"].values())) == dump.objects
    differences = {
        name: abs(int(ours["count"].get(name, 0)) - int(theirs["count"].get(name, 0)))
        for name in ours["count"].keys() | theirs["count"].keys()
        if name != "int[]" and "Filler" not in name
    }
    assert not any(only_planted(differences).values())
    assert sum(differences.values()) <= 12  # what the VM allocates to answer jcmd


@pytest.fixture(scope="module")
def java(scratch):
    with planted(21, "Parallel", scratch()) as java:
        litter(java)
        yield java


def test_gzip_live_and_a_core(java, tmp_path):
    text = run_sa("heapdump", java.pid, "-o", tmp_path / "live.hprof.gz", "--live").stdout
    assert "a full collection would keep" in text and "The VM was paused for" in text
    (tmp_path / "live.hprof").write_bytes(
        gzip.decompress((tmp_path / "live.hprof.gz").read_bytes())
    )
    answer = sa_json("heapdump", java.gcore(), "-o", tmp_path / "core.hprof")
    status = (tmp_path / "core.hprof").stat()
    assert (answer["size"], status.st_mode & 0o777) == (status.st_size, 0o600)
    live, core = read_with_visualvm(tmp_path / "live.hprof", tmp_path / "core.hprof")
    assert (live["count"]["Planted$Litter"], core["count"]["Planted$Litter"]) == ("0", "700")
    assert live["static"] == core["static"] and live["path"] == core["path"]
    assert "--force" in refusal("heapdump", java.pid, "-o", tmp_path / "core.hprof")


def test_a_full_disk_leaves_nothing(java, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    message = refusal("heapdump", java.pid, "-o", tmp_path / "dump", preexec_fn=limit_files)
    assert "cannot write" in message and not os.listdir(tmp_path)
    tell(java, "nothing")


def test_an_interrupt_leaves_nothing(java, tmp_path):
    def interrupt(job, done, total):
        if job == "Writing the heap dump" and done > total / 2:
            raise KeyboardInterrupt

    with sa.attach(java.pid) as vm, watch_progress(interrupt), pytest.raises(KeyboardInterrupt):
        vm.dump_heap(tmp_path / "dump")
    assert not os.listdir(tmp_path)
    tell(java, "nothing")


def test_a_copy_in_a_file_or_freed_in_steps_gives_the_same_dump(java, tmp_path, monkeypatch):
    def discard(file, size):
        discarded.append(size)
        really_discard(file, size)

    really_discard, discarded = _ReversedFile.discard, []
    monkeypatch.setattr(_ReversedFile, "discard", discard)
    for name in ("spool._STEP", "spool._HUGE_PAGE", "spool._SEGMENT", "parse._WINDOW"):
        monkeypatch.setattr(f"sa.heap.{name}", 1 << 16)
    monkeypatch.setattr("sa.heap.hprof._BATCH_WORDS", 1)
    monkeypatch.setattr("sa.heap.hprof_records._BATCHES_TOGETHER", 3)
    with sa.attach(java.pid) as vm, vm.paused():
        with monkeypatch.context() as patch:
            patch.setattr("sa.heap.memory.HeapImage.discard_before", lambda image, place: None)
            vm.dump_heap(tmp_path / "kept")
        vm.dump_heap(tmp_path / "memory")
        monkeypatch.setattr("sa.heap.room.MAX_IN_MEMORY", 0)
        vm.dump_heap(tmp_path / "file")
    after_time = 31
    kept, *freed = (
        (tmp_path / name).read_bytes()[after_time:] for name in ("kept", "memory", "file")
    )
    assert freed == [kept, kept] and max(discarded) > 2 << 20
