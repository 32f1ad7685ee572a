import pytest

import sa
from tests.harness import foreign, vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.java import running

PLANTED = ("-Xbatch", "-XX:CompileCommand=exclude,Ailments::excluded")
# Kind, method and line. Every other method of Ailments is a healthy twin.
EXPECTED = {
    ("too_large", "huge", 19),
    ("excluded", "excluded", 31),
    ("deoptimized", "flapping", 35),
    ("exception_heavy", "throwsOften", 46),
    ("exception_heavy", "catchesOften", 48),
    ("exception_heavy", "overruns", 50),
    ("exception_heavy", "parsesJunk", 52),
    ("megamorphic", "megamorphic", 12),
    ("not_inlined", "callsBulky", 28),
}


@pytest.fixture(scope="module")
def ailments(jdk, scratch):
    with running(jdk, "Ailments", folder=scratch(), flags=PLANTED) as java:
        yield java


def findings(*arguments):
    return sa_json("why", *arguments, "--seconds", 0)["findings"]


def own(found):
    """Without main, which calls all the others and so shares in their troubles."""
    return {
        (each["kind"], each["name"], each["line"])
        for each in found
        if not each["jdk"] and each["name"] != "main"
    }


@pytest.mark.parametrize("kind", ["live", "gcore"])
def test_each_planted_case_is_found_and_no_twin(ailments, kind):
    found = findings(ailments.target(kind))
    # The interpreter of JDK 9 keeps no note of an index out of bounds.
    unseen = {each for each in EXPECTED if each[1] == "overruns" and ailments.jdk.release == 9}
    assert own(found) == EXPECTED - unseen
    assert [each["jdk"] for each in found] == sorted(each["jdk"] for each in found)
    assert all(each["message"] and each["evidence"] and each["advice"] for each in found)
    by_name = {each["name"]: each for each in found}
    assert "makes a real call here" in by_name["megamorphic"]["evidence"][-1]
    assert "Ailments.bulky" in by_name["callsBulky"]["message"]
    assert by_name["flapping"]["evidence"][0].startswith("line 35: unstable_if")


@pytest.mark.parametrize("arch", foreign.ARCHES)
def test_a_foreign_core(arch):
    assert own(findings(*foreign.core(arch, "Ailments", flags=PLANTED).target)) == EXPECTED


def test_a_twin_is_healthy_when_asked_about_alone(ailments):
    twins = ["bimorphic", "dominated", "oneTarget", "callsSlim", "included", "settled"]
    twins += ["throwsSeldom", "catchesSeldom", "staysInside"]
    with sa.attach(ailments.pid) as vm:
        assert [each for twin in twins for each in vm.findings(f"Ailments.{twin}", seconds=0)] == []
        assert [each.kind for each in vm.findings("Ailments.bulky", seconds=0)] == ["not_inlined"]


def test_a_method_that_the_vm_gave_up_on(jdk, tmp_path):
    flags = ("-Xbatch", "-XX:PerMethodRecompilationCutoff=0")
    with running(jdk, "Ailments", folder=tmp_path, flags=flags) as java:
        found = [each for each in findings(java.pid) if each["kind"] == "not_compilable"]
    barred = {each["name"]: each["message"] for each in found}
    assert "PerMethodRecompilationCutoff" in barred["flapping"] and "settled" not in barred


def test_a_trap_that_is_taken_again_and_again(tmp_path):
    """With this cutoff, C2 stops recompiling `flapping` before it has seen every phase."""
    flags = ("-Xbatch", "-XX:PerMethodRecompilationCutoff=2", "-XX:CompileCommand=exclude,*::main")
    with running(vms.jdk(21), "Ailments", folder=tmp_path, flags=flags) as java:
        found = findings(java.pid, "Ailments.flapping")[0]
    assert (found["kind"], found["line"]) == ("deoptimized", 39)
    assert "no longer recompiles" in found["message"]


