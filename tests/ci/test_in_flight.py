"""Compilations in flight, held against the replay file that the VM writes as it crashes."""

import re
import time

import pytest

import sa
from sa.ci.compilation import env_of
from sa.runtime.java_thread import crashed_thread
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.cores import overwrite
from tests.harness.crashes import crash, crash_in_compiler, function_offset
from tests.harness.java import PROGRAMS, running
from tests.harness.replays import end_if_refused, inlinees, records, replay_in

SOURCES = [PROGRAMS / f"{name}.java" for name in ("Crash", "Heap", "Service")]
HIDDEN = r"\S+\+0x[0-9a-f]+"


def without_vm_bugs(text, theirs, jdk):
    """The lines that both must agree on. Each step is a bug from the list in docs/replay.md."""
    if theirs:
        text = re.sub(r'"(?=(staticfield|instanceKlass|ci[A-Z]\w+|compile) )', '"\n', text)
    lines = []
    for line in text.splitlines():
        if line.startswith("staticfield") and not theirs:
            line = re.sub(r"\\u00[89a-f][0-9a-f]", r"\\uffff", line) if latin_1(line, jdk) else line
            line = line.replace("\\u0022", '"').replace("\\u005c", "\\")
        if jdk.release >= 18 and cannot_be_read_back(line):
            continue
        if not line.startswith("#"):
            lines.append(line)
    return lines


def latin_1(line, jdk):
    return jdk.release > 8 and not re.search(r"\\u(?!00)", line)


def cannot_be_read_back(line):
    return (
        re.match(rf"(staticfield|ci\w+) {HIDDEN} |staticfield .* {HIDDEN}$", line)
        or re.match(r"staticfield .* null$", line)
        or re.match(r"instanceKlass .* <bsm> form vmentry", line)
    )


def assert_same_file(crashed, jdk):
    end_if_refused(jdk, crashed.core)
    ours = run_sa("replay", crashed.core, "--secrets").stdout
    theirs = crashed.replay.read_text(errors="replace")
    assert without_vm_bugs(ours, False, jdk) == without_vm_bugs(theirs, True, jdk)
    return ours


@pytest.fixture(scope="module", params=["c1", "c2"])
def crashed(request, jdk, scratch):
    return crash_in_compiler(jdk, request.param, scratch())


def test_the_file_equals_the_vms_own(crashed, jdk):
    assert '"caf\\u00e9 q\\u000a"' in assert_same_file(crashed, jdk)


def test_ci_shows_the_compilation(crashed):
    theirs = crashed.replay.read_text(errors="replace")
    (found,) = sa_json("ci", crashed.core)["compilations"]
    tier = int(re.search(r"^compile Crash hot \(I\)I -1 (\d)", theirs, re.M)[1])
    assert (found["class"], found["name"], found["tier"]) == ("Crash", "hot", tier)
    assert found["crashed"] and found["thread"] in crashed.hs_err.read_text(errors="replace")
    assert len(found["inline_tree"]) >= len(inlinees(theirs))
    seen = {each["name"]: each for each in found["methods"] if each["class"] == "Crash"}
    for (holder, name, _), numbers in records(theirs, "ciMethod").items():
        if holder == "Crash":
            assert [seen[name]["invocations"], seen[name]["throwouts"]] == [*map(int, numbers[2:4])]
    assert "Crash.hot(int)" in run_sa("ci", crashed.core).stdout


@pytest.mark.parametrize("release", [21, 25])
def test_the_jvm_replays_it_and_inlines_the_same_tree(release, tmp_path):
    jdk = vms.jdk(release)
    crashed = crash_in_compiler(jdk, "c2", tmp_path / "crash")
    ours = run_sa("replay", crashed.core).stdout
    plain = replay_in(jdk, ours, tmp_path / "plain", crashed.classes)
    assert plain.errors == [] and plain.size > 0
    # Only its initializer can put a lambda into a static.
    flags = ["-XX:ReplaySuppressInitializers=0"]
    whole = replay_in(jdk, ours, tmp_path / "whole", crashed.classes, flags)
    assert whole.errors == [] and whole.inlinees == inlinees(crashed.replay.read_text())


def test_osr_and_awkward_statics(jdk, tmp_path):
    flags = ["-XX:CompileCommand=exclude,Statics::main"]
    crashed = crash(jdk, tmp_path / "crash", "Statics", function_offset(jdk), flags=flags)
    ours = assert_same_file(crashed, jdk)
    assert re.search(r"^compile Statics spin \S+ 2 4 inline", ours, re.M)
    if jdk.release >= 21:
        replayed = replay_in(jdk, ours, tmp_path / "replay", crashed.classes)
        assert replayed.errors == [] and replayed.inlinees == inlinees(ours)


@pytest.mark.no_cover
def test_a_crash_in_a_large_compilation_of_javac(jdk, tmp_path):
    # Only compilations with loops unswitched or split get this far, and they are the large ones.
    offset = function_offset(jdk, "_ZN14PhaseIdealLoop14do_unswitching")
    # A decay of the counters could come between the VM's file and its core.
    flags = (*JAVAC, *["-XX:-UseCounterDecay"] * (jdk.release < 17))
    crashed = crash(
        jdk, tmp_path / "crash", "CrashJavac", 6, offset, "-d", ".", *SOURCES, flags=flags, env={}
    )
    ours = assert_same_file(crashed, jdk)
    if jdk.release >= 21:
        flags = ["-XX:ReplaySuppressInitializers=0"]
        replayed = replay_in(jdk, ours, tmp_path / "replay", crashed.classes, flags)
        assert replayed.errors == [] and replayed.size > 0


