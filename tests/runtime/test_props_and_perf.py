import random
import re
from contextlib import suppress

import pytest

import sa
from sa.errors import Damaged
from sa.runtime.perf import parse_counters
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.rest import resting

ODD = "grüße \x1b[31m\\ 世界\n"


@pytest.fixture(scope="module")
def java(jdk, scratch):
    with resting(jdk, "Counts", folder=scratch(), flags=[f"-Dodd.one={ODD}"]) as java:
        yield java


def test_properties_equal_jcmd(java):
    lines = java.jcmd("VM.system_properties").splitlines()
    theirs = dict(line.split("=", 1) for line in lines if "=" in line)
    ours = sa_json("props", java.pid)["properties"]
    for each in (ours, theirs):
        each.pop("user.timezone", None)  # jcmd sets it, by writing the date
    assert ours.keys() == theirs.keys() and ours["odd.one"] == ODD
    assert all(ours[name] == value for name, value in theirs.items() if "\\" not in value)


def test_counters_equal_jcmd(java):
    theirs = dict(re.findall(r'^([\w.]+)=(-?\d+|".*")$', java.jcmd("PerfCounter.print"), re.M))
    ours = {each["name"]: each for each in sa_json("perf", java.pid)["counters"]}
    real = [name for name in theirs if not name.startswith("sun.perfdata.")]  # jcmd adds these
    constants = {name for name in real if ours[name]["variability"] == "constant"}
    assert {"sun.os.hrt.frequency", "sun.rt.javaCommand", "sun.gc.policy.name"} <= constants
    assert all(str(ours[name]["value"]) == theirs[name].strip('"') for name in constants)
    loaded = ours["java.cls.loadedClasses"]
    assert loaded["unit"] == "events" and loaded["value"] >= int(theirs["java.cls.loadedClasses"])


def test_text_names_and_refusals(tmp_path):
    flags = [f"-Dodd.one={ODD}", "-XX:-UsePerfData"]
    with resting(vms.jdk(21), "Counts", folder=tmp_path, flags=flags) as java:
        assert "-XX:-UsePerfData" in refusal("perf", java.pid)
        core = java.kernel_core()
    assert run_sa("props", core, " ODD.one=x").stdout == "odd.one=grüße \\u001b[31m\\\\ 世界\\n\n"
    assert "java.home" in refusal("props", core, "java.hmoe")


def test_counters_in_cores(tmp_path):
    with resting(vms.jdk(21), "Counts", folder=tmp_path / "21") as java:
        text = run_sa("perf", java.kernel_core(), "javaCommand").stdout
    assert text == 'sun.rt.javaCommand="Counts"\n'
    with resting(vms.jdk(8), "Counts", folder=tmp_path / "8") as java:
        assert "PerfDisableSharedMem" in refusal("perf", java.kernel_core())


def test_damaged_counters_raise_nothing_else(tmp_path):
    with resting(vms.jdk(21), "Counts", folder=tmp_path) as java, sa.attach(java.pid) as vm:
        start = vm.static("PerfMemory::_start")
        memory = vm.target.read(start, vm.static("PerfMemory::_top") - start)
    whole, chance = len(list(parse_counters(memory))), random.Random(1)
    assert whole > 100
    for _ in range(200):
        damaged = bytearray(memory)
        for _ in range(8):
            damaged[chance.randrange(2000)] = chance.randrange(256)
        with suppress(Damaged):
            assert len(list(parse_counters(bytes(damaged)))) <= whole
