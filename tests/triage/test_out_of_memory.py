"""After an OutOfMemoryError, `info` names the verb for its kind."""

import pytest

from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.crashes import crash
from tests.harness.java import running

FLAGS = ("-Xint", "-XX:+UseSerialGC", "-XX:MaxMetaspaceSize=12m", "-XX:MaxDirectMemorySize=4m")
NEXT = {
    "heap": "sa leaks {}",
    "metaspace": "sa leaks {} --loaders",
    "direct": "sa footprint {}",
    "threads": "sa threads {} --group",
    "native": "sa footprint {}",
}


def pointers(target):
    return [(each["kind"], each["next"]) for each in answer("info", target)["out_of_memory"]]


@pytest.mark.parametrize("kind", ["heap", "metaspace", "direct", "threads"])
def test_a_vm_that_survived_one(jdk, kind, tmp_path):
    with running(jdk, "Exhausted", kind, folder=tmp_path, flags=FLAGS) as java:
        command = NEXT[kind].format(java.pid)
        assert pointers(java.pid) == [(kind, command)]
        assert f"Next: {command}\n" in ask("info", java.pid).stdout
        java.send()
        java.wait_for("DISTURBED")
        later = "native" if kind == "threads" else kind  # the counters cannot tell these apart
        assert pointers(java.pid) == [(later, NEXT[later].format(java.pid))]


def test_a_vm_that_had_none(jdk, tmp_path):
    with running(jdk, "Exhausted", "none", folder=tmp_path, flags=FLAGS) as java:
        assert pointers(java.pid) == []


def test_a_core_of_a_stripped_vm(tmp_path):
    with running(vms.debian_jdk(), "Exhausted", "direct", folder=tmp_path, flags=FLAGS) as java:
        core = java.kernel_core()
    assert pointers(core) == [("direct", f"sa footprint {core}")]


def test_a_vm_that_crashed_on_one(tmp_path):
    flags = (*FLAGS, "-XX:+CrashOnOutOfMemoryError")
    core = crash(vms.jdk(21), tmp_path, "Exhausted", "metaspace", flags=flags).core
    command = NEXT["metaspace"].format(core)
    assert answer("info", core)["crash"]["next"] == command
    assert pointers(core) == [("metaspace", command)]
    assert ask("info", core).stdout.count("Next: ") == 1