# C2 starts early, and the interpreter does the profiling, so that a few rounds are enough.
JAVAC = ("-Xmx96m", "-XX:-TieredCompilation", "-XX:CompileThreshold=1500")


@pytest.mark.parametrize(
    ("function", "seen"), [("_ZN15ciObjectFactoryC2E", []), ("_ZN7Compile4InitE", ["hot"])]
)
def test_a_compilation_that_has_only_begun_shows_nothing_of_the_last(function, seen, tmp_path):
    """JDK 8 leaves the last compilation's pointers in place for longest."""
    jdk, flags = vms.jdk(8), ["-XX:CompileCommand=exclude,Crash::main"]
    crashed = crash(jdk, tmp_path, "Crash", "c2", function_offset(jdk, function), flags=flags)
    (found,) = sa_json("ci", crashed.core)["compilations"]
    assert (found["name"], found["tier"], found["inline_tree"][1:]) == ("hot", 4, [])
    assert [each["name"] for each in found["methods"]] == seen


def test_a_second_try_of_c2_has_no_tree_until_it_parses(tmp_path, monkeypatch):
    core = crash_in_compiler(vms.jdk(8), "c2", tmp_path).core
    with sa.open_core(core) as vm:
        (whole,) = vm.compilations()
        tree_at = env_of(crashed_thread(vm)).compile.address + vm.types["Compile"]["_ilt"].offset
    overwrite(core, {tree_at: b"\xff" * 8})
    assert sa_json("ci", core, status=3)["compilations"] == []
    monkeypatch.setattr("sa.ci.compilation.crashed_thread", lambda vm: None)
    with sa.open_core(core) as vm:
        (found,) = vm.compilations()
    assert (found.methods, found.inline_tree) == (whole.methods, [])


def test_an_insertion_among_the_compilers_objects_hides_none(tmp_path):
    core = crash_in_compiler(vms.jdk(21), "c2", tmp_path).core
    with sa.open_core(core) as vm:
        whole = vm.replay().text
        array = env_of(crashed_thread(vm)).factory.objects
        assert array.length < array.capacity
        last = array.data + 8 * (array.length - 1)
        shifted = vm.target.read(last - 8, 16)
    overwrite(core, {last: shifted})
    with sa.open_core(core) as vm:
        assert vm.replay().text == whole


def test_a_compilation_is_caught_in_a_live_jvm(jdk, tmp_path):
    flags = ("-Xmx96m", "-XX:ReservedCodeCacheSize=64m")
    with (
        running(
            jdk, "Service", 9999, 0, *SOURCES, folder=tmp_path, flags=flags, ready=None
        ) as java,
    ):
        time.sleep(1)
        with attach_once_started(java.pid) as vm:
            deadline = time.monotonic() + 120
            while True:
                with vm.paused():
                    found = [each for each in replayable(vm.compilations()) if each.inline_tree[1:]]
                    if found and jdk.release >= 28:
                        with pytest.raises(sa.SaError, match="version 3 of the replay file"):
                            found[0].replay()
                        return
                    text = found and found[0].replay()
                if found:
                    break
                assert time.monotonic() < deadline
                time.sleep(0.02)
        method = found[0].method
        assert f" {method.name} {method.signature} " in text.splitlines()[-1]
        assert {("java/lang/Object",), ("java/lang/String",)} <= records(
            text, "ciInstanceKlass"
        ).keys()
        assert len(records(text, "ciMethodData")) > 0 and java.process.poll() is None


def replayable(compilations):
    """No file can name a hidden class until a call site leads to it."""
    return [each for each in compilations if "/" not in each.method.class_name]


def attach_once_started(pid):
    for _ in range(600):
        try:
            return sa.attach(pid)
        except sa.SaError:
            time.sleep(0.1)
    return sa.attach(pid)


def test_with_none_in_flight_it_says_so(tmp_path):
    with running(vms.jdk(21), "Counts", folder=tmp_path, flags=["-Xint"]) as java:
        assert sa_json("ci", java.pid)["compilations"] == []
        assert "no compilation is in flight" in refusal("replay", java.pid)
        with sa.attach(java.pid) as vm:
            assert (vm.compilations(), vm.target.held_seconds) == ([], 0)


def test_with_several_in_flight_it_lists_them(tmp_path):
    flags = ("-Xmx96m", "-XX:CICompilerCount=6", "-XX:-UseDynamicNumberOfCompilerThreads")
    jdk = vms.jdk(21)
    with running(
        jdk, "Service", 9999, 0, *SOURCES, folder=tmp_path, flags=flags, ready=None
    ) as java:
        with attach_once_started(java.pid) as vm:
            deadline = time.monotonic() + 120
            while time.monotonic() < deadline:
                with vm.paused():
                    if len(found := vm.compilations()) > 1 and found == replayable(found):
                        with pytest.raises(sa.SaError, match="--compile-id") as error:
                            vm.replay()
                        assert all(f"{each.id} (tier" in str(error.value) for each in found)
                        assert vm.replay(compile_id=found[1].id).method == found[1].method
                        return
                time.sleep(0.02)
        pytest.fail("two compilations were never in flight together")
