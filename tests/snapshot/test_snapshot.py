import gzip
import stat
import struct
import subprocess
import zipfile
from typing import NamedTuple

import pytest

import sa
from sa.gc.zgc import Zgc
from sa.snapshot.recording import SnapshotDraft
from sa.stacks.running import find_start
from sa.target import manifest
from tests.harness import foreign, vms
from tests.harness.answers import answer, ask, jit_answers
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.crashes import crash_in_compiler
from tests.harness.hangs import settle
from tests.harness.java import PROGRAMS, running
from tests.harness.secretive import HOT, SECRETS, secretive
from tests.heap.planted import ROOMY

# The oldest JDK, and the newest with the collector that hides its objects best.
ZGC = ("-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC", *ROOMY)
SETUPS = [(vms.RELEASES[0],), (vms.RELEASES[-1], *ZGC)]
WHOLE_VM = ("methods", "profile", "deopts", "why", "code", "classes", "perf", "threads --native")


class Pair(NamedTuple):
    core: object
    snapshot: object


@pytest.fixture(scope="module", params=SETUPS, ids=["oldest", "newest"])
def pair(request, scratch):
    release, *flags = request.param
    with secretive(vms.jdk(release), scratch(), *flags) as java:
        if flags:
            java.jcmd("GC.run")  # which leaves stale references
        settle(java.pid)
        core = java.kernel_core()
    answer("snapshot", core, "-o", java.folder / "snapshot", "--secrets")
    return Pair(core, java.folder / "snapshot")


def test_it_answers_as_the_original(pair):
    assert jit_answers(HOT, pair.snapshot) == jit_answers(HOT, pair.core)
    for verb, *options in map(str.split, WHOLE_VM):
        assert answer(verb, pair.snapshot, *options) == answer(verb, pair.core, *options), verb
    with sa.open_core(pair.snapshot) as copy:
        assert not any(module.file for module in copy.target.modules)


@pytest.mark.no_cover
def test_masks_change_no_other_answer(pair, tmp_path):
    answer("snapshot", pair.core, "-o", tmp_path / "masked")
    ours, theirs = jit_answers(HOT, tmp_path / "masked"), jit_answers(HOT, pair.core)

    def differing(verb):
        pairs = zip(ours.pop(verb)[verb], theirs.pop(verb)[verb], strict=True)
        return [other["name"] for one, other in pairs if one != other]

    assert differing("flags") == ["HeapDumpPath", "OnOutOfMemoryError"]
    assert differing("threads") == [f"pool-{SECRETS['part of a variable']}-{SECRETS['argument']}"]
    assert ours == theirs


def test_a_bundle_has_the_same_classes(pair, tmp_path):
    jars = []
    for target in pair:
        answer("replay", target, "--method", HOT, "--bundle", tmp_path / target.name)
        (path,) = (tmp_path / target.name).glob("*.jar")
        with zipfile.ZipFile(path) as jar:
            jars.append({name: jar.read(name) for name in jar.namelist()})
    assert jars[0] == jars[1] and "Secretive.class" in jars[0]


def test_it_is_small_and_private(pair):
    assert pair.snapshot.stat().st_size < 10_000_000
    assert stat.S_IMODE(pair.snapshot.stat().st_mode) == 0o600


def test_a_later_format_is_refused_by_name(pair, tmp_path):
    content = gzip.decompress(pair.snapshot.read_bytes())
    start = struct.pack("<I4sI", manifest.HEADER, manifest.OWNER, manifest.FORMAT)
    (tmp_path / "later").write_bytes(content.replace(start, start[:8] + struct.pack("<I", 9), 1))
    message = refusal("methods", tmp_path / "later")
    assert "format 9" in message and sa.__version__ in message and "Upgrade sa" in message


