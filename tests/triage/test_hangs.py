"""Each diagnosis on a planted case, and none on its healthy twin."""

import os
import re

import pytest

import sa
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.hangs import hangs, settle, system_calls, wait_until
from tests.harness.java import ROOT, compiled, running
from tests.harness.rest import resting

PLANTED = [
    ("abandoned_lock", ["left-waiter"]),
    ("abandoned_lock", ["lock-orphan"]),
    ("abandoned_lock", ["read-orphan"]),
    ("class_init", ["init-base", "init-derived"]),
    ("class_init", ["init-helper", "init-joining"]),
    ("class_init", ["init-latched", "latch-helper"]),
    ("class_init", ["init-left", "init-right"]),
    ("deadlock", ["late-reader", "reader", "writer"]),
    ("deadlock", ["lock-first", "monitor-first"]),
    ("deadlock", ["plain-signaller", "plain-waiter"]),
    ("deadlock", ["timed-signaller", "timed-waiter"]),
    ("lock_upgrade", ["upgrader"]),
    ("starved_pool", ["futures-1", "futures-2"]),
    ("starved_pool", ["stages-1", "stages-2"]),
]


def kinds(dump):
    assert dump["unchecked"] == {}
    return sorted((each["kind"], sorted(each["threads"])) for each in dump["diagnoses"])


def words(dump, thread):
    (found,) = (each for each in dump["diagnoses"] if thread in each["threads"])
    return " ".join([found["message"], *found["evidence"]])


def everywhere(java, with_snapshot=True):
    """The dump of the process, of its snapshot, and of the core with which it then ends."""
    yield answer("threads", java.pid)
    if with_snapshot:
        answer("snapshot", java.pid, "-o", snapshot := java.folder / "snapshot")
        yield answer("threads", snapshot)
    yield answer("threads", core := java.kernel_core())
    os.remove(core)


def test_hangs_of_java_code(jdk, tmp_path):
    with hangs(jdk, tmp_path, "hung") as java:
        for dump in everywhere(java):
            assert kinds(dump) == PLANTED
            assert [sorted(each) for each in dump["deadlocks"]] == [["lock-first", "monitor-first"]]
            assert '"lock-holder" has ended' in words(dump, "lock-orphan")
            assert '"read-holder" holds for reading' in words(dump, "read-orphan")
            assert 'Hangs$Derived, which "init-derived" is initializing' in words(dump, "init-base")
            assert 'behind the writer "writer"' in words(dump, "late-reader")
            retaking = r'signalled at .*locks\.%s\) again, which "%s-signaller" holds\.'
            for name, lock in (("plain", "ReentrantLock"), ("timed", "ReentrantReadWriteLock")):
                assert re.search(retaking % (lock, name), words(dump, f"{name}-waiter"))
            assert '"left-signaller" has ended' in words(dump, "left-waiter")
            for worker in ("futures-1", "stages-1"):  # behind the two jobs that have not started
                assert sorted(re.findall(r"number (\d) in the", words(dump, worker))) == ["3", "4"]


def test_their_twins_have_none(jdk, tmp_path):
    with hangs(jdk, tmp_path, "healthy") as java:
        for dump in everywhere(java, with_snapshot=False):
            assert kinds(dump) == []
            waits = {each["name"]: each["waits_for"] for each in dump["threads"]}
            assert waits["init-left"] == [{"role": "initializer", "thread": "init-right"}]
            assert waits["plain-waiter"] == waits["left-waiter"] == []
            assert waits["upgrader"] == [{"role": "reader", "thread": "first-reader"}]


@pytest.mark.parametrize("flags", ["-XX:+UseZGC", "-Xcomp -XX:TieredStopAtLevel=1"])
def test_other_collectors_and_compiled_frames(flags, tmp_path):
    with hangs(vms.jdk(25), tmp_path, "hung", *flags.split()) as java:
        assert kinds(answer("threads", java.pid)) == PLANTED


def pinned(jdk, folder, carriers):
    if jdk.release < 21:
        pytest.skip("virtual threads came in JDK 21")
    flags, classes = (
        ["-Djdk.virtualThreadScheduler.parallelism=2"],
        compiled("Pinned", jdk=vms.jdk(21)),
    )
    return resting(jdk, "Pinned", carriers, folder=folder, flags=flags, classes=classes)


