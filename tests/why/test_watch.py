"""Faults that are planted, one after the other, in a real program under load."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import sa
from sa.errors import Incomplete
from sa.sampling.source import Source
from tests.harness import vms
from tests.harness.cli import run_sa, sa_json
from tests.harness.java import TIMEOUT, compiled, running
from tests.harness.seccomp import forbid_perf_events

JARS = {"javac": [], "rhino": ["/usr/share/java/js.jar"], "h2": ["/usr/share/java/h2.jar"]}
# Each fault's kind, its method and line in Afflicted.java, and what the finding must say.
FAULTS = {
    "exceptions": ("exception_heavy", "parseQuantity", 38, "NumberFormatException"),
    "megamorphic": ("megamorphic", "applyAll", 43, "lambda at Afflicted.java:2"),
    "safepoint": ("safepoint", "crunch", None, '"worker-0"'),
    "too_large": ("too_large", "huge", 19, "always interpreted"),
    "monitor": ("lock_contention", "post", 58, 'held by "worker-'),
    "lock": ("lock_contention", "write", 64, "ReentrantLock"),
    "relinking": ("deoptimized", "convert", 69, "it goes on"),
    "explicit": ("gc_pressure", "collect", 74, "calls System.gc()"),
    "garbage": ("gc_pressure", "litter", 54, "long[] in Afflicted.litter"),
}
SETUPS = [(vms.WANTED[-1], "rhino")]
if os.environ.get("SA_TEST_WHY"):
    SETUPS = [(version, program) for version in vms.WANTED for program in JARS]
    SETUPS = [it for it in SETUPS if it != ("8", "h2")]  # Debian builds H2 for Java 11
FLAGS = ("-Xmx96m", "-Xms96m", "-XX:ReservedCodeCacheSize=64m", "-XX:+UseSerialGC")
FLAGS += ("-XX:CompileCommand=dontinline,Afflicted::convert",)  # or its caller's code is discarded
SECONDS = 1


@contextmanager
def afflicted(version, program, folder, *flags):
    if not all(map(os.path.exists, JARS[program])):
        vms.missing(f"Debian's {program}")
    path = ":".join([str(compiled("Afflicted", "Workloads", "Ailments")), *JARS[program]])
    with running(
        vms.jdk(version), "Afflicted", program, 0, folder=folder, classes=path, flags=FLAGS + flags
    ) as java:
        yield java


def plant(java, fault):
    java.send(fault)
    java.wait_for("PLANTED")


def warm_up(java, cpu_seconds):
    stat, deadline = Path(f"/proc/{java.pid}/stat"), time.monotonic() + TIMEOUT
    while int(stat.read_text().rpartition(")")[2].split()[11]) < 100 * cpu_seconds:
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture(scope="module", params=SETUPS, ids=lambda it: f"jdk{it[0]}-{it[1]}")
def service(request, scratch):
    with afflicted(*request.param, scratch()) as java, sa.attach(java.pid) as vm:
        vm.target.paused = lambda **_: pytest.fail("it paused the VM")
        warm_up(java, 8)
        yield java, vm


def test_without_a_fault_there_is_little_to_say(service):
    _, vm = service
    answer = vm.why(seconds=SECONDS)
    assert answer.is_ranked_by_samples and len(answer.findings) <= 5
    assert all(each.share >= 0.01 for each in answer.findings)
    assert len(answer.dormant) > len(answer.findings)
    assert not any(it.method and it.method.class_name == "Afflicted" for it in answer.findings)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_planted_cause_comes_first(service, fault):
    java, vm = service
    kind, name, line, words = FAULTS[fault]
    plant(java, fault)
    findings = vm.findings(seconds=SECONDS)
    plant(java, "none")
    first = findings[0]
    assert (first.kind, first.method and first.method.name) == (kind, name), findings
    assert line in (None, first.line)
    assert words in " ".join([first.message, *first.evidence])
    shares = [each.share for each in findings]
    assert shares == sorted(shares, reverse=True) and 0.1 < shares[0] <= 1


def test_a_watch_that_loses_many_samples_is_taken_once_more(service, monkeypatch):
    _, vm = service
    losses, start = [10_000, 0, 10_000, 10_000], Source.start

    def start_with_loss(source):
        source.lost = losses.pop(0)
        start(source)

    monkeypatch.setattr(Source, "start", start_with_loss)
    assert vm.why("Afflicted.*", seconds=0.1).recording.lost < 10_000
    with pytest.raises(Incomplete, match="samples were lost"):
        vm.why("Afflicted.*", seconds=0.1)
    assert not losses


def test_where_perf_events_are_refused_it_samples_sparingly(service):
    java, _ = service
    plant(java, "exceptions")
    answer = sa_json("why", java.pid, "--seconds", SECONDS, preexec_fn=forbid_perf_events)
    plant(java, "none")
    assert any("thread is interrupted" in warning for warning in answer["warnings"])
    assert answer["findings"][0]["name"] == "parseQuantity"
    assert answer["samples"] <= 100 * answer["seconds"] * os.cpu_count() + 20


def test_a_cause_that_has_ended_is_folded_unless_it_is_asked_about(service):
    java, _ = service
    answer = sa_json("why", java.pid, "--seconds", 0.5)
    assert "huge" not in [each["name"] for each in answer["findings"]]
    assert ("huge", 0) in [(each["name"], each["share"]) for each in answer["dormant"]]
    text = run_sa("why", java.pid, "Ailments.huge", "--seconds", 0.5).stdout
    assert "0.0%  too_large  Ailments.huge(int)" in text


def test_without_samples_the_main_class_comes_before_libraries(service):
    _, vm = service
    found = vm.findings(seconds=0)
    groups = [
        2 if it.is_jdk else int(bool(it.method) and "." in it.method.class_name) for it in found
    ]
    assert groups == sorted(groups) and groups[0] == 0 < groups[-1]
    assert {each.share for each in found} == {None}
