"""Whether a crash comes back, in JDKs that have one planted."""

import json
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from sa.ci.fault import Fault, is_same
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.cli import ENV
from tests.harness.crashes import crash, function_offset
from tests.harness.java import PROGRAMS, TIMEOUT, compiled
from tests.harness.replays import end_if_refused, replay_in
from tests.harness.targets import movable_jdk

ONLY_HOT = ("-XX:-TieredCompilation", "-XX:CompileCommand=compileonly,Compiling::hot")
REPLAYING = [each for each in vms.RELEASES if int(each.partition(".")[0]) >= 21]
OPTIMIZER, INSTALLER = "_ZN7Compile8OptimizeEv", "_ZN5ciEnv15register_methodE"


def planted(jdk, function, home):
    """A copy of the JDK in which a function of the compiler starts with an illegal instruction."""
    copy = movable_jdk(jdk, home)
    with open(copy.libjvm, "r+b") as stream:
        (offset,) = ELFFile(stream).address_offsets(int(function_offset(jdk, function), 16))
        stream.seek(offset)
        stream.write(b"\x0f\x0b")
    return copy


def run_script(bundle, jdk):
    env = ENV | {"JAVA_HOME": str(jdk.home)}
    command = [bundle / "run.sh", "-XX:-CreateCoredumpOnCrash"]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)


@pytest.mark.parametrize("release", REPLAYING)
def test_a_planted_crash_comes_back_only_where_it_is_planted(release, tmp_path):
    healthy = vms.jdk(release)
    broken = planted(healthy, OPTIMIZER, tmp_path / "broken")
    core = crash(broken, tmp_path / "crash", "Compiling", flags=ONLY_HOT).core
    end_if_refused(healthy, core, "--run")

    run = answer("replay", core, "--run", "--bundle", tmp_path / "bundle")["run"]
    assert (run["reproduced"], run["verdict"]) == (True, "reproduced")
    assert run["replayed_crash"]["signal"] == "SIGILL" and run["replayed_size"] is None
    assert run["replayed_crash"]["offset"] == int(function_offset(healthy, OPTIMIZER), 16)
    assert "SIGILL" in run_script(tmp_path / "bundle", broken).stdout

    run = answer("replay", core, "--run", "--jdk", healthy.home)["run"]
    assert (run["reproduced"], run["verdict"]) == (False, "not_reproduced")
    assert run["replayed_crash"] is None and run["replayed_size"] > 0

    # The target had the constants of Shape's overpasses in another order than this JVM.
    plain = replay_in(
        healthy, ask("replay", core).stdout, tmp_path / "plain", compiled("Compiling")
    )
    assert plain.errors == [] and plain.size > 0

    other = planted(healthy, INSTALLER, tmp_path / "other")
    shown = ask("replay", core, "--run", "--jdk", other.home)
    assert shown.status == 0 and "another crash came" in shown.stdout
    assert shown.stdout.count("SIGILL") == 2


