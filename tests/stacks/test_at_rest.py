"""Threads at rest, against the VM's own thread dump."""

import mmap
import os
import re

import pytest

import sa
from sa.runtime.java_thread import java_threads
from tests.harness import foreign, jstack, vms
from tests.harness.cli import run_sa, sa_json
from tests.harness.java import compiled, running
from tests.harness.rest import resting
from tests.heap.planted import ROOMY

DEADLOCKS = [["left", "right"], ["lock first", "monitor first"]]
ODD_NAME = "odd \x1b[31m\x07\n世界"


@pytest.fixture(scope="module")
def java(jdk, scratch):
    with jstack.stacks(jdk, scratch()) as java:
        java.text = java.jcmd("Thread.print")
        java.dump = jstack.parse(java.text)
        yield java


@pytest.fixture(scope="module")
def threads(java):
    with sa.attach(java.pid) as vm:
        return {each.name: each for each in vm.threads(native=True, locals=True, references=True)}


def assert_same_dump(text, expected):
    ours = jstack.parse(text)
    ours[ODD_NAME] = ours.pop(r"odd \u001b[31m\u0007\u000a世界")
    planted = [name for name, lines in expected.items() if "Stacks" in "".join(lines)]
    assert len(planted) == 17
    for name in [*planted, "Finalizer", "Reference Handler"]:
        theirs = expected[name]
        assert jstack.frames_of(ours[name]) == jstack.frames_of(theirs), name
        if name in ("waiting", "woken"):  # several VMs mislabel the locks of these two
            assert ours[name][0] == theirs[0] and str(ours[name]).count("- locked") == 1
        elif name in planted:
            assert ours[name] == theirs
    assert re.fullmatch(r"- waiting on <0x\w+> \(a Stacks\$Awaited\)", ours["waiting"][2])
    assert ours["woken"][2].startswith("- waiting to re-lock in wait() <0x")


def deadlocks(answer):
    return sorted(map(sorted, answer["deadlocks"]))


def test_states_frames_and_locks_equal_jcmd(java):
    text = run_sa("threads", java.pid).stdout
    assert_same_dump(text, java.dump)
    assert "Found 2 deadlocks." in text
    heading = re.compile(r'^"woken" .* nid=\w+ (.*)', re.M)
    assert heading.search(text)[1] == heading.search(java.text)[1]
    assert not re.search("[\0-\x08\x0b-\x1f]", text)


def test_compiled_inlined_and_deoptimized_frames_were_among_them(threads):
    kinds = {frame.name: frame.kind for frame in threads["compiled"].frames}
    assert (kinds["inner"], kinds["middle"], kinds["outer"]) == ("inlined", "inlined", "compiled")
    assert threads["compiled and blocked"].frames[0].kind == "compiled"
    assert {frame.name: frame.kind for frame in threads["deoptimized"].frames}[
        "doomed"
    ] == "compiled"


def test_owners(threads):
    assert threads["bystander"].blocked_by is threads["left"]
    assert threads["compiled and blocked"].blocked_by is threads["compiled"]
    assert threads["woken"].blocked_by is threads["notifier"]
    assert threads["waiting"].blocked_by is None
    assert threads["lock first"].synchronizers == [threads["monitor first"].awaits.object]


def frame(thread, name):
    return next(each for each in thread.frames if each.name == name)


def test_locals_and_references(threads):
    interpreted = frame(threads["interpreted"], "interpreted")
    values = {local.name: local.value for local in interpreted.locals}
    text, kept = values.pop("text"), values.pop("kept")
    assert values == {
        "n": -7,
        "wide": 1 << 40,
        "small": 1.5,
        "flag": True,
        "letter": "é",
        "nothing": None,
    }
    assert (text.detail, kept.class_name) == ("grüße", "Stacks$Payload")
    assert set(interpreted.references) == {text.address, kept.address}

    outer = frame(threads["compiled"], "outer")
    values = {local.name: local.value for local in outer.locals}
    assert (values["n"], values["wide"], values["real"]) == (42, -5_000_000_000, 2.5)
    assert values["text"].detail == "marker" and values["text"].address in outer.references
    replaced = {local.name: local.value for local in frame(threads["compiled"], "middle").locals}
    assert replaced["replaced"][:2] == (None, "Stacks$Payload")


def test_native_frames_lie_between_the_java_frames(threads):
    def names(thread):
        return [
            getattr(each, "symbol", None) or getattr(each, "name", "")
            for each in thread.mixed_frames
        ]

    order = ["Unsafe_Park", "park", "<clinit>", "StubRoutines::call_stub", "JavaCalls::call_helper"]
    order += ["InterpreterRuntime::_new", "run", "StubRoutines::call_stub"]
    remaining = iter(names(threads["initializing"]))
    assert all(name in remaining for name in order), names(threads["initializing"])
    assert "CompileBroker::compiler_thread_loop" in names(threads["C2 CompilerThread0"])
    assert threads["VM Thread"].kind == "native" and "VMThread::run" in names(threads["VM Thread"])
    assert all(each.mixed_frames[-1].library for each in threads.values())


