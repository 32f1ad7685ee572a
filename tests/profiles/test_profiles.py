import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import sa
from sa.oops.method import Method
from tests.harness import foreign, vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.cores import overwrite
from tests.harness.java import PROGRAMS
from tests.harness.rest import resting

# Tier 3 from the first call on, so that a profile holds every call.
EXACT = (
    "-Xcomp",
    "-XX:TieredStopAtLevel=3",
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=compileonly,Profiled*::*",
    "-XX:TypeProfileLevel=222",
)
SHAPES = {"Triangle": 600, "Square": 300}
DAMAGED = ("main", "switches", "calls")


@pytest.fixture(scope="module")
def program(jdk, scratch):
    with resting(jdk, "Profiled", folder=scratch(), flags=EXACT) as java:
        yield java


def profiles_of(*target):
    return {each["name"]: each for each in sa_json("profile", *target, "Profiled")["methods"]}


def sites(profile, kind, *keys):
    return [tuple(site[key] for key in keys) for site in profile["sites"] if site["kind"] == kind]


def seen(slot, name, mixed=False, null_seen=False):
    return {"slot": slot, "class": name, "mixed": mixed, "null_seen": null_seen}


def check_arithmetic(ours, release):
    """The counts that follow from Profiled.main."""
    edges = sites(ours["branches"], "branch", "line", "taken", "not_taken", "probability")
    assert edges == [(19, 750, 250, 0.75), (20, 1000, 3000, 0.25)]
    assert sites(ours["branches"], "jump", "line", "taken") == [(20, 3000)]
    triangle, square = ({"class": f"Profiled${n}", "count": c} for n, c in SHAPES.items())
    calls = sites(ours["calls"], "virtual_call", "callee", "count", "receivers", "other")
    callee = {"class": "Profiled$Shape", "name": "sides", "signature": "()I"}
    assert calls == [(callee, 1000, [triangle, square], 100)]
    casts = sites(ours["casts"], "type_check", "type", "receivers", "null_seen")
    assert casts == [("Profiled$Shape", [triangle | {"count": 500}], True)]
    passed = [seen(1, "java.lang.String"), seen(2, None, mixed=True, null_seen=True)]
    returned = seen(None, "java.lang.String")
    assert sites(ours["types"], "call", "count", "arguments", "result") == [
        (1000, passed, returned)
    ]
    assert ours["pass"]["parameters"] == passed
    switches = sites(ours["switches"], "switch", "lower_bound", "cases")
    assert [is_lower_bound for is_lower_bound, _ in switches] == [release < 11] * 2
    if release >= 11:
        assert [{case["value"]: case["count"] for case in cases} for _, cases in switches] == [
            {0: 200, 1: 200, 2: 200, None: 400},
            {0: 100, 900: 100, None: 800},
        ]
    handlers = [(35, True), (36, False)] if release >= 22 else []
    assert sites(ours["handlers"], "handler", "line", "entered") == handlers
    assert (ours["never"]["profiled"], ours["never"]["sites"]) == (False, [])


@pytest.mark.parametrize("kind", ["live", "gcore"])
def test_counts_follow_from_the_program(program, kind):
    check_arithmetic(profiles_of(program.target(kind)), program.jdk.release)


@pytest.mark.parametrize("arch", foreign.ARCHES)
def test_counts_in_a_foreign_core(arch):
    core = foreign.core(arch, "Profiled", flags=EXACT)
    check_arithmetic(profiles_of(*core.target), 17)
    assert sa_json("why", *core.target)["findings"][0]["kind"] == "stuck"
    assert sa_json("deopts", *core.target)["events"] is not None


def test_counts_in_a_stripped_vm(tmp_path):
    with resting(vms.debian_jdk(), "Profiled", folder=tmp_path, flags=EXACT) as java:
        check_arithmetic(profiles_of(java.kernel_core()), 17)


def printed_profiles(output):
    """From -XX:+PrintMethodData: the numbers and receivers of each record, by method and bci."""
    profiles = {}
    for section in "\n".join(output).split("-" * 72)[1:-1]:
        holder, name, signature = re.search(r"(\S+)::([^(\s]+)(\(\S+)", section).groups()
        records = profiles[holder.replace("/", "."), name, signature] = {}
        pieces = re.split(r"bci: (\d+) *([A-Z]\w+)", section.partition("--- Extra data:")[0])[1:]
        for bci, kind, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            counts = re.findall(r"(?<![a-z_])(?:taken|count|default_count)\((-?\d+)\)", text)
            rows = re.findall(r"'(\S+)'\((\d+) ", text)
            receivers = Counter({name.replace("/", "."): int(count) for name, count in rows})
            if kind not in ("ParametersTypeData", "ArrayLoad"):  # these count nothing
                records[int(bci)] = ([int(count) % 2**32 for count in counts], receivers)
    return profiles


def as_printed(site):
    receivers = Counter({each.class_name: each.hits for each in site.receivers})
    if site.kind == "switch":
        counts = [case.hits for case in (site.cases[-1], *site.cases[:-1])]
    elif site.kind == "type_check":
        counts = [site.other if site.failures is None else -site.failures % 2**32]
    elif site.kind.endswith("call"):
        counts = [site.hits - receivers.total()]
    else:
        counts = [count for count in (site.taken, site.not_taken) if count is not None]
    return counts, receivers


