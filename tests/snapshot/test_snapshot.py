import gzip
import json
import random
import stat
import subprocess
import zipfile
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import pytest

import sa
from sa.snapshot.spans import merged, within, without
from tests.harness import foreign, vms
from tests.harness.answers import answer, jit_answers
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.crashes import crash_in_compiler
from tests.harness.java import running

SECRETS = {
    "environment": "env-4f9c1d7e-kept-by-no-one",
    "unread environment": "unread-77b0e2a9-variable",
    "option": "option-c31a58e0-password",
    "static final": "final-90d2b6f4-computed-at-start",
    "heap": "heap-e85a03cb-in-an-ordinary-object",
}
ENV = {
    "MALLOC_ARENA_MAX": "1",
    "API_TOKEN": SECRETS["environment"],
    "OTHER": SECRETS["unread environment"],
    "JAVA_TOOL_OPTIONS": f"-Dpassword={SECRETS['option']}",
}
HOT = "Secretive.literal"
# The oldest JDK, and the newest with the collector that hides its objects best.
SETUPS = [(vms.RELEASES[0],), (vms.RELEASES[-1], "-XX:+UnlockExperimentalVMOptions", "-XX:+UseZGC")]
FLAGS = ("-Xbatch", "-XX:CompileCommand=exclude,Secretive::main")


class Pair(NamedTuple):
    core: object
    snapshot: object


@contextmanager
def secretive(jdk, folder, *flags):
    flags = (*FLAGS, *flags)
    with running(jdk, "Secretive", folder=folder, flags=flags, env=ENV, ready=None) as java:
        java.send(SECRETS["static final"])
        java.send(SECRETS["heap"])
        java.wait_for("READY")
        yield java


def leaks(content):
    """The secrets of which any 12 characters in a row are in the content."""
    return {
        name
        for name, secret in SECRETS.items()
        for at in range(0, len(secret) - 11, 4)
        for encoding in ("ascii", "utf-16-le")
        if secret[at : at + 12].encode(encoding) in content
    }


def masked(answers):
    """A replay file shows static final strings."""
    text = json.dumps(answers)
    for secret in SECRETS.values():
        text = text.replace(secret, "*" * len(secret))
    return json.loads(text)


@pytest.fixture(scope="module", params=SETUPS, ids=["oldest", "newest"])
def pair(request, scratch):
    release, *flags = request.param
    with secretive(vms.jdk(release), scratch(), *flags) as java:
        core = java.kernel_core()
    run_sa("snapshot", core, "-o", java.folder / "snapshot")
    return Pair(core, java.folder / "snapshot")


def test_it_answers_as_the_original(pair):
    assert jit_answers(HOT, pair.snapshot) == masked(jit_answers(HOT, pair.core))
    assert answer("methods", pair.snapshot) == answer("methods", pair.core)
    with sa.open_core(pair.snapshot) as copy:
        assert not any(module.file for module in copy.target.modules)


def test_a_bundle_has_the_same_classes(pair, tmp_path):
    jars = []
    for target in pair:
        answer("replay", target, "--method", HOT, "--bundle", tmp_path / target.name)
        (path,) = (tmp_path / target.name).glob("*.jar")
        with zipfile.ZipFile(path) as jar:
            jars.append({name: jar.read(name) for name in jar.namelist()})
    assert jars[0] == jars[1] and "Secretive.class" in jars[0]


def test_it_is_small_private_and_holds_no_secret(pair):
    assert pair.snapshot.stat().st_size < 10_000_000
    assert stat.S_IMODE(pair.snapshot.stat().st_mode) == 0o600
    content = gzip.decompress(pair.snapshot.read_bytes())
    assert not leaks(content) and b"API_TOKEN=" not in content
    assert "blocked-wörker" in run_sa("threads", pair.snapshot).stdout


def test_a_live_process(tmp_path):
    snapshot = tmp_path / "live.core.gz"
    with secretive(vms.jdk(21), tmp_path) as java:
        written = sa_json("snapshot", java.pid, "-o", snapshot)
        assert written["bytes"] == snapshot.stat().st_size
        assert "already exists" in refusal("snapshot", java.pid, "-o", snapshot)
        assert jit_answers(HOT, snapshot) == masked(jit_answers(HOT, java.pid))
        assert leaks(java.kernel_core().read_bytes()) == set(SECRETS)
    content = gzip.decompress(snapshot.read_bytes())
    assert not leaks(content)
    replay = run_sa("replay", snapshot, "--method", "Secretive.hot").stdout
    assert f'FROM_INPUT Ljava/lang/String; "{"*" * len(SECRETS["static final"])}"' in replay
    assert 'LITERAL Ljava/lang/String; "a literal"' in replay
    # What was left out is missing, not zero.
    histogram = run_sa("histo", snapshot, status=None)
    assert histogram.returncode in (1, 3) and "snapshot" in histogram.stderr

    (tmp_path / "unpacked").write_bytes(content)
    gdb = [vms.tool("gdb"), "-nx", "-batch", "-ex", "thread apply all bt 12"]
    command = [*gdb, java.jdk.tool("java"), tmp_path / "unpacked"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"LWP {java.pid}" in shown and "CallJavaMainInNewThread" in shown
    assert "ObjectMonitor::" in shown


def test_a_crash_keeps_its_compilation(tmp_path):
    crash = crash_in_compiler(vms.jdk(11), "c2", tmp_path)
    snapshot = tmp_path / "crash.zst"
    run_sa("snapshot", crash.core, "-o", snapshot)
    assert snapshot.read_bytes().startswith(b"\x28\xb5\x2f\xfd")
    for verb in ("info", "ci", "replay"):
        ours, theirs = (run_sa(verb, each).stdout for each in (snapshot, crash.core))
        assert ours.replace(str(snapshot), str(crash.core)) == theirs


def test_a_foreign_core_needs_no_sysroot_afterwards(tmp_path):
    core = foreign.core("aarch64", "Counts", flags=["-Xbatch"])
    run_sa("snapshot", *core.target, "-o", tmp_path / "snapshot")
    expected = jit_answers("Counts.caller", *core.target)
    assert jit_answers("Counts.caller", tmp_path / "snapshot") == expected


def test_spans_behave_as_sets():
    def points(spans):
        return {point for start, end in spans for point in range(start, end)}

    chance = random.Random(7)
    for _ in range(300):
        starts = [[chance.randrange(100) for _ in range(6)] for _ in range(2)]
        one, other = (merged((at, at + chance.randrange(12)) for at in each) for each in starts)
        assert points(without(one, other)) == points(one) - points(other)
        assert points(within(one, other)) == points(one) & points(other)
        assert all(left[1] < right[0] for left, right in pairwise(one))
