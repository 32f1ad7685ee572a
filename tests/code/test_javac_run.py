"""Every nmethod of a javac run. SA_TEST_JAVAC_ROUNDS=30 makes it a long one, on every processor."""

import os
import re
from collections import Counter

import pytest

import sa
from sa.code.blob import NMethod
from sa.code.scopes import DebugInfo
from tests.harness import foreign
from tests.harness.cli import sa_json
from tests.harness.java import PROGRAMS
from tests.harness.rest import resting

ROUNDS = os.environ.get("SA_TEST_JAVAC_ROUNDS")
SOURCES = ("Heap", "Crash", "Service") if ROUNDS else ("Heap",)
ARGUMENTS = (ROUNDS or 1, 1, *(PROGRAMS / f"{name}.java" for name in SOURCES))
FLAGS = ("-Xmx128m", "-XX:ReservedCodeCacheSize=48m", "-XX:CompressedClassSpaceSize=64m")
if not ROUNDS:  # half as much code to decode, and the same in each run
    FLAGS += ("-Xbatch", "-XX:Tier3InvocationThreshold=600", "-XX:Tier3MinInvocationThreshold=400")
BYTECODES = {
    "branch": r"if.*",
    "jump": r"(goto|jsr)(_w)?",
    "switch": r".*switch",
    "call": r"invoke.*",
    "type": r"checkcast|instanceof|aastore",
}
STATES = {"0": "in_use", "1": "not_entrant", "2": "not_entrant"}
CODELIST = re.compile(r"^(\d+) (\d+) (?:(-?\d) )?(\S+) \[(\w+), (\w+) - (\w+)\]", re.M)


@pytest.fixture(scope="module")
def javac(jdk, scratch):
    with resting(jdk, "Service", *ARGUMENTS, folder=scratch(), flags=FLAGS) as java:
        yield java


def beside(java, command):
    """jcmd's answer and ours, from a time in which the VM compiled and freed nothing."""
    if java.jdk.release == 8:
        pytest.skip("JDK 8 has no such jcmd")
    for _ in range(20):
        before = sa_json("code", java.pid)
        theirs = java.jcmd(command)
        if sa_json("code", java.pid) == before:
            return theirs, before
    raise AssertionError("the VM never stopped compiling")


def check_prologues(vm, saved_registers):
    found = vm.nmethods()
    assert {1, 3, 4} <= {each.tier for each in found}
    for each in found:
        if each.tier or each.prologue.stack_bytes:
            assert each.prologue.stack_bytes == each.frame_size, each
            assert each.prologue.saved_registers == saved_registers, each
            assert each.code_begin <= each.prologue.begin < each.prologue.end
            assert each.prologue.end <= each.code_begin + each.sizes.instructions


def check_sites(vm, counts_switches=True):
    kinds, inlined, uncounted = Counter(), 0, 0
    for listing in vm.disassemble(replaced=True):
        code = listing.nmethod
        assert sum(len(line.code) for line in listing.lines) == code.code_size
        assert code.tier in (2, 3) or not listing.sites, code
        for site in listing.sites:
            kinds[site.kind] += 1
            inlined += site.method.address != code.method.address
            assert site.kind == "method" or re.fullmatch(BYTECODES[site.kind], site.bytecode), site
        for branch in listing.uncounted:
            assert branch.reason, (code, branch)
            is_excused = "switch" in branch.bytecode and not counts_switches
            uncounted += not is_excused and not code.is_osr
    assert kinds["branch"] > 200 and kinds["jump"] > 50 and inlined > 200
    assert bool(kinds["switch"]) == counts_switches
    assert uncounted < kinds["branch"] / 100  # a reason is the exception, and no way out


@pytest.mark.no_cover
def test_every_prologue_builds_the_frame_that_the_vm_recorded(javac):
    with sa.attach(javac.pid) as vm:
        check_prologues(vm, ("rbp",))


@pytest.mark.no_cover
def test_every_counter_has_a_site_of_its_kind_or_a_reason(javac):
    with sa.attach(javac.pid) as vm:
        check_sites(vm, counts_switches=javac.jdk.release > 10)


def test_the_list_is_that_of_jcmd(javac):
    theirs, ours = beside(javac, "Compiler.codelist")
    rows = {row["id"]: row for row in ours["nmethods"]}
    listed = CODELIST.findall(theirs)
    assert len(listed) > 300 and sorted(int(row[0]) for row in listed) == sorted(rows)
    for number, tier, state, name, *addresses in listed:
        row = rows[int(number)]
        assert row["tier"] == int(tier) and STATES.get(state, row["state"]) == row["state"]
        assert [row["address"], row["code_begin"], row["code_end"]] == [
            int(a, 16) for a in addresses
        ]
        assert name == f"{row['class']}.{row['name']}{row['signature']}"


def test_occupancy_is_that_of_jcmd(javac):
    theirs, ours = beside(javac, "Compiler.codecache")
    heaps = re.findall(r"^(Code.*): size=(\d+)Kb used=(\d+)Kb", theirs, re.M)
    assert [(name, int(size), int(used)) for name, size, used in heaps] == [
        (heap["name"], heap["reserved"] // 1024, heap["used"] // 1024) for heap in ours["heaps"]
    ]


@pytest.mark.no_cover
def test_an_inline_tree_has_exactly_the_calls_of_its_scopes(javac):
    with sa.attach(javac.pid) as vm, vm.paused():
        found = [each for each in vm.nmethods() if each.inlined]
        assert len(found) > 100
        for code in found:
            debug = DebugInfo(NMethod(vm, code.address))
            expected = set()
            for desc in debug.pc_descs:
                chain = debug.scope(desc.scope_offset).chain()[-2::-1]
                calls = tuple((scope.caller.bci, scope.method_address) for scope in chain)
                expected.update(calls[: end + 1] for end in range(len(calls)))
            paths, path = [], ()
            for depth, bci, method in code.inlined:
                path = (*path[: depth - 1], (bci, method.address))
                paths.append(path)
            assert sorted(paths) == sorted(expected)


@pytest.mark.parametrize(
    ("arch", "saved"), [("aarch64", ("x29", "x30")), ("ppc64le", ("r1", "lr"))]
)
def test_other_processors(arch, saved):
    """Under emulation javac is slow, so by default the JDK's own start-up stands in for it."""
    if ROUNDS:
        core = foreign.core(arch, "Service", *ARGUMENTS, flags=FLAGS)
    else:
        core = foreign.core(arch, "Counts", flags=("-Xbatch", "-XX:CompileThresholdScaling=0.1"))
    with sa.open_core(core.path, sysroot=core.sysroot) as vm:
        check_prologues(vm, saved)
        check_sites(vm)
