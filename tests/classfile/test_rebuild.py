import os
import re
import subprocess
import zipfile

import pytest

import sa
from tests.classfile.javap import QUICK, details, javap, members
from tests.harness import vms
from tests.harness.cli import sa_json
from tests.harness.java import PROGRAMS, compiled
from tests.harness.rest import resting

# SA_TEST_EVERY_CLASS=1 gives every class of javac to javap, and not a sample.
STRIDE = 1 if os.environ.get("SA_TEST_EVERY_CLASS") else 20


def java(jdk, *arguments):
    command = [jdk.tool("java"), *QUICK, "-XX:+SuppressFatalErrorMessage", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_same_attributes(jdk, original, rebuilt):
    files = sorted(path.name for path in rebuilt.glob("[A-Z]*.class"))  # no proxies
    listings = (javap(jdk, "-v", *(root / name for name in files)) for root in (original, rebuilt))
    before, after = (re.split(r"(?m)^(?=Classfile )", listing) for listing in listings)
    for theirs, ours in zip(before, after, strict=True):
        assert details(ours) == details(theirs)
    return files


def test_every_attribute_survives_and_the_program_runs_the_same(jdk, tmp_path):
    classes = compiled("Attributes", options=("-parameters",))
    with resting(jdk, "Attributes", folder=tmp_path / "vm", classes=classes) as program:
        target = program.target("kernel" if jdk.release in (8, 21) else "live")
        sa_json("dumpclass", target, "--loader", "application", "-o", tmp_path / "out")
    files = assert_same_attributes(jdk, classes, tmp_path / "out")
    assert {"Attributes.class", "Attributes$Partial.class", "Attributes$Unlinked.class"} < {*files}
    report = java(jdk, "-Xverify:all", "-cp", tmp_path / "out", "Attributes", "once")
    assert report.splitlines() == program.output[:1]


def test_a_redefined_class_is_written_as_it_is_now(jdk, tmp_path):
    """Other compiler options give another constant pool, which the VM merges with the old one."""
    original = compiled("Attributes", options=("-parameters",)) / "Attributes.class"
    (tmp_path / "new.class").write_bytes(original.read_bytes().replace(b"\0\5class", b"\0\5fresh"))
    with zipfile.ZipFile(tmp_path / "agent.jar", "w") as agent:
        manifest = "Premain-Class: Redefiner\nCan-Redefine-Classes: true\n"
        agent.writestr("META-INF/MANIFEST.MF", manifest)
        agent.write(compiled("Redefiner") / "Redefiner.class", "Redefiner.class")
    flags = [f"-javaagent:{tmp_path}/agent.jar={tmp_path}/new.class"]
    with resting(jdk, "Attributes", folder=tmp_path, flags=flags) as it, sa.attach(it.pid) as vm:
        vm.dump_classes(tmp_path / "out.jar", loader="application")
    report = java(jdk, "-Xverify:all", "-cp", tmp_path / "out.jar", "Attributes", "once")
    assert "fresh" in report and report.splitlines() == it.output[:1]


def test_nests_records_and_sealed_classes(jdk, tmp_path):
    if jdk.release < 17:
        pytest.skip("records and sealed classes came later")
    classes = compiled("Records", jdk=vms.jdk(17))
    with resting(jdk, "Records", folder=tmp_path, classes=classes) as it, sa.attach(it.pid) as vm:
        vm.dump_classes(tmp_path / "out", "Records*")
    assert len(assert_same_attributes(jdk, classes, tmp_path / "out")) == 6


@pytest.fixture(scope="module")
def javac(jdk, scratch):
    """A jar of every class of a JVM that has run javac, and their names."""
    folder = scratch()
    arguments = (2, 0, PROGRAMS / "Attributes.java")
    flags = [*QUICK, "-Dfile.encoding=UTF-8"]
    if jdk.release == 17:
        flags.append("-Xverify:none")  # then the VM drops the stack maps of javac too
    with resting(jdk, "Service", *map(str, arguments), folder=folder, flags=flags) as service:
        rows = sa_json("dumpclass", service.pid, "-o", folder / "all.jar")["classes"]
    assert len(rows) > 1500
    return folder / "all.jar", [row["name"] for row in rows]


def patches(jdk, jar):
    """Options that make a JVM take the classes of the jar in place of its own."""
    if jdk.release == 8:
        return [f"-Xbootclasspath/p:{jar}:{jdk.home}/lib/tools.jar"]
    command = [jdk.tool("jimage"), f"-J{QUICK[0]}", "list", jdk.home / "lib" / "modules"]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    options = ["-Xlog:disable"]  # the flight recorder remarks on classes that it changed before
    with zipfile.ZipFile(jar) as archive:
        for module, *files in map(str.split, listing.split("Module: ")[1:]):
            packages = {file.rpartition("/")[0] for file in files if file.endswith(".class")} - {""}
            if ours := [n for n in archive.namelist() if n.rpartition("/")[0] in packages]:
                archive.extractall(jar.parent / module, ours)
                options += ["--patch-module", f"{module}={jar.parent / module}"]
    return options


@pytest.mark.no_cover
def test_every_class_of_a_warm_javac_passes_the_verifier(jdk, javac):
    jar, names = javac
    (jar.parent / "names").write_text("\n".join(names))
    options = [*patches(jdk, jar), "-Xverify:all", "-Xshare:off", "-cp", compiled("Verify")]
    assert java(jdk, *options, "Verify", jar.parent / "names", jar) == f"LINKED {len(names)}\n"


def test_javap_shows_the_same_instructions(jdk, javac, tmp_path):
    jar, names = javac
    generated = re.compile(
        r"Service$|.*(\$Proxy|Generated\w+Accessor|\$Species_|\$Holder$|\.event\.)"
    )
    names = [name for name in names if not generated.match(name)][::STRIDE]
    with zipfile.ZipFile(jar) as archive:
        files = [archive.extract(f"{name.replace('.', '/')}.class", tmp_path) for name in names]
    path = ("-cp", jdk.home / "lib" / "tools.jar") if jdk.release == 8 else ()
    theirs, ours = members(javap(jdk, "-c", *path, *names)), members(javap(jdk, "-c", *files))
    assert len(ours) == len(names) > 70
    for name, original, rebuilt in zip(names, theirs, ours, strict=True):
        assert rebuilt == original, name