def test_a_corrupt_frame_costs_the_rest_of_that_thread_alone(java, threads):
    """The last test of this VM, as it ends it."""
    core = java.kernel_core()
    assert_same_dump(run_sa("threads", core).stdout, java.dump)
    victim = threads["interpreted"]
    method = frame(victim, "interpreted").method.address.to_bytes(8, "little")
    with sa.open_core(core) as vm:
        record = next(each for each in java_threads(vm) if each.address == victim.address)
        stack = vm.target.read(record.anchor.sp, record.stack_base - record.anchor.sp)
    with open(core, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        start = content.find(stack)
        content[start : start + len(stack)] = stack.replace(method, b"\x08" * 8)
    answer = sa_json("threads", core, status=3)
    os.remove(core)
    (broken,) = (each for each in answer["threads"] if not each["complete"])
    assert [each["name"] for each in broken["frames"]] == ["park", "park", "rest"]
    assert len(answer["warnings"]) == 1 and '"interpreted"' in answer["warnings"][0]
    assert deadlocks(answer) == DEADLOCKS


@pytest.mark.parametrize(
    ("release", "flags"),
    [
        (8, "-XX:BiasedLockingStartupDelay=0 -XX:-UseCompressedOops"),
        (11, "-XX:TieredStopAtLevel=1"),
        (17, "-XX:+UseShenandoahGC"),
        (21, "-XX:+UnlockExperimentalVMOptions -XX:LockingMode=0"),
        (25, "-XX:LockingMode=1"),
        (25, f"-XX:+UseCompactObjectHeaders -XX:+UseZGC {' '.join(ROOMY)}"),
    ],
)
def test_other_locking_modes_and_collectors(release, flags, tmp_path):
    with jstack.stacks(vms.jdk(release), tmp_path, *flags.split()) as java:
        text = run_sa("threads", java.pid).stdout
        assert_same_dump(text, jstack.parse(java.jcmd("Thread.print")))
    assert "Found 2 deadlocks." in text


def test_a_gcore_of_a_stripped_vm(tmp_path):
    jdk = vms.stripped_copy(vms.jdk(17), tmp_path)
    with jstack.stacks(jdk, tmp_path) as java:
        expected, core = jstack.parse(java.jcmd("Thread.print")), java.gcore()
    assert_same_dump(run_sa("threads", core).stdout, expected)
    mixed = {
        each["name"]: each["mixed_frames"]
        for each in sa_json("threads", core, "--native")["threads"]
    }
    in_libjvm = [each for each in mixed["VM Thread"] if each["library"] == "libjvm.so"]
    assert in_libjvm and not any(each["symbol"] for each in in_libjvm)


def test_an_aarch64_core(tmp_path):
    core = foreign.core("aarch64", "Stacks", flags=jstack.STACKS_FLAGS)
    answer = sa_json("threads", *core.target, "--native", "--locals")
    ours = {each["name"]: each for each in answer["threads"]}
    with jstack.stacks(vms.jdk(17), tmp_path) as java:
        expected = jstack.parse(java.jcmd("Thread.print"))
    for name, lines in expected.items():
        own = [int(line) for line in re.findall(r"\(Stacks.java:(\d+)\)", "".join(lines))]
        if own:
            assert [
                each["line"] for each in ours[name]["frames"] if each["file"] == "Stacks.java"
            ] == own
    assert deadlocks(answer) == DEADLOCKS
    outer = next(each for each in ours["compiled"]["frames"] if each["name"] == "outer")
    assert outer["kind"] == "compiled" and [each["value"] for each in outer["locals"][:3]] == [
        42,
        -5_000_000_000,
        2.5,
    ]
    assert "libjvm.so" in [each.get("library") for each in ours["compiled"]["mixed_frames"]]


def test_an_upcall_from_c(jdk, tmp_path):
    if jdk.release < 21:
        pytest.skip("the foreign function API came in JDK 21")
    preview = ["--enable-preview"] if jdk.release == 21 else []
    classes = compiled("Upcall", jdk=jdk, options=(*preview, "--release", str(jdk.release)))
    with resting(jdk, "Upcall", folder=tmp_path, flags=preview, classes=classes) as java:
        expected = jstack.parse(java.jcmd("Thread.print"))["main"]
        text = run_sa("threads", java.pid, "--native").stdout
    lines = jstack.parse(text)["main"]
    assert jstack.frames_of(lines) == jstack.frames_of(expected)
    assert re.search(r"Upcall.compare.*qsort.*Upcall.main", "".join(lines))


def test_identical_stacks_are_grouped(tmp_path):
    with running(vms.jdk(21), "Busy", "clock", 12, folder=tmp_path) as java:
        text = run_sa("threads", java.pid, "--group").stdout
    assert '12 threads: "parked-0", ' in text and "and 4 more" in text
    assert text.count("at Busy.descend") == 31
