import csv

import pytest

import sa
from sa.hotspot.layouts import jvmci
from sa.runtime.java_thread import java_threads
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.rest import resting

JVMCI = ("-XX:+UnlockExperimentalVMOptions", "-XX:+EnableJVMCI", "-XX:JVMCICounterSize=64")
GRAAL = (
    *JVMCI,
    *("-Xmx128m", "-XX:CompressedClassSpaceSize=64m", "-Xbatch", "-XX:-TieredCompilation"),
    *("-XX:+UseJVMCICompiler", "-XX:CompileCommand=compileonly,Allocations::allocate"),
    *("-Dgraal.GenericDynamicCounters=true", "-Dgraal.ProfileAllocations=true"),
    *("-Dgraal.ProfileAllocationsContext=AllocatedType", "-Dgraal.BenchmarkCountersFile=true.csv"),
)


@pytest.mark.parametrize("how", ["live", "gcore", "stripped"])
def test_counters_are_those_that_graal_writes_at_exit(how, tmp_path):
    jdk = vms.stripped_copy(vms.jdk(11), tmp_path) if how == "stripped" else vms.jdk(11)
    with resting(jdk, "Allocations", folder=tmp_path, flags=GRAAL) as java:
        target = java.gcore() if how == "gcore" else java.pid
        answer = sa_json("counters", target)
        text = run_sa("counters", target).stdout
        (listing,) = sa_json("disasm", target, "Allocations.allocate", "--sites")["nmethods"]
        java.finish()
    with open(tmp_path / "true.csv") as file:
        written = {(group, name): int(n) for _, group, name, n in csv.reader(file, delimiter=";")}
    counters = answer["counters"]
    assert len(written) == 4
    assert {(each["group"], each["name"]): each["value"] for each in counters} == written

    # Each call of allocate() makes one object of each type.
    threads = {thread["name"]: thread for thread in answer["threads"]}
    staying = threads["C2 CompilerThread7"]
    for counter in (each for each in counters if each["group"] == "number of allocations"):
        assert counter["exited"] == 1234
        assert {"index": counter["index"], "value": 777} in staying["counters"]
    assert threads.keys() == {"main", "C2 CompilerThread7"} and not staying["excluded"]
    assert "1,234" in text and "exited threads" in text

    assert listing["prologue"]["stack_bytes"] == listing["frame_size"]
    bumped = [line["site"]["counters"][0] for line in listing["instructions"]]
    assert {(each["benchmark_index"], each["name"], each["value"]) for each in bumped} == {
        (each["index"], f"{each['group']}: {each['name']}", each["value"]) for each in counters
    }


@pytest.mark.parametrize("tracking", ["off", "summary"])
def test_the_probe_finds_what_the_symbol_names(jdk, tracking, tmp_path):
    if not 8 < jdk.release < 27:
        pytest.skip(f"JDK {jdk.release} has no JVMCI")
    flags = (*JVMCI, "-Xint", f"-XX:NativeMemoryTracking={tracking}")
    with resting(jdk, "Sites", 1, folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        array = vm.target.word(java_threads(vm)[0].address + jvmci.thread_counters_offset(vm))
        named = vm.libjvm.symbols.address_of("_ZN10JavaThread26_jvmci_old_thread_countersE")
        assert named and jvmci.probe_exited_counters(vm, array) == named
        with sa.collect_notices():
            assert vm.benchmark_counters() == ([], [], True)


@pytest.mark.parametrize(("release", "why"), [(8, "without JVMCI"), (21, "JVMCICounterSize is 0")])
def test_a_vm_without_counters_says_so(release, why, tmp_path):
    with resting(vms.jdk(release), "Sites", 1, folder=tmp_path) as java:
        assert why in refusal("counters", java.pid)
