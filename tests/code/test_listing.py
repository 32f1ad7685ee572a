"""`code` and `disasm` on methods whose counts follow from the arithmetic of Sites.java."""

import re

import pytest

import sa
from sa.code.blob import NMethod
from sa.oops.method import Method
from tests.harness import foreign, vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.cores import overwrite
from tests.harness.java import running
from tests.harness.rest import resting

ONLY_SITES = (
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=compileonly,Sites*::*",
    "-XX:CompileCommand=exclude,Sites::main",
)
TIER_3 = ("-Xcomp", "-XX:TieredStopAtLevel=3", *ONLY_SITES)
C2 = ("-Xbatch", "-XX:-TieredCompilation", *ONLY_SITES)
ROUNDS = 1000
# By compiled method: (method that is counted, bytecode, line) and the value of each counter.
EDGES = {
    "branch": {
        ("branch", "ifne", 18): {"taken": 900, "not taken": 100},
        ("leaf", "ifne", 14): {"taken": 50, "not taken": 50},
        ("leaf", "goto", 14): {"taken": 50},
    },
    "folded": {("folded", "ifeq", 34): {"taken": 1000}},
    "loop": {
        ("loop", "ifge", 46): {"taken": 1, "not taken": 0},
        ("loop", "goto", 46): {"taken": 0},
        ("loop", "if_icmpge", 47): {"taken": 1, "not taken": 10_000},
        ("loop", "goto", 47): {"taken": 10_000},
    },
}
SWITCHES = {
    "dense": {"default": 400, "case 0": 200, "case 1": 200, "case 2": 200},
    "sparse": {"default": 998, "case 7": 1, "case 700": 1, "case 70000": 0},
}


@pytest.fixture(scope="module")
def sites(jdk, scratch):
    flags = (*TIER_3, "-XX:+PrintCompilation")
    with resting(jdk, "Sites", ROUNDS, folder=scratch(), flags=flags) as java:
        yield java


def values(site):
    return {counter["name"]: counter["value"] for counter in site["counters"]}


def check_listings(*target, counts_switches=True):
    listings = {each["name"]: each for each in sa_json("disasm", *target, "Sites")["nmethods"]}

    def sites_in(name, *kinds):
        found = (line["site"] for line in listings[name]["instructions"])
        return [site for site in found if site and site["kind"] in kinds]

    for name, expected in EDGES.items():
        found = sites_in(name, "branch", "jump")
        assert {(s["name"], s["bytecode"], s["line"]): values(s) for s in found} == expected
    for name, expected in SWITCHES.items():
        assert list(map(values, sites_in(name, "switch"))) == [expected] * counts_switches
    receivers = {k: v for site in sites_in("corners", "call") for k, v in values(site).items()}
    assert (receivers["Sites$Circle"], receivers["Sites$Square"]) == (250, 750)
    assert [values(site) for site in sites_in("branch", "method")] == [
        {"invocations": 1000},
        {"invocations": 100},
    ]
    assert [(each["name"], each["depth"]) for each in listings["branch"]["inlined"]] == [
        ("leaf", 1)
    ]
    comments = {line["comment"] for each in listings.values() for line in each["instructions"]}
    assert {r'"a \"square\"\n"', "class Sites$Circle", "Sites.class"} <= comments
    assert "profile of Sites.leaf(I)I" in comments
    scopes = [line["scopes"] for line in listings["branch"]["instructions"] if line["scopes"]]
    assert [("leaf", 14), ("branch", 18)] in [[(s["name"], s["line"]) for s in c] for c in scopes]
    for each in listings.values():
        assert each["prologue"]["stack_bytes"] == each["frame_size"] > 0


def test_sites_have_their_exact_counts(sites):
    check_listings(sites.pid, counts_switches=sites.jdk.release > 10)


@pytest.mark.parametrize("arch", foreign.ARCHES)
def test_sites_on_other_processors(arch):
    core = foreign.core(arch, "Sites", ROUNDS, flags=TIER_3)
    check_listings(*core.target)
    assert "bytes of stack, saves" in run_sa("code", *core.target, "Sites.branch").stdout


def test_ids_and_tiers_are_those_that_the_vm_printed(sites):
    printed = re.findall(r"(\d+) [%s!bn ]+ (\d) +Sites::(\S+) \(", "\n".join(sites.output))
    rows = sa_json("code", sites.pid, "Sites")["nmethods"]
    ours = {(str(row["id"]), str(row["tier"]), row["name"]) for row in rows}
    assert ours <= set(printed) and {"branch", "dense", "loop"} <= {row["name"] for row in rows}


def test_any_code_address_has_a_name(sites):
    with sa.attach(sites.pid) as vm:
        code = vm.nmethods("Sites.branch")[-1]
        assert str(vm.code_at(code.code_begin + 16)) == "Sites.branch(I)V+0x10"
        entry = vm.target.word(code.method.address + vm.types["Method"]["_i2i_entry"].offset)
        assert str(vm.code_at(entry)).startswith("interpreter: method entry point")
        in_call_stub = vm.static("StubRoutines::_call_stub_return_address") - 2
        assert vm.code_at(in_call_stub).name == "StubRoutines::call_stub"
        assert vm.code_at(code.method.address) is None


