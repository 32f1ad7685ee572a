"""Replay files for methods that are compiled already, held against the VM's DumpReplay files."""

import os
import re
import shutil
import subprocess
import zipfile

import pytest

import sa
from tests.harness import vms
from tests.harness.cli import ENV, refusal, run_sa, sa_json
from tests.harness.java import PROGRAMS, TIMEOUT, compiled
from tests.harness.replays import end_if_refused, inlinees, records, replay_in
from tests.harness.rest import resting

QUIET = (
    "-Xbatch",
    "-XX:+UseSerialGC",
    "-XX:CompileCommand=exclude,Compiling::main",
    "-XX:CompileCommand=exclude,Compiling::restAfter",
)
DUMP = ("-XX:+UnlockDiagnosticVMOptions", "-XX:CompileCommand=option,*::*,DumpReplay")
INITIALIZED = ("-XX:+UseSerialGC", "-XX:ReplaySuppressInitializers=0")
# SA_TEST_LARGEST=100 is the full measure of docs/benchmarks.md; run it with `pytest -s`.
LARGEST = int(os.environ.get("SA_TEST_LARGEST", "20"))
IS_MEASURED = LARGEST > 50


@pytest.fixture(scope="module")
def program(jdk, scratch):
    with resting(jdk, "Compiling", folder=scratch(), flags=(*QUIET, *DUMP)) as java:
        yield java


def dumped(java, compile_id):
    (path,) = java.folder.glob(f"replay_pid*_compid{compile_id}.log")
    return path.read_text(errors="replace")


def shape(profile):
    """A ciMethodData line without what drifts: its size, and which classes it names where."""
    cells = profile.index("data")
    return profile[3], profile[cells + 1], profile[cells + 2 + int(profile[cells + 1]) :]


@pytest.mark.parametrize("kind", ["live", "gcore"])
def test_records_agree_with_the_vms_own(program, kind):
    end_if_refused(program.jdk, program.pid, "--method", "Compiling.hot")
    answer = sa_json("replay", program.target(kind), "--method", "Compiling.hot")
    ours, theirs = answer["replay"], dumped(program, answer["id"])
    assert ours.startswith("# A reconstruction") and answer["tier"] == 4
    assert inlinees(ours) == inlinees(theirs)
    assert {"silent", "constant"} <= {name for _, _, name, _ in inlinees(ours)}
    classes, their_classes = (records(each, "ciInstanceKlass") for each in (ours, theirs))
    for name in ("Compiling$Square", "Compiling$Circle"):
        assert classes[name,] == their_classes[name,]
    # The constants of its overpass methods are listed in the order that a replay will give them.
    assert sorted(classes["Compiling$Shape",]) == sorted(their_classes["Compiling$Shape",])
    assert classes["Compiling",][:3] == their_classes["Compiling",][:3]
    for kind in ("ciMethod", "ciMethodData"):
        own = {key for key in records(theirs, kind) if key[0].startswith("Compiling")}
        assert own and own <= records(ours, kind).keys()
    hot = ("Compiling", "hot", "(I)I")
    profile, their_profile = (records(each, "ciMethodData")[hot] for each in (ours, theirs))
    assert profile[:2] == their_profile[:2] and shape(profile) == shape(their_profile)
    assert records(ours, "ciMethod")[hot][:4] == records(theirs, "ciMethod")[hot][:4]


def test_osr_and_c1(program, jdk, tmp_path):
    end_if_refused(jdk, program.pid, "--method", "Compiling.loop")
    osr = sa_json("replay", program.pid, "--method", "Compiling.loop")
    c1 = sa_json("replay", program.pid, "--method", "Compiling.warm")
    assert re.search(r"^compile Compiling loop \(\)V 2 4 inline", osr["replay"], re.M)
    assert inlinees(osr["replay"]) == inlinees(dumped(program, osr["id"]))
    assert c1["replay"].endswith("compile Compiling warm (I)I -1 3\n")
    assert sa_json("replay", program.pid, "--compile-id", c1["id"])["replay"] == c1["replay"]
    if jdk.release >= 21:
        for answer in (osr, c1):
            run = sa_json("replay", program.pid, "--compile-id", answer["id"], "--run")["run"]
            assert abs(run["replayed_size"] / run["original_size"] - 1) < 0.25
            assert run["missing"] == []


def test_what_cannot_be_chosen(program):
    assert "--compile-id" in refusal("replay", program.pid, "--method", "Compiling.*")
    assert "no compiled code" in refusal("replay", program.pid, "--method", "Compiling.main")
    assert "compile id 999999" in refusal("replay", program.pid, "--compile-id", 999999)


