"""Crash triage, against the hs_err file of the same crash."""

import os
import re
import shlex
import shutil

import pytest

from tests.harness import vms
from tests.harness.cli import run_sa, sa_json
from tests.harness.crashes import crash, crash_in_compiler, function_offset
from tests.harness.rest import resting
from tests.harness.triage import triage

FLAGS = ("-XX:+CrashOnOutOfMemoryError", "-XX:CompileCommand=exclude,Fatal::compiled")
NOWHERE = 0x7654321000


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def test_in_c2(jdk, folder):
    crashed = crash_in_compiler(jdk, "c2", folder)
    ours, report = triage(crashed)
    assert ours["signal"] == "SIGILL" and ours["frames"][0]["symbol"] == "ciEnv::register_method"
    assert "Compile::Compile" in [each["symbol"] for each in ours["frames"]]
    compiling = ours["compiling"]
    assert (compiling["class"], compiling["name"], compiling["tier"]) == ("Crash", "hot", 4)
    assert re.search(rf"Current CompileTask:\nC2: *\d+ +{compiling['id']} ", report)
    assert "trapping" in [each["name"] for each in compiling["inline_tree"]]
    assert shlex.split(ours["next"])[:3] == ["sa", "replay", str(crashed.core)]
    assert ours["instruction"]["text"] == "ud2" and ours["access"] is None
    events = [each["text"] for each in ours["related_events"]]
    assert events and all("Crash::hot" in each or "Crash.hot" in each for each in events)


def test_in_compiled_java_code(jdk, folder):
    ours, _ = triage(crash(jdk, folder, "Fatal", "compiled", flags=FLAGS))
    assert (ours["signal"], ours["address"], ours["compiling"]) == ("SIGSEGV", NOWHERE, None)
    assert (ours["access"]["kind"], ours["access"]["action"]) == ("unmapped", "write")
    newest = ours["frames"][0]
    assert (newest["name"], newest["kind"]) == ("poke", "compiled")
    assert newest["line"] in (27, None)  # a method without a safepoint keeps no lines
    assert f"{ours['pc']:x}" in run_sa(*shlex.split(ours["next"])[1:]).stdout


def test_in_jni_code(jdk, folder):
    ours, _ = triage(crash(jdk, folder, "Fatal", "jni", flags=FLAGS))
    names = [each.get("symbol") or each.get("name") for each in ours["frames"]]
    at = names.index("Java_java_util_zip_Adler32_updateByteBuffer")
    assert names[at + 1 : at + 5] == ["updateByteBuffer", "update", "jni", "main"]
    assert (ours["signal"], ours["address"]) == ("SIGSEGV", NOWHERE)


@pytest.mark.parametrize("release", [8, 25])
def test_in_the_vm_thread(release, folder):
    jdk = vms.jdk(release)
    crashed = crash(
        jdk, folder, "Fatal", "vm", function_offset(jdk, "_ZN12VM_Operation8evaluateEv")
    )
    assert triage(crashed)[0]["frames"][0]["symbol"] == "VM_Operation::evaluate"
    text = run_sa("info", crashed.core).stdout
    assert "Crashed with SIGILL (ILL_ILLOPN)" in text and 'Thread "VM Thread"' in text


@pytest.mark.parametrize(
    ("release", "is_stripped"), [(8, False), (21, False), (17, True), (27, True)]
)
def test_an_error_that_the_vm_found_itself(release, is_stripped, folder):
    jdk = vms.stripped_copy(vms.jdk(release), folder) if is_stripped else vms.jdk(release)
    ours, report = triage(crash(jdk, folder, "Fatal", "memory", flags=FLAGS))
    assert ours["signal"] is None and ours["next"].startswith("sa leaks ")
    assert f"#  {ours['message']}\n" in report
    assert release == 8 or f"Internal Error ({ours['source']})" in report  # 8 does not print it


def test_a_healthy_vm_and_one_that_was_ended(folder):
    with resting(vms.jdk(21), "Counts", folder=folder, flags=["-XX:+UseParallelGC"]) as java:
        live, copy = sa_json("info", java.pid), sa_json("info", java.gcore())
        ended = sa_json("info", java.kernel_core())["crash"]
    assert live == copy and live["crash"] is None
    assert live["version"].startswith("21.") and "-Xmx32m" in live["arguments"]
    assert (live["gc"], live["main"], live["max_heap"]) == ("Parallel", "Counts", 32 << 20)
    assert (ended["signal"], ended["sender_pid"], ended["address"]) == (
        "SIGABRT",
        os.getpid(),
        None,
    )