def test_optimized_and_osr_code(jdk, tmp_path):
    # The OSR code is discarded as its loop ends, and a sweeper would free it in time.
    flags = (*C2, "-XX:+PreserveFramePointer", "-XX:-MethodFlushing")
    with resting(jdk, "Sites", 30_000, folder=tmp_path, flags=flags) as java:
        listings = sa_json("disasm", java.pid, "Sites", "--all")["nmethods"]
    assert any(each["name"] == "loop" and each["osr"] for each in listings)
    assert all(each["prologue"]["stack_bytes"] == each["frame_size"] for each in listings)
    lines = [line for each in listings for line in each["instructions"]]
    assert not any(line["site"] for line in lines)
    comments = {line["comment"] for line in lines}
    assert {
        "uncommon trap: unstable_if",
        "class Sites$Square, compressed",
        "Sites.sink",
    } <= comments


def test_an_uncounted_branch_has_its_reason(sites):
    text = run_sa("disasm", sites.pid, "Sites$Late.guarded", "--sites").stdout
    assert re.search(r"the if_icmpeq at bci 11, line 60, .* of 1: it is behind a branch", text)


def test_a_full_code_cache_is_counted(jdk, tmp_path):
    """The VM dies if no room happens to be left for an adapter. Then another size is tried."""
    flags = ("-Xcomp", "-XX:TieredStopAtLevel=3", "-XX:-UseCodeCacheFlushing", "-Xshare:off")
    for kilobytes in range(3072, 2600, -32):
        sized = (*flags, f"-XX:ReservedCodeCacheSize={kilobytes}k")
        with running(jdk, "Counts", folder=tmp_path, flags=sized, ready=None) as java:
            if any("READY" in line for line in iter(java.read_line, None)):
                (heap,) = sa_json("code", java.pid, "-n", 1)["heaps"]
                break
    else:
        pytest.fail("no VM lived through a full code cache")
    warnings = "\n".join(java.output) + (tmp_path / "stderr.log").read_text()
    assert "is full" in warnings and heap["full_count"] > 0 and heap["used"] > heap["free"]


@pytest.fixture(scope="module")
def java(scratch):
    """For what does not differ between releases."""
    with resting(vms.jdk(21), "Sites", ROUNDS, folder=scratch(), flags=TIER_3) as java:
        yield java


def test_text(java):
    text = run_sa("disasm", java.pid, "Sites.branch", "--bytes").stdout
    assert re.search(r"; counts an edge of the ifne in Sites.leaf\(int\) at bci 3, line 14", text)
    assert "not taken (to bci 7) = 100" in text and re.search(r"  55 +push rbp", text)
    assert "@11 Sites.leaf(int)" in run_sa("code", java.pid, "Sites.branch").stdout
    assert "TIMES FULL" in run_sa("code", java.pid).stdout


def test_choosing_by_compile_id(java):
    row = sa_json("code", java.pid, "Sites.dense")["nmethods"][-1]
    (listing,) = sa_json("disasm", java.pid, "--compile-id", row["id"], "--sites")["nmethods"]
    assert listing["address"] == row["address"]
    assert [line["site"]["kind"] for line in listing["instructions"]] == ["method", "switch"]
    assert "compile id 99999" in refusal("disasm", java.pid, "--compile-id", 99999)
    run_sa("disasm", java.pid, status=2)


def test_a_method_without_code(java):
    assert "inlined into Sites.branch" in refusal("disasm", java.pid, "Sites.leaf")
    assert sa_json("code", java.pid, "Sites.leaf")["nmethods"] == []
    assert "Sites.branch" in refusal("code", java.pid, "Sites.brnach")


def test_damage_costs_one_record(java):
    core = java.gcore()
    check_listings(core)
    with sa.open_core(core) as vm:
        code = {each.method.name: NMethod(vm, each.address) for each in vm.nmethods("Sites")}
        method_at = code["sparse"].address + NMethod.offset_of(vm, NMethod.method)
        scopes = code["branch"].scopes_section
        profile = Method(vm, code["dense"].raw(NMethod.method)).data.data_address
        damage = {method_at: b"\x08" * 8, scopes.start: b"\xff" * len(scopes), profile: b"\x7f"}
    overwrite(core, damage)
    answer = sa_json("code", core, status=3)
    rows = {row["name"]: row for row in answer["nmethods"] if row["class"] == "Sites"}
    assert rows.keys() == code.keys() - {"sparse"} and len(answer["warnings"]) == 2
    assert rows["branch"]["inlined"] is None and rows["loop"]["inlined"] == []
    (listing,) = sa_json("disasm", core, "Sites.dense", "--sites", status=3)["nmethods"]
    assert [line["site"]["kind"] for line in listing["instructions"]] == ["method"]
    sa_json("disasm", core, "Sites.loop")


def test_code_that_the_collector_has_purged_but_not_yet_freed_is_dead(tmp_path):
    with resting(vms.jdk(25), "Sites", ROUNDS, folder=tmp_path, flags=TIER_3) as java:
        core = java.kernel_core()
    with sa.open_core(core) as vm:
        code = {each.method.name: each for each in vm.nmethods("Sites")}
        purged = code["branch"]
        pointer_at = purged.address + vm.types["nmethod"]["_immutable_data"].offset
    # This is what nmethod::purge leaves behind.
    overwrite(core, {pointer_at: (purged.address + purged.sizes.blob).to_bytes(8, "little")})
    rows = sa_json("code", core, "Sites")["nmethods"]
    assert {row["name"] for row in rows} == code.keys() - {"branch"}