def test_every_count_equals_print_method_data(jdk, tmp_path):
    """SA_TEST_LARGE=1 adds a run of javac."""
    if jdk.release < 11:
        pytest.skip("only a debug build has -XX:+PrintMethodData")
    flags = ("-Xbatch", "-XX:+UnlockDiagnosticVMOptions", "-XX:+PrintMethodData", "-Xmx128m")
    javac = ("-d", tmp_path, *PROGRAMS.glob("[A-C]*.java")) * ("SA_TEST_LARGE" in os.environ)
    with resting(jdk, "Profiled", *javac, folder=tmp_path, flags=flags) as java:
        with sa.attach(java.pid) as vm:
            ours = vm.profiles()
        java.send()
        printed = printed_profiles(java.finish())
    idle = ("Profiled", "java.math.", "java.util.regex.", "java.util.TreeMap", "com.sun.tools.")
    compared = Counter()
    for profile in ours:
        if not profile.method.class_name.startswith(idle) or profile.method.name == "main":
            continue
        if "$$Lambda" in profile.method.class_name or profile.method.key not in printed:
            continue
        records = [site for site in profile.sites if site.kind not in ("trap", "handler")]
        assert {site.bci for site in records} == printed[profile.method.key].keys(), str(profile)
        for site in records:
            # The VM prints hidden and array classes in ways of its own.
            if not any(re.search(r"[/\[]", each.class_name) for each in site.receivers):
                assert as_printed(site) == printed[profile.method.key][site.bci], (
                    str(profile),
                    site,
                )
                compared[site.kind] += bool(site.hits)
    assert compared["branch"] > 100 and compared["virtual_call"] > 30 and len(compared) == 6


def test_the_graph_conserves_flow(program):
    with sa.attach(program.pid) as vm:
        graphs = {each.method.name: vm.flow_graph(each) for each in vm.profiles("Profiled")}
    blocks, edges = graphs["branches"]
    assert [block.hits for block in blocks] == [1000, 250, 1000, 4000, 3000, 1000]
    for block in blocks[1:]:
        assert sum(edge.hits for edge in edges if edge.target == block.start) == block.hits
    caught = {edge.label for edge in graphs["handlers"].edges if edge.kind == "exception"}
    assert caught == {"IllegalStateException", "IllegalArgumentException"}
    cases = [edge.label for edge in graphs["switches"].edges if edge.kind == "case"]
    assert cases == ["0", "1, 2", "0", "900"]
    assert {edge.hits for edge in graphs["never"].edges} == {None}


@pytest.fixture(scope="module")
def one_program(scratch):
    with resting(vms.jdk(21), "Profiled", folder=scratch(), flags=EXACT) as java:
        yield java


def test_text(one_program):
    text = run_sa("profile", one_program.pid, "Profiled.*").stdout
    assert re.search(r"19 +ifne 14 +1,000 +taken 750 \(75.0%\), not taken 250 \(25.0%\)", text)
    assert re.search(r"Profiled\$Shape.sides +1,000 +Profiled\$Triangle 600 \(60.0%\)", text)
    assert "other classes 100 (10.0%)" in text and "null seen" in text
    hottest = run_sa("profile", one_program.pid, "Profiled.*", "-n", 1).stdout
    assert hottest.startswith("Profiled.branches(int)") and "--limit 0 shows all" in hottest
    assert "no profile" in run_sa("profile", one_program.pid, "Profiled.never").stdout
    assert "Profiled.branches" in refusal("profile", one_program.pid, "Profiled.brunches")


def test_graphviz_draws_the_graphs(one_program):
    dot = run_sa("profile", one_program.pid, "Profiled", "--dot").stdout
    drawn = subprocess.run([vms.tool("dot"), "-Tsvg"], input=dot, capture_output=True, text=True)
    assert (drawn.returncode, drawn.stderr) == (0, "")
    assert ">750 (75.0%)<" in drawn.stdout and "IllegalStateException.&lt;init&gt;" in drawn.stdout
    (method,) = sa_json("profile", one_program.pid, "Profiled.branches", "--dot")["methods"]
    assert [edge["count"] for edge in method["graph"]["edges"][:2]] == [750, 250]


def test_no_thread_of_the_target_is_woken(one_program):
    """To pause a sleeping thread is to wake it, which the kernel counts."""
    launcher = Path(f"/proc/{one_program.pid}/task/{one_program.pid}/status")
    before = re.findall(r"ctxt_switches:\s+(\d+)", launcher.read_text())
    for verb in ("profile", "deopts", "why"):
        run_sa(verb, one_program.pid, *["--seconds", 0.2] * (verb == "why"))
    assert re.findall(r"ctxt_switches:\s+(\d+)", launcher.read_text()) == before != []


@pytest.mark.parametrize("release", [8, 21])
def test_a_damaged_record_costs_only_itself(release, tmp_path):
    with resting(vms.jdk(release), "Profiled", folder=tmp_path, flags=EXACT) as java:
        core = java.kernel_core()
    whole = profiles_of(core)
    with sa.open_core(core) as vm:
        data = {m.name: Method(vm, m.address).data for m in vm.methods("Profiled")}
        branch, switch, call = data["main"].records[4], *(data[n].records[0] for n in DAMAGED[1:])
        at = {name: data[name].data_address for name in DAMAGED}
    damage = {
        at["main"] + 8 * branch.start: b"\x7f",  # its tag
        at["switches"] + 8 * (switch.start + 1): b"\2",  # its length
        at["calls"] + 8 * call.receivers[0]: (8).to_bytes(8, "little"),  # a class
    }
    overwrite(core, damage)
    answer = sa_json("profile", core, "Profiled", status=3)
    assert len(answer["warnings"]) == 3 and f"bci {branch.bci}" in " ".join(answer["warnings"])
    del whole["main"]["sites"][4], whole["switches"]["sites"][0]
    whole["calls"]["sites"][0]["receivers"][0]["class"] = None
    assert {each["name"]: each for each in answer["methods"]} == whole
