import pytest

import sa
from sa.stacks import parked as unmounted
from tests.harness import vms
from tests.harness.cli import sa_json
from tests.harness.hangs import settle
from tests.harness.java import compiled, running
from tests.heap.planted import cases, restless

FLAGS = ("-Xbatch", "-Djdk.virtualThreadScheduler.parallelism=5")
RELEASES = [release for release in vms.RELEASES if int(release.partition(".")[0]) >= 21]


def virtual(release, folder, *arguments, flags=()):
    classes = compiled("Virtual", jdk=vms.jdk(21))
    return running(
        vms.jdk(release),
        "Virtual",
        *arguments,
        folder=folder,
        flags=(*FLAGS, *flags),
        classes=classes,
    )


def names(thread):
    return [frame["name"] for frame in thread["frames"]]


@pytest.mark.parametrize(
    ("release", "kind", "flag"),
    [
        *((release, "kernel", "-XX:+UseG1GC") for release in RELEASES),
        (21, "live", "-Djdk.trackAllThreads=false"),
        (25, "live", "-Xint"),
        (25, "live", "-XX:+UseZGC"),
    ],
)
def test_parked_and_mounted(release, kind, flag, tmp_path):
    with virtual(release, tmp_path, flags=[flag]) as java:
        settle(java.pid, spinners=1)
        expected = [line.split()[1:] for line in java.output if line.startswith("FRAME")]
        answer = sa_json("threads", java.target(kind))
    threads = {each["name"]: each for each in answer["threads"]}
    assert {name for name, each in threads.items() if each["kind"] == "virtual"} == {
        *("parked", "left", "right", "holder", "waiter", "blocked", "task", "mounted")
    }

    parked = threads["parked"]
    assert (parked["state"], parked["carrier"]) == ("WAITING", None)
    # Java's own stack traces leave out the frames that the JDK marks as hidden.
    ours = iter([frame["name"], str(frame["line"])] for frame in parked["frames"])
    assert all(frame in ours for frame in expected) and names(parked).count("descend") == 41

    mounted = threads["mounted"]
    assert mounted["state"] == "RUNNABLE" and names(mounted)[0] == "napThenSpin"
    assert names(mounted).count("descend") == 401 and names(mounted)[-1] == "enter"
    carrier = threads[mounted["carrier"]]
    assert names(carrier)[:2] == ["run", "runContinuation"] and "runWorker" in names(carrier)

    assert sorted(map(sorted, answer["deadlocks"])) == [["left", "right"]]
    assert (threads["blocked"]["state"], threads["blocked"]["awaits"]["held_by"]) == (
        "BLOCKED",
        "holder",
    )
    awaited = threads["waiter"]["awaits"]
    assert (awaited["action"], awaited["class"]) == ("waiting on", "Virtual$Monitor")


@pytest.mark.parametrize(("release", "kind"), [(21, "live"), (25, "kernel")])
def test_a_crowd_whose_stacks_are_nearly_alike(release, kind, tmp_path):
    with virtual(release, tmp_path, "crowd") as java:
        settle(java.pid)
        answer = sa_json("threads", java.target(kind))
    crowd = {int(each["name"]): each for each in answer["threads"] if each["kind"] == "virtual"}
    assert sorted(crowd) == list(range(600))
    for number, thread in crowd.items():
        found, bottom = names(thread), ("rest", "restToo", "lock")[number % 3]
        assert found.count("descend") == number % 7 + 1
        assert {"rest", "restToo", "lock"}.intersection(found) == {bottom}
        assert (thread["awaits"] or {}).get("held_by") == ("main" if bottom == "lock" else None)
    assert len({each["awaits"]["address"] for each in crowd.values() if each["awaits"]}) == 200


def test_a_thread_that_woke_between_the_reads_of_its_state_and_its_frames(tmp_path, monkeypatch):
    """Its chunks are then empty, and may be so again when the copy is checked."""
    attempts, copy, begin = [], unmounted.copy_continuations, unmounted.ParkedThreads.__init__

    def thawed_at_first(vm, threads):
        return [it._replace(chunks=[]) if len(attempts) < 2 else it for it in copy(vm, threads)]

    def counted(*arguments):
        attempts.append(None)
        begin(*arguments)

    monkeypatch.setattr(unmounted, "copy_continuations", thawed_at_first)
    monkeypatch.setattr(unmounted.ParkedThreads, "__init__", counted)
    with virtual(21, tmp_path, "crowd") as java, sa.attach(java.pid) as vm:
        crowd = [each for each in vm.threads() if each.kind == "virtual"]
    assert sum("descend" in [frame.name for frame in each.frames] for each in crowd) == 600


@pytest.mark.parametrize("release", RELEASES)
def test_threads_that_keep_moving_are_each_seen_once_and_never_deadlocked(release, tmp_path):
    with (
        virtual(release, tmp_path, "busy") as java,
        sa.attach(java.pid) as vm,
        sa.collect_notices(),
    ):
        dumps = [vm.threads() for _ in range(10)]
        assert not any(map(vm.deadlocks, dumps))
    busy = [[each for each in dump if each.kind == "virtual"] for dump in dumps]
    assert all(
        sorted(each.name for each in dump) == sorted(f"busy-{n}" for n in range(20))
        for dump in busy
    )
    parked = [
        each for dump in busy for each in dump if each.state == "WAITING" and not each.carrier
    ]
    assert parked and all("contend" in [frame.name for frame in each.frames] for each in parked)


@pytest.mark.parametrize("version, gc, flags", cases((21, "Shenandoah"), (25, "GenerationalZGC")))
def test_a_collector_that_moves_objects_while_the_dump_is_decoded(version, gc, flags, tmp_path):
    with restless(version, gc, tmp_path) as java, sa.attach(java.pid) as vm:
        for threads in (vm.threads() for _ in range(5)):
            depths = [sum(frame.name == "hold" for frame in each.frames) for each in threads]
            assert [depth for depth in depths if depth] == [3] * 202
