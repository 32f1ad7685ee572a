"""An aged, busy VM, stopped at seeded moments: each verb is right, or blames a collection."""

import json
import os
import random
import signal
import time
import traceback
from collections import Counter

import pytest

import sa
from sa.code.blob import NMethod
from sa.code.constants import ConstantNames
from sa.code.instructions import MachineCode
from sa.errors import Damaged, incomplete
from sa.gc.moving import Guard
from sa.gc.registry import collector_of
from sa.hotspot.layouts.tlab import tlab_of
from sa.runtime.java_thread import java_threads
from tests.harness import vms
from tests.harness.answers import ask
from tests.harness.java import TIMEOUT, running
from tests.heap.planted import COLLECTORS, COMMON, by_name, cases, vm_histograms

STOPS = int(os.environ.get("SA_TEST_STOPS", "4"))
SETUPS = [
    (8, "CMS"),
    (8, "Parallel"),
    (11, "Serial"),
    (17, "Shenandoah"),
    (17, "ZGC"),
    (21, "G1"),
    (25, "Epsilon"),
    (25, "GenerationalZGC"),
]
STEADY_CLASSES = ("Movers$Kept", "[LMovers$Kept;", "Movers$Doomed", "[LMovers$Entry;")
FLAGS = [*COMMON, "-Xmx48m", "-XX:MarkSweepDeadRatio=0", "-XX:ParallelGCThreads=1"]
FLAGS.append("-XX:-UseCodeCacheFlushing")  # Movers.hot is never called again


def check_properties(answer):
    assert answer["properties"] == {f"movers.{i}": f"value-{i}" for i in range(8)}


def check_threads(answer):
    working = 0
    for thread in answer["threads"]:
        frames = thread["frames"]
        if not any(frame["name"] == "sleep" for frame in frames):
            continue
        for frame in (each for each in frames if each["name"] == "work"):
            values = {each["name"]: each["value"] for each in frame["locals"]}
            assert thread["name"] == f"w-{values['id']}"
            assert values["tag"]["detail"] == f"tag-{values['id']}"
            assert [lock["class"] for lock in frame["locks"]] == ["Movers$Gate"]
            working += 1
    assert working >= 5  # of six, as one may be being replaced


def check_loaders(answer):
    loaders = [each["loader"]["class"] for each in answer["classes"]]
    assert len(loaders) >= 3 and set(loaders) == {"Movers$Host"}  # the fourth comes and goes


def check_finalizers(answer):
    assert {"name": "Movers$Doomed", "instances": 30} in answer["classes"]


def check_entries(answer):
    entries = [[field["value"] for field in each["fields"]] for each in answer["fields"]]
    assert entries == [[i, f"tag-{i}"] for i in range(8)]


def check_instances(answer):
    assert answer["count"] == 5000


def check_path(answer):
    assert answer["path"][-2]["member"] == "KEPT" and answer["path"][-1]["type"] == "Movers$Kept[]"


def check_replay(answer):
    text = json.dumps(answer)
    assert "Movers SIZES [I 77" in text and "Movers KEPT [LMovers$Kept; 5000" in text


def check_constants(answer):
    comments = {
        line["comment"] or "" for each in answer["nmethods"] for line in each["instructions"]
    }
    objects = {each for each in comments if each.startswith(("a ", '"'))}
    assert objects == {'"a constant"', "a [I"}


class Questions:
    """Asks, checks, and counts the answers by exit status."""

    def __init__(self, java, collects):
        self.folder = java.folder
        self.statuses = Counter()
        (histogram,) = vm_histograms(java, "" if collects else "-all")
        self.planted = {name: histogram[name] for name in STEADY_CLASSES}
        assert self.planted["Movers$Kept"][0] == 5000
        self.lambdas = self._lambdas(json.loads(ask("classes", java.pid, "--json").stdout))
        self.of_snapshots = {
            "classes Movers$Guest": check_loaders,
            "classes Movers$$Lambda*": self.check_lambdas,
            "replay --method Movers.hot": check_replay,
            "disasm Movers.hot": check_constants,
        }
        self.usual = self.of_snapshots | {
            "threads --locals": check_threads,
            "props movers.": check_properties,
            "finalizers": check_finalizers,
            "inspect Movers.ENTRIES --depth 2": check_entries,
            "histo": self.check_histogram,
            "histo --live": self.check_histogram,
        }
        if not collects:  # so nothing is found to need finalizing
            del self.usual["finalizers"]
        self.slow = {
            "inspect Movers$Kept --instances": check_instances,
            "inspect Movers.KEPT --path": check_path,
            f"heapdump -o {self.folder}/dump --force": self.check_dump,
            f"snapshot -o {self.folder}/snapshot --force": self.check_snapshot,
        }

    def for_stop(self, number, chance):
        """All of them now and then; else two that depend on most, and a few of the others."""
        if number % 25 < 2:
            return self.usual | (self.slow if number % 25 else {})
        chosen = ["threads --locals", "histo --live", *chance.sample(list(self.usual), 3)]
        return {question: self.usual[question] for question in chosen}

    def put(self, questions, target, may_be_partial):
        for question, check in questions.items():
            verb, *options = question.split()
            outcome = ask(verb, target, *options, "--json")
            self.statuses[outcome.status] += 1
            if may_be_partial and outcome.status == 3:
                assert "collection was under way" in outcome.stderr, (question, outcome.stderr)
            else:
                assert outcome.status == 0, (question, outcome.stderr)
                check(json.loads(outcome.stdout))

    def check_histogram(self, answer):
        table = by_name(each.values() for each in answer["classes"])
        assert {name: table.get(name) for name in STEADY_CLASSES} == self.planted

    def check_lambdas(self, answer):
        """Old VMs name them by a hash, which lies in a Java object."""
        assert self._lambdas(answer) == self.lambdas

    def check_dump(self, answer):
        assert answer["objects"] > 5000 and b"tag-7" in self._dump().replace(b"\0", b"")

    def check_snapshot(self, answer):
        self.put(self.of_snapshots, self.folder / "snapshot", may_be_partial=False)

    def _dump(self):
        return (self.folder / "dump").read_bytes()

    @staticmethod
    def _lambdas(answer):
        return {each["name"] for each in answer["classes"] if "Movers$$Lambda" in each["name"]}


