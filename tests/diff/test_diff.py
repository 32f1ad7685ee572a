"""The expected changes are those that Changing.main makes between READY and DONE."""

import pickle
import re
import shutil
import time

import pytest

import sa
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.java import running

FLAGS = ("-Xbatch", "-XX:+TieredCompilation", "-XX:CompileCommand=exclude,Changing::main")


def own(rows):
    return {row["name"]: row for row in rows if row["class"] == "Changing"}


def change(java):
    java.send()
    java.wait_for("DONE")


def check_the_compilers(diff):
    methods = own(diff["methods"])
    assert (methods["late"]["tier_before"], methods["late"]["tier_after"]) == (0, 4)
    assert (methods["guarded"]["tier_before"], methods["guarded"]["tier_after"]) == (4, 0)
    site = own(diff["receivers"])["measure"]
    assert site["before"] == ["Changing$Square"] and site["has_others"] and not site["had_others"]
    lost = own(diff["deopts"])["guarded"]
    assert (lost["discards_before"], lost["discards_after"]) == (0, 1)
    assert [(trap["line"], trap["reason"]) for trap in lost["new_traps"]] == [(24, "unstable_if")]
    finding = own(diff["findings"])["measure"]
    assert (finding["change"], finding["kind"]) == ("came", "megamorphic")


def check_one_vm(diff):
    check_the_compilers(diff)
    assert diff["same_vm"] and own(diff["methods"])["rare"]["invocations"] == 42
    threads = {each["name"]: each for each in diff["threads"]}
    assert diff["threads"][0]["name"] == "stuck" and threads["stuck"]["held_by"] == "holder"
    assert "holder" in threads and "main" not in threads


def check_the_heap(diff, java):
    size = re.search(r" (\d+) +(\d+) +Changing\$Kept", java.jcmd("GC.class_histogram"))
    kept = {"name": "Changing$Kept", "instances": 20_000}
    assert diff["classes"][0] == kept | {"bytes": int(size[2]) // int(size[1]) * 20_000}
    assert "Changing$Dropped" not in [each["name"] for each in diff["classes"]]


def test_a_running_vm_against_itself(jdk, tmp_path, monkeypatch):
    sleep = time.sleep

    def wait(seconds):
        if seconds == 60:
            change(java)
        sleep(0.1 if seconds == 60 else seconds)

    with running(jdk, "Changing", folder=tmp_path, flags=FLAGS) as java:
        java.jcmd("VM.version")  # its listener is then there on both sides
        monkeypatch.setattr(time, "sleep", wait)
        diff = answer("diff", java.pid, "--seconds", 60)
        check_one_vm(diff)
        check_the_heap(diff, java)
    assert diff["flags"] == [] and diff["seconds"] > 0.1
    assert "poller" not in [each["name"] for each in diff["threads"]]


@pytest.fixture(scope="module")
def files(scratch):
    """A core and a snapshot of one VM before its change, which is left running after it."""
    flags = (*FLAGS, "-XX:OnError=echo hunter2")
    with running(vms.jdk(21), "Changing", folder=(folder := scratch()), flags=flags) as java:
        shutil.move(java.gcore(), folder / "before.core")
        run_sa("snapshot", java.pid, "-o", folder / "before.gz")
        change(java)
        java.jcmd("VM.set_flag", "HeapDumpOnOutOfMemoryError", "true")
        yield folder, java


def test_two_cores_of_one_vm(files):
    folder, java = files
    diff = answer("diff", folder / "before.core", java.gcore())
    check_one_vm(diff)
    check_the_heap(diff, java)
    assert diff["flags"] == [{"name": "HeapDumpOnOutOfMemoryError", "before": False, "after": True}]


def test_a_snapshot_has_no_heap_and_its_masks_are_no_change(files):
    folder, java = files
    diff = sa_json("diff", folder / "before.gz", java.pid)
    check_one_vm(diff)
    assert diff["classes"] is None and "does not keep the heap" in diff["warnings"][0]
    assert [each["name"] for each in diff["flags"]] == ["HeapDumpOnOutOfMemoryError"]
    assert {"classes", "flags"} <= {each["part"] for each in diff["left_out"]}


def test_two_vms(files, tmp_path):
    _, changed = files
    flags = (*FLAGS, "-XX:MaxInlineLevel=7")
    with running(vms.jdk(17), "Changing", folder=tmp_path, flags=flags) as fresh:
        with sa.attach(fresh.pid) as first, sa.attach(changed.pid) as second:
            found = pickle.loads(pickle.dumps(first.diff(second, heap=False)))
        diff = answer("diff", fresh.pid, changed.pid)
        text = ask("diff", fresh.pid, changed.pid, "--limit", 0).stdout
    check_the_compilers(diff)
    assert not diff["same_vm"] and diff["threads"] is None and found.classes is None
    assert {"name": "MaxInlineLevel", "before": 7, "after": 15} in diff["flags"]
    assert own(diff["methods"])["late"]["invocations"] is None
    assert not [each for each in diff["classes"] if "/0x" in each["name"]]
    assert (
        re.search(r"^MaxInlineLevel +7 +15$", text, re.M) and "threads: these are two VMs" in text
    )


def test_wrong_usage(files):
    core = files[0] / "before.core"
    run_sa("diff", core, status=2)
    run_sa("diff", core, core, "--seconds", 1, status=2)
    assert "no time passes" in refusal("diff", core, "--seconds", 1)
    assert "missing.core" in refusal("diff", core, "missing.core")