def test_an_older_product_build_cannot_run_it(tmp_path):
    with resting(vms.jdk(17), "Compiling", folder=tmp_path, flags=QUIET) as java:
        command = ("replay", java.pid, "--method", "Compiling.hot", "--bundle", tmp_path / "bundle")
        assert "21" in refusal(*command, "--run")
    env = {**ENV, "JAVA_HOME": str(java.jdk.home)}
    done = subprocess.run([tmp_path / "bundle/run.sh"], env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "cannot replay" in done.stderr


@pytest.mark.parametrize("release", [21, 25])
def test_a_bundle_replays_after_the_classes_are_deleted(release, tmp_path):
    jdk, classes, bundle = vms.jdk(release), tmp_path / "classes", tmp_path / "a bundle"
    shutil.copytree(compiled("Compiling"), classes)
    flags = (*QUIET, "-XX:MaxInlineLevel=12", "-XX:OnError=touch pwned", "-Dpassword=hunter2")
    with resting(jdk, "Compiling", folder=tmp_path / "vm", classes=classes, flags=flags) as java:
        core = java.kernel_core()
    shutil.rmtree(classes)
    command = ("replay", core, "--method", "Compiling.hot", "--bundle", bundle)
    answer = sa_json(*command, "--run-initializers")
    run = answer["run"]
    assert ["Compiling.TWICE" in each for each in answer["warnings"]] == [True]
    assert run["same_inline_tree"] and abs(run["replayed_size"] / run["original_size"] - 1) < 0.25
    assert "Compiling$Circle.class" in zipfile.ZipFile(bundle / "classes.jar").namelist()
    options = (bundle / "flags.txt").read_text()
    assert "MaxInlineLevel=12" in options
    assert not re.search("OnError|hunter2", options)
    script = [bundle / "run.sh", "--run-initializers", "-XX:+PrintInlining", "-Xlog:cds"]
    env = {**ENV, "JAVA_HOME": str(jdk.home)}
    done = subprocess.run(script, env=env, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0 and re.search(r"4 +Compiling::hot", done.stdout)
    assert "Compiling::constant" in done.stdout and "Compiling$Circle::area" in done.stdout
    assert "Error" not in done.stdout
    # The order of Shape's overpasses is certain only with the archive below all that malloc gives.
    assert re.search(r"Mapped static +region #0 at base 0x00000008", done.stdout)
    assert "--force" in refusal(*command)
    run_sa(*command, "--force")


def test_a_switch_on_types_replays(tmp_path):
    jdk = vms.jdk(21)
    classes, flags = compiled("Switching", jdk=jdk), ("-Xbatch", "-XX:+UseSerialGC")
    with resting(jdk, "Switching", folder=tmp_path, flags=flags, classes=classes) as java:
        text = run_sa("replay", java.pid, "--method", "Switching.hot").stdout
    replayed = replay_in(jdk, text, tmp_path / "replay", classes)
    assert replayed.errors == []
    assert {"off", "percent"} <= {name for _, _, name, _ in replayed.inlinees}


def test_two_loaders_with_one_class_name_keep_both(tmp_path):
    jdk, bundle = vms.jdk(21), tmp_path / "bundle"
    with resting(jdk, "TwoLoaders", folder=tmp_path, flags=["-Xbatch"]) as java:
        command = ("replay", java.pid, "--method", "TwoLoaders.hot", "--bundle", bundle)
        answer = sa_json(*command, status=3)
    names = zipfile.ZipFile(bundle / "classes.jar").namelist()
    assert len([name for name in names if name.endswith("TwoLoaders$Plugin.class")]) == 2
    assert "two loaders" in answer["warnings"][0]


def real_program(name):
    if name == "javac":
        sources = [PROGRAMS / f"{each}.java" for each in ("Crash", "Heap", "Service", "Counts")]
        return "Service", (60 if IS_MEASURED else 4, 0, *sources), compiled("Service")
    jar = "/usr/share/java/js.jar"
    if not os.path.exists(jar):
        vms.missing("Debian's rhino")
    script = (PROGRAMS / "busy.js", 400 if IS_MEASURED else 40)
    return "org.mozilla.javascript.tools.shell.Main", ("-opt", "-1", *script), jar


def largest_code(vm):
    c2 = [each for each in vm.nmethods(inlined=False) if (each.tier, each.state) == (4, "in_use")]
    return sorted(c2, key=lambda each: -each.code_size)[:LARGEST]


def is_close(replayed, code):
    return abs(replayed.size / code.sizes.instructions - 1) <= 0.25


@pytest.mark.parametrize("name", ["javac", "rhino"])
@pytest.mark.parametrize("release", [21, 25])
@pytest.mark.no_cover
def test_the_largest_methods_of_a_real_program_replay(release, name, tmp_path):
    """With -Xbatch the VM compiles the same methods in each run, so a few are no random draw."""
    jdk = vms.jdk(release)
    main, arguments, classes = real_program(name)
    flags = ("-Xmx128m", "-XX:ReservedCodeCacheSize=64m", "-XX:+UseSerialGC")
    flags += DUMP if IS_MEASURED else ("-Xbatch",)
    options = {"folder": tmp_path / "vm", "flags": flags, "classes": classes, "env": {}}
    with resting(jdk, main, *arguments, **options) as java:
        core = java.kernel_core()

    def replayed(text, folder):
        return replay_in(jdk, text, tmp_path / folder, classes, INITIALIZED)

    with sa.open_core(core) as vm:
        codes = largest_code(vm)
        ours = [replayed(vm.replay(compile_id=it.id).text, f"sa{it.id}") for it in codes]
    assert [each.errors for each in ours] == [[]] * LARGEST
    assert sum(map(is_close, ours, codes)) >= 0.75 * LARGEST
    if IS_MEASURED:
        files = [dumped(java, code.id) for code in codes]
        theirs = [replayed(text, f"vm{number}") for number, text in enumerate(files)]
        good = {}
        for writer, replays in {"sa": ours, "vm": theirs}.items():
            good[writer] = sum(
                is_close(replay, code) and len(replay.inlinees & tree) >= 0.9 * len(tree)
                for replay, code, tree in zip(replays, codes, map(inlinees, files), strict=True)
            )
            parsed = sum(not each.errors for each in replays)
            print(release, name, writer, "parsed:", parsed, "close:", good[writer])
        # The few very largest methods are the hardest, so the rate holds for the full hundred only.
        assert LARGEST < 100 or good["sa"] >= 85