def is_collecting(vm):
    return collector_of(vm).collections().is_under_way


def is_taking_a_buffer(vm):
    """Then part of eden may belong to no buffer yet, which makes a walk over the heap partial."""
    return any(it.state == "in_vm" and not tlab_of(vm, it.address).start for it in java_threads(vm))


def stop(java, vm, inside, chance):
    """Stop it at a random moment, inside a collection's pause or outside."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        java.process.send_signal(signal.SIGCONT)
        time.sleep(chance.uniform(0, 0.03))
        while inside and not is_collecting(vm) and time.monotonic() < deadline:
            time.sleep(0.00005)
        if inside and not collector_of(vm).moves_concurrently:  # whose pauses are too short
            time.sleep(chance.uniform(0, 0.01))
        java.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, java.pid, os.WSTOPPED)
        if is_collecting(vm) == inside and (inside or not is_taking_a_buffer(vm)):
            return
    raise AssertionError("there was no such moment")


@pytest.fixture(autouse=True)
def every_read_is_guarded(monkeypatch):
    """A verb that reads an object of a live VM outside `undisturbed` and a pause is a fault."""
    check = Guard.check

    def strict(guard, *found_at):
        if guard.now() is not guard.now():
            incomplete(f"a Java object is read unguarded: {''.join(traceback.format_stack()[-9:])}")
        check(guard, *found_at)

    monkeypatch.setattr(Guard, "check", strict)


@pytest.mark.parametrize("version, gc, flags", cases(*SETUPS))
@pytest.mark.no_cover
def test_a_verb_is_right_or_says_that_a_collection_was_under_way(version, gc, flags, tmp_path):
    collects = gc != "Epsilon"
    flags = [*FLAGS, *COLLECTORS[gc][0], *([] if collects else ["-Depsilon=true", "-Xmx512m"])]
    chance = random.Random(f"{version}{gc}")
    with running(vms.jdk(version), "Movers", folder=tmp_path, flags=flags) as java:
        questions = Questions(java, collects)
        with sa.attach(java.pid) as vm:
            for number in range(STOPS):
                if number % 25 == 0:  # while it runs, a collection is no excuse
                    java.process.send_signal(signal.SIGCONT)
                    questions.put(questions.usual | questions.slow, java.pid, may_be_partial=False)
                stop(java, vm, inside := collects and number % 2 == 1, chance)
                questions.put(questions.for_stop(number, chance), java.pid, may_be_partial=inside)
            stop(java, vm, collects, chance)
        java.process.send_signal(signal.SIGABRT)
        java.process.send_signal(signal.SIGCONT)
        core = java.kernel_core()
        questions.put(questions.usual, core, may_be_partial=collects)
        core.unlink()
    print(f"answers by exit status: {dict(questions.statuses)}")


def test_code_that_zgc_has_mended_since_it_was_copied_names_no_object(tmp_path):
    """It drops its forwarding tables next, with no pause in between that would give that away."""
    flags = [*FLAGS, *COLLECTORS["ZGC"][0]]
    with (
        running(vms.jdk(17), "Movers", folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
        sa.collect_notices(),
    ):
        nmethod = NMethod(vm, vm.nmethods("Movers.hot")[0].address)
        copy, deadline = MachineCode(nmethod).content, time.monotonic() + TIMEOUT
        with pytest.raises(Damaged, match="the collector changed it"):
            while time.monotonic() < deadline:
                ConstantNames(nmethod, copy)
