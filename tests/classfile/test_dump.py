import os
import random
import re
import stat
import zipfile
from collections import Counter
from pathlib import PurePosixPath

import pytest

import sa
from sa.classfile.paths import class_path
from sa.errors import Damaged
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.rest import resting

ATTEMPTS = int(os.environ.get("SA_TEST_ATTEMPTS", 60))


@pytest.fixture(scope="module")
def program(scratch):
    with resting(vms.jdk(vms.RELEASES[-1]), "Attributes", folder=scratch()) as java:
        yield java


def test_the_classes_are_those_that_the_vm_loaded(jdk, tmp_path):
    with (
        resting(jdk, "Attributes", folder=tmp_path, flags=["-verbose:class"]) as java,
        sa.attach(java.pid) as vm,
    ):
        classes = vm.classes()
        twins = vm.classes("Attributes$Twin")
        lambdas = vm.classes("Attributes$$Lambda*")
    log = "\n".join(java.output)
    logged = set(re.findall(r"(?:\[Loaded|load *\]) ([\w.$]+) (?:from|source:) ", log))
    assert len(logged) > 400 and logged <= {each.name for each in classes}
    by_name = {each.name: each for each in classes}
    assert by_name["java.lang.String"].loader.kind == "boot"
    assert by_name["Attributes"].state == "initialized"
    assert by_name["Attributes$Unlinked"].state == "loaded"
    assert sorted(each.loader.kind for each in twins) == ["application", "other", "other"]
    others = {each.loader for each in twins if each.loader.kind == "other"}
    assert [(each.class_name, each.name) for each in others] == [("Attributes$Definer", None)] * 2
    assert [(it.is_hidden, it.loader) for it in lambdas] == [(True, by_name["Attributes"].loader)]


def test_one_name_in_three_loaders_gives_three_files(program, tmp_path):
    rows = sa_json("dumpclass", program.pid, "Attributes.Twin", "-o", tmp_path / "a.jar")["classes"]
    with zipfile.ZipFile(tmp_path / "a.jar") as jar:
        versions = {name: re.search(rb"twin-\d", jar.read(name))[0] for name in jar.namelist()}
    assert sorted(versions.values()) == [b"twin-0", b"twin-1", b"twin-2"]
    assert versions["Attributes$Twin.class"] == b"twin-0"
    loader = next(row["loader"] for row in rows if row["loader"]["kind"] == "other")
    one = tmp_path / "One.class"
    assert "3 classes match" in refusal("dumpclass", program.pid, "Twin", "-o", one)
    run_sa("dumpclass", program.pid, "Twin", "--loader", hex(loader["id"]), "-o", one)
    assert versions[f"loader.{loader['id']:#x}/Attributes$Twin.class"] in one.read_bytes()


def test_odd_names_stay_text_and_stay_inside(program, tmp_path):
    assert "odd.a\\u001bc\\u000ab" in run_sa("classes", program.pid, "odd.*").stdout
    run_sa("dumpclass", program.pid, "odd.*", cwd=tmp_path)
    files = list(tmp_path.rglob("*.class"))
    assert len(files) == 4 and all(str(file).isprintable() for file in files)
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_nothing_is_written_over_a_file_or_through_a_link(program, tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    for folder in (out, elsewhere):
        folder.mkdir()
    (out / "Attributes$Use.class").write_text("mine")
    assert "--force" in refusal("dumpclass", program.pid, "Attributes*", "-o", out)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    run_sa("dumpclass", program.pid, "Attributes*", "-o", out, "--force")
    assert (out / "Attributes$Use.class").read_bytes().startswith(b"\xca\xfe\xba\xbe")
    (out / "sun").symlink_to(elsewhere)
    assert "is a link" in refusal("dumpclass", program.pid, "sun.*", "-o", out)
    assert not list(elsewhere.iterdir())


def test_names_as_people_paste_them(program):
    typed = [
        "java/util/ArrayList",
        " 'util.ArrayList' ",
        "java/util/ArrayList.class",
        "class java.util.ArrayList",
        "Ljava/util/ArrayList;",
        "java.util.ArrayList<String>",
        "java.base/java.util.ArrayList",
    ]
    with sa.attach(program.pid) as vm:
        for text in typed:
            assert [each.name for each in vm.classes(text)] == ["java.util.ArrayList"], text
    assert "java.util.ArrayList" in refusal("classes", program.pid, "AraysList")
    assert "application" in refusal("classes", program.pid, "--loader", "nobody")
    assert "Attributes$Definer" in run_sa("classes", program.pid, "--loaders").stdout


def test_any_name_gets_a_safe_path_of_its_own():
    rng = random.Random(4)
    pieces = ["/", "..", ".", "\\", "%", "%2E", "a", "\0", "\ud800", "é", "C:", "~", "x" * 200]
    names = {"".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(3000)}
    paths = {class_path(name) for name in names}
    assert len(paths) == len(names)
    for path in paths:
        parts = PurePosixPath(path).parts
        assert "/".join(parts) == path and not {"/", ".."} & set(parts) and "\\" not in path
        assert all(len(part.encode()) <= 255 for part in parts)
    assert class_path("com/acme/Größe$1") == "com/acme/Größe$1.class"


def test_damage_to_a_class_is_never_a_crash(tmp_path, monkeypatch):
    """Each attempt sees one read with a changed byte. Without stack maps, types are inferred."""
    jdk, rng, outcomes = vms.jdk(vms.RELEASES[0]), random.Random(4), Counter()
    with resting(jdk, "Attributes", folder=tmp_path, flags=["-Xverify:none"]) as java:
        core = java.kernel_core()
    with sa.open_core(core) as vm:
        (loaded,) = [each for each in vm.classes(loader="application") if each.name == "Attributes"]
        read, reads, victim = vm.target.read, [0], -1

        def faulty(address, size):
            data = bytearray(read(address, size))
            reads[0] += 1
            if reads[0] == victim and data:
                data[rng.randrange(len(data))] = rng.randrange(256)
            return bytes(data)

        whole = loaded.class_file()
        monkeypatch.setattr(vm.target, "read", faulty)
        assert loaded.class_file() == whole
        for victim in rng.choices(range(1, reads[0]), k=ATTEMPTS):  # noqa: B007
            reads[0] = 0
            try:
                outcomes[loaded.class_file()[:4]] += 1
            except Damaged:
                outcomes["refused"] += 1
    assert outcomes.keys() == {b"\xca\xfe\xba\xbe", "refused"}