def test_crashes_in_two_stripped_builds_cannot_be_compared(tmp_path):
    healthy = vms.jdk(21)
    first, second = (planted(healthy, OPTIMIZER, tmp_path / name) for name in ("first", "second"))
    for each in (first, second):
        subprocess.run([vms.tool("strip"), each.libjvm], check=True)
    second.libjvm.write_bytes(second.libjvm.read_bytes().replace(b"), built on", b"), built at"))
    core = crash(first, tmp_path / "crash", "Compiling", flags=ONLY_HOT).core
    shown = ask("replay", core, "--run", "--jdk", second.home, "--json")
    run = json.loads(shown.stdout)["run"]
    assert (shown.status, run["verdict"], run["reproduced"]) == (3, "unknown", None)
    assert run["original_crash"]["signal"] == run["replayed_crash"]["signal"] == "SIGILL"
    shown = ask("replay", core, "--run", "--jdk", second.home)
    assert shown.status == 3 and "cannot be compared" in shown.stderr
    assert "came back" not in shown.stdout and shown.stdout.count("SIGILL") == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-XX:CompileCommand=MemLimit,Compiling::hot,100k~crash"], "Hit MemLimit"),
        (
            ["-XX:+AbortVMOnCompilationFailure", "-XX:CompileCommand=MemLimit,*::hot,100k~stop"],
            "compilable",
        ),
    ],
    ids=["MemLimit", "AbortVMOnCompilationFailure"],
)
def test_an_error_that_flags_cause_comes_back(flags, message, tmp_path):
    jdk, bundle = vms.jdk(25), tmp_path / "bundle"
    shaping = [*flags, "-XX:+StressIGVN", "-XX:StressSeed=4711", "-XX:-UseCMoveUnconditionally"]
    shaping += ["-XX:DisableIntrinsic=_hashCode,_getClass"]
    shaping.append("-XX:CompileCommand=dontinline Größe run")
    others = ["-XX:+AlwaysPreTouch", "-XX:CompileCommand=print,None::none", "-Xlog:gc=off"]
    others.append("-XX:CompileCommandFile=/dev/null")
    flags = ["-XX:+UnlockDiagnosticVMOptions", *ONLY_HOT, *shaping, *others]
    core = crash(jdk, tmp_path / "crash", "Compiling", flags=flags).core
    shown = ask("replay", core, "--bundle", bundle)
    assert "may differ without -XX:CompileCommandFile" in shown.stderr
    kept, left_out = (
        (bundle / name).read_text().splitlines() for name in ("flags.txt", "flags-left-out.txt")
    )
    assert set(shaping) <= set(kept) and set(others) <= set(left_out) - set(kept)
    assert all(option in shown.stdout for option in others)

    run = answer("replay", core, "--run")["run"]
    assert run["reproduced"] is True and message in run["replayed_crash"]["message"]
    assert message in run_script(bundle, jdk).stdout

    older = vms.jdk(21)
    refused = run_script(bundle, older)
    assert refused.returncode == 1 and refused.stdout == ""
    assert "from JDK 25" in refused.stderr and "is JDK 21" in refused.stderr
    refused = ask("replay", core, "--run", "--jdk", older.home)
    assert refused.status == 1 and "is JDK 21" in refused.stderr


def test_an_abort_that_takes_inlining_comes_back(tmp_path):
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+AbortVMOnCompilationFailure"]
    flags += ["-XX:MaxNodeLimit=2000", "-XX:NodeLimitFudgeFactor=100", "-Xmx96m"]
    jdk, sources = vms.jdk(21), [PROGRAMS / "Crash.java", PROGRAMS / "Heap.java"]
    crashed = crash(jdk, tmp_path, "Service", 50, 0, *sources, flags=flags)
    assert " inline " not in crashed.replay.read_text().rpartition("\ncompile ")[2]
    shown = ask("replay", crashed.core, "--run")
    assert "the crash came back" in shown.stdout and "inferred" in shown.stderr


def signal(function, offset, name="SIGSEGV"):
    return Fault(name, function=function, offset=offset)


def error(message, source):
    return Fault(None, message, source)


@pytest.mark.parametrize(
    ("first", "second", "in_one_build", "in_two_builds"),
    [
        (signal("A::f", 16), signal("A::f", 32), False, True),
        (signal("A::f", 16), signal("B::g", 16), True, False),
        (signal(None, 16), signal(None, 16), True, None),
        (signal("A::f", 16), signal("A::f", 16, "SIGBUS"), False, False),
        (signal("A::f", 16), error("failed", "a.cpp:1"), False, False),
        (error("c2 (24) at 0x1f", "a.cpp:1"), error("c2 (1) at 0x2e", "a.cpp:2"), False, True),
        (error("out of nodes", "a.cpp:1"), error("out of stack", "a.cpp:1"), False, False),
        (error("Saw E: ******", "a.cpp:1"), error("Saw E: secret", "a.cpp:1"), True, True),
    ],
)
def test_what_counts_as_the_same_crash(first, second, in_one_build, in_two_builds):
    assert is_same(first, second, is_same_build=True) is in_one_build
    assert is_same(first, second, is_same_build=False) is in_two_builds