def test_a_live_process(tmp_path):
    snapshot = tmp_path / "live.core.gz"
    with secretive(vms.jdk(21), tmp_path) as java:
        written = sa_json("snapshot", java.pid, "-o", snapshot)
        assert written["bytes"] == snapshot.stat().st_size
        assert "already exists" in refusal("snapshot", java.pid, "-o", snapshot)
        answer("snapshot", java.pid, "-o", tmp_path / "whole", "--secrets")
        assert jit_answers(HOT, tmp_path / "whole") == jit_answers(HOT, java.pid)
    replay = run_sa("replay", snapshot, "--method", "Secretive.hot", "--secrets").stdout
    assert f'FROM_INPUT Ljava/lang/String; "{"*" * len(SECRETS["static final"])}"' in replay
    assert 'LITERAL Ljava/lang/String; "a literal"' in replay
    assert "blocked-wörker" in ask("threads", snapshot).stdout
    # What was left out is missing, not zero.
    for verb in ("histo", "props"):
        outcome = ask(verb, snapshot)
        assert outcome.status in (1, 3) and "snapshot" in outcome.stderr

    (tmp_path / "unpacked").write_bytes(gzip.decompress(snapshot.read_bytes()))
    gdb = [vms.tool("gdb"), "-nx", "-batch", "-ex", "thread apply all bt 12"]
    command = [*gdb, java.jdk.tool("java"), tmp_path / "unpacked"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"LWP {java.pid}" in shown and "CallJavaMainInNewThread" in shown
    assert "ObjectMonitor::" in shown


@pytest.mark.parametrize(
    "release, program, arguments",
    [(25, "Busy", ["javac", PROGRAMS / "Crash.java"]), (11, "Unloading", [])],
    ids=["collecting", "unloading"],
)
@pytest.mark.no_cover
def test_a_busy_vm_gives_whole_answers(release, program, arguments, tmp_path):
    with running(vms.jdk(release), program, *arguments, folder=tmp_path) as java:
        answer("snapshot", java.pid, "-o", tmp_path / "snapshot")
    for verb in ("methods", "code", "classes", "perf"):
        assert answer(verb, tmp_path / "snapshot")["complete"]
    threads = answer("threads", tmp_path / "snapshot")["threads"]
    (main,) = (thread for thread in threads if thread["name"] == "main")
    assert (main["frames"][-1]["class"], main["frames"][-1]["name"]) == (program, "main")


def test_a_moment_at_which_a_stack_cannot_be_walked_is_turned_down(tmp_path, monkeypatch):
    def not_at_first(*arguments):
        calls.append(arguments)
        return find_start(*arguments) if len(calls) > 1 else None

    calls = []
    monkeypatch.setattr("sa.stacks.running.find_start", not_at_first)
    with running(vms.jdk(21), "Unseen", "register", folder=tmp_path, flags=["-Xbatch"]) as java:
        answer("snapshot", java.pid, "-o", tmp_path / "snapshot")
    assert len(calls) > 1
    threads = answer("threads", tmp_path / "snapshot")["threads"]
    (walker,) = (thread for thread in threads if thread["name"] == "walker")
    assert walker["frames"][0]["name"] == "circle"


def test_code_that_zgc_mends_after_the_pause_keeps_its_objects(tmp_path, monkeypatch):
    """No pause gives the mending away, so here no check sees the cycle's own pauses."""

    def after_cycles(draft):
        were_held.append(draft.recorder.is_paused)
        for _ in range(0 if were_held[-1] else 2):
            java.jcmd("GC.run")
        keep(draft)

    keep, were_held = SnapshotDraft.keep_what_collections_move, []
    monkeypatch.setattr(SnapshotDraft, "keep_what_collections_move", after_cycles)
    monkeypatch.setattr(Zgc, "watch", lambda collector: lambda: True)
    with secretive(vms.jdk(17), tmp_path, *ZGC) as java:
        answer("snapshot", java.pid, "-o", tmp_path / "snapshot", "--secrets")
        ours, theirs = (answer("disasm", it, HOT) for it in (tmp_path / "snapshot", java.pid))
    assert ours == theirs and "a [B" in str(ours)
    assert were_held == [False, True]


def test_a_crash_keeps_its_compilation(tmp_path):
    crash = crash_in_compiler(vms.jdk(11), "c2", tmp_path)
    snapshot = tmp_path / "crash.zst"
    run_sa("snapshot", crash.core, "-o", snapshot, "--secrets")
    assert snapshot.read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    for verb, *options in (["info"], ["ci"], ["replay", "--secrets"]):
        ours, theirs = (run_sa(verb, each, *options).stdout for each in (snapshot, crash.core))
        assert ours.replace(str(snapshot), str(crash.core)) == theirs


def test_a_foreign_core_needs_no_sysroot_afterwards(tmp_path):
    core = foreign.core("aarch64", "Counts", flags=["-Xbatch"])
    run_sa("snapshot", *core.target, "-o", tmp_path / "snapshot", "--secrets")
    expected = jit_answers("Counts.caller", *core.target)
    assert jit_answers("Counts.caller", tmp_path / "snapshot") == expected