def test_pinned_carriers(jdk, tmp_path):
    with pinned(jdk, tmp_path, 2) as java:
        grouped = ask("threads", java.pid, "--group").stdout
        assert re.search(r'^20 virtual threads: ("request-\d+",? )+and 12 more$', grouped, re.M)
        assert "Diagnosis (pinned)" in grouped
        for dump in everywhere(java):
            carriers = [f"ForkJoinPool-1-worker-{n}" for n in (1, 2)]
            assert kinds(dump) == [("pinned", [*carriers, "pinned-1", "pinned-2"])]
            text = words(dump, "pinned-1")
            assert "20 are ready" in text and "inside the initializer of Pinned$First" in text
            assert ("holds the monitor" in text) == (jdk.release < 24)


def test_one_free_carrier_is_enough(jdk, tmp_path):
    with pinned(jdk, tmp_path, 1) as java:
        assert all(kinds(dump) == [] for dump in everywhere(java, with_snapshot=False))


def test_a_starved_pool_of_virtual_threads(tmp_path):
    with pinned(vms.jdk(21), tmp_path, "pool") as java:
        for dump in everywhere(java):
            assert kinds(dump) == [("starved_pool", ["worker"])]


def test_a_safepoint_that_is_not_reached(jdk, tmp_path):
    flags = (
        "-Xbatch",
        "-XX:+UseSerialGC",
        "-XX:+SafepointTimeout",
        "-XX:SafepointTimeoutDelay=300",
    )
    with running(jdk, "Straggler", folder=tmp_path, flags=flags) as java:
        assert kinds(answer("threads", java.pid)) == []
        java.send()
        java.wait_for('"cruncher"')  # the VM names it too
        for dump in everywhere(java):
            assert kinds(dump) == [("safepoint", ["cruncher"])]
            assert "at Straggler.spin(" in words(dump, "cruncher")


def test_the_owner_of_a_vm_mutex(jdk, tmp_path):
    flags = ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:-UseDynamicNumberOfCompilerThreads"]
    flags += ["-XX:-TieredCompilation", "-XX:CICompilerCount=2", "-XX:+PrintCompilation"]
    flags += ["-XX:CompileCommand=compileonly,Clogged::*", "-XX:CompileCommand=quiet"]
    # The owner would hold up any safepoint too, such as JDK 8's after four seconds.
    flags += ["-XX:-UseBiasedLocking", "-XX:+UnlockDiagnosticVMOptions"]
    flags += ["-XX:GuaranteedSafepointInterval=0"]

    def writers(count):
        found = [tid for tid, call in system_calls(java.pid).items() if call[:2] == ["1", "0x1"]]
        return found if len(found) == count else None

    with running(jdk, "Clogged", folder=tmp_path, flags=flags) as java:
        java.send()
        settle(java.pid)
        (filler,) = wait_until(lambda: writers(1))
        assert kinds(answer("threads", java.pid)) == []
        java.send()
        (owner,) = set(wait_until(lambda: writers(2))) - {filler}
        settle(java.pid)
        for dump in everywhere(java):
            names = {each["tid"]: each["name"] for each in dump["threads"]}
            (found,) = dump["diagnoses"]
            assert (found["kind"], found["threads"][0]) == ("vm_mutex", names[owner])
            assert sorted(found["threads"]) == ["C2 CompilerThread0", "C2 CompilerThread1"]
            assert "holds the VM's tty_lock" in found["message"]


def test_restless_locks_and_pools_have_none(tmp_path):
    def roles_in_a_healthy_dump():
        with sa.collect_notices():
            dump = vm.thread_dump()
        assert dump.diagnoses == []
        return {each.role for thread in dump.threads for each in thread.waits_for}

    with running(vms.jdk(21), "Restive", folder=tmp_path) as java, sa.attach(java.pid) as vm:
        for _ in range(int(os.environ.get("SA_TEST_HEALTHY", "25"))):
            roles_in_a_healthy_dump()
        wait_until(lambda: "reader" in roles_in_a_healthy_dump())


def test_an_old_snapshot_says_what_it_cannot_tell():
    outcome = ask("threads", ROOT / "fixtures" / "c2-crash.core")
    assert (outcome.status, outcome.stderr) == (0, "")
    assert re.search(r"Not checked \(.*safepoint, vm_mutex\): an earlier sa wrote", outcome.stdout)


def test_a_check_that_cannot_be_made_makes_the_answer_partial(tmp_path, monkeypatch):
    monkeypatch.setattr("sa.runtime.safepoints.note_offset", lambda vm, threads: None)
    with (
        running(vms.jdk(21), "Counts", folder=tmp_path) as java,
        sa.attach(java.pid) as vm,
        pytest.warns(sa.Incomplete, match="kind safepoint may be missing"),
    ):
        assert list(vm.thread_dump().unchecked) == ["safepoint"]