@pytest.mark.parametrize("flag", ["-XX:TieredStopAtLevel=3", "-XX:TieredStopAtLevel=1", "-Xint"])
def test_stuck_at_a_tier(flag, tmp_path):
    with running(vms.jdk(21), "Ailments", folder=tmp_path, flags=("-Xbatch", flag)) as java:
        stuck = [
            each for each in findings(java.pid) if each["kind"] in ("stuck", "code_cache_full")
        ]
        (asked,) = findings(java.pid, "Ailments.settled")
    assert [each["kind"] for each in stuck] == ["stuck"] and flag in stuck[0]["message"]
    # The interpreter alone counts nothing, so it does not show which methods are hot.
    assert (asked["kind"], asked["name"]) == ("stuck", None if flag == "-Xint" else "settled")


@pytest.mark.parametrize("release", [8, 25])
def test_a_full_code_cache(release, tmp_path):
    flags = ["-Xcomp", "-XX:TieredStopAtLevel=3", "-XX:-UseCodeCacheFlushing"]
    if release == 8:
        flags += ["-XX:ReservedCodeCacheSize=2500k"]
    else:  # only the heaps for methods are small, so that adapters still fit
        flags += ["-XX:+SegmentedCodeCache", "-XX:ProfiledCodeHeapSize=256k"]
        flags += ["-XX:NonProfiledCodeHeapSize=256k", "-XX:NonNMethodCodeHeapSize=15872k"]
    with running(vms.jdk(release), "Profiled", folder=tmp_path, flags=flags) as java:
        first = findings(java.pid)[0]
    assert "is full" in "".join(java.output) + (tmp_path / "stderr.log").read_text()
    assert (first["kind"], first["class"]) == ("code_cache_full", None)


def test_text(tmp_path):
    with running(vms.debian_jdk(), "Ailments", folder=tmp_path, flags=PLANTED) as java:
        text = run_sa("why", java.pid, "--seconds", 0.2).stdout
        healthy = run_sa("why", java.pid, "Ailments.settled", "--seconds", 0).stdout
        assert "Ailments.huge" in refusal("why", java.pid, "Ailments.hug")
    assert text.startswith("too_large  Ailments.huge(int) at Ailments.java:19\n")
    assert "Try: Split it" in text and "The program was idle" in text
    assert healthy.startswith("Nothing was found") and "Ailments.settled(int): tier 4" in healthy


def test_a_healthy_program_has_no_findings(jdk, tmp_path):
    with running(jdk, "Counts", folder=tmp_path, flags=("-Xbatch",)) as java:
        assert findings(java.pid) == []


def test_a_vm_that_acts_as_a_client(jdk, tmp_path):
    if jdk.release >= 26:
        pytest.skip("the option is deprecated")
    flags = ("-Xbatch", "-XX:+NeverActAsServerClassMachine", "-XX:+UseSerialGC")
    with running(jdk, "Counts", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        has_c2 = any(each.tier == 4 for each in vm.nmethods())
        stuck = [each.message for each in vm.findings(seconds=0) if each.kind == "stuck"]
    assert has_c2 == (jdk.release == 8)
    assert [("NeverActAsServerClassMachine" in each) for each in stuck] == [True] * (not has_c2)


def test_the_reasons_not_to_inline_are_the_vms_own(jdk, tmp_path):
    """What -XX:+PrintInlining says of C2's calls, against the findings in their callers."""
    flags = ["-Xbatch", "-XX:MaxInlineLevel=1", "-XX:CompileCommand=exclude,Inlining::main"]
    flags += ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PrintInlining", "-XX:+PrintCompilation"]
    flags += ["-XX:Tier4InvocationThreshold=20000", "-XX:Tier4CompileThreshold=40000"]
    with running(jdk, "Inlining", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        found = {
            name: " ".join(each.message for each in vm.findings(f"Inlining.{name}", seconds=0))
            for name in ("deep", "first", "second", "seldom", "always", "store")
        }
    calls = [line for line in java.output if line.lstrip().startswith("@")]
    assert any("Inlining::third" in line and "too deep" in line for line in calls)
    assert "third is not inlined: the call is already 2 levels deep" in found["second"]
    is_too_big = any("Inlining::medium" in line and line.endswith("too big") for line in calls)
    assert ("MaxInlineSize is 35" in found["seldom"]) == is_too_big == (jdk.release >= 18)
    assert found["deep"] == found["first"] == found["always"] == ""
    assert "ArrayStoreException" in found["store"]
