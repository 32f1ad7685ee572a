"""A core opens as it arrives. The archives are made by the tools that people use."""

import base64
import bz2
import gzip
import lzma
import shlex
import subprocess
import sys
import zipfile

import pytest
import zstandard

import sa
from sa.target.core_file import core_content
from tests.harness.cli import ENV, SA
from tests.harness.java import ROOT, TIMEOUT

CORE = lzma.decompress((ROOT / "fixtures" / "c2-crash.core").read_bytes())
HS_ERR = b"#\n# A fatal error has been detected by the Java Runtime Environment:\n#\n"


@pytest.fixture
def case(tmp_path):
    """A folder as support gets it: the core among other files, some of them damaged."""
    (folder := tmp_path / "case").mkdir()
    (folder / "core 1").write_bytes(CORE)
    (folder / "hs_err.log").write_bytes(HS_ERR)
    (folder / "app.log.gz").write_bytes(b"\x1f\x8b" + bytes(30))
    (folder / "empty").touch()
    (folder / "link").symlink_to("hs_err.log")
    with open(sys.executable, "rb") as program:
        (folder / "java").write_bytes(program.read(10_000))
    return tmp_path


def shell(command, folder):
    sa_function = f'sa() {{ {shlex.join(SA)} "$@"; }}; '
    python = f'zip() {{ {shlex.quote(sys.executable)} -m zipfile -c "$@"; }}; '
    command = ["bash", "-c", sa_function + python + command]
    return subprocess.run(
        command, cwd=folder, env=ENV, capture_output=True, text=True, timeout=TIMEOUT
    )


def refusal(path):
    with pytest.raises(sa.SaError) as raised:
        core_content(path)
    return str(raised.value)


@pytest.mark.parametrize(
    "command",
    [
        "tar -cf sent case",
        "tar --format=pax -cf - case | gzip -1 >sent",
        "fallocate -d case/core*; tar -Scf sent case",
        "gzip -1 case/core*; tar -cf sent case",
        "zip sent case",
        "zip inner.zip case; tar -cf sent inner.zip",
        "tar -cf - case | gzip -1 >inner.tgz; zip sent inner.tgz",
    ],
)
def test_in_an_archive(command, case):
    shell(command, case).check_returncode()
    with sa.collect_notices() as notices:
        assert core_content(case / "sent")[:] == CORE
    assert not notices


def apport(lines):
    head = b"ProblemType: Crash\nProcMaps:\n CoreDump: base64\nSignal: 6\nCoreDump: base64\n"
    return head + b"".join(b" %s\n" % base64.b64encode(it) for it in lines) + b"Title: java\n"


def test_in_an_apport_report(tmp_path):
    packed, path = gzip.compress(CORE, 1), tmp_path / "java.crash"
    lines = [packed[:10], *(packed[at : at + 100_001] for at in range(10, len(packed), 100_001))]
    for content in (apport(lines), apport([packed]), apport([zstandard.compress(CORE)])):
        path.write_bytes(content)
        assert core_content(path)[:] == CORE
    path.write_bytes(b"ProblemType: Crash\nSignal: 6\n")
    assert "is an apport report without a core" in refusal(path)


@pytest.mark.parametrize(
    "command",
    [
        "cat case/core* | sa ci -",
        "sa ci - <case/core*",
        "zip sent case; cat sent | sa ci /dev/stdin",
        "sa ci <(sleep 2.5; tar -cf - case)",
    ],
)
def test_from_a_pipe(command, case):
    done = shell(command, case)
    assert (done.returncode, done.stderr) == (0, "") and "Crash.hot" in done.stdout


def test_a_pipe_with_nothing_in_it(tmp_path):
    done = shell("true | sa info -", tmp_path)
    assert done.returncode == 1 and "nothing was written to /dev/stdin" in done.stderr


def test_an_archive_with_several_cores_or_none(case):
    shell("cp case/core* case/other; tar -cf two case; tar -cf none case/{hs_err.log,java}", case)
    assert all(each in refusal(case / "two") for each in ("2 cores", "case/core 1", "case/other"))
    assert "no core was found" in refusal(case / "none")
    assert "case/hs_err.log in" in refusal(case / "none")


def test_an_archive_that_is_cut_short_or_damaged(case):
    shell("tar -cf cut case/core*; truncate -s -200000 cut; zip cut.zip case", case)
    with sa.collect_notices() as notices:
        left = core_content(case / "cut")[:]
    assert not notices and CORE.startswith(left) and len(left) > len(CORE) - 300_000
    (case / "cut.zip").write_bytes((case / "cut.zip").read_bytes()[:-500])
    assert "cannot be unpacked" in refusal(case / "cut.zip")
    with zipfile.ZipFile(case / "bad.zip", "w") as archive:
        archive.writestr("core", CORE)
    damaged = bytearray((case / "bad.zip").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (case / "bad.zip").write_bytes(damaged)
    with sa.collect_notices() as notices:
        core_content(case / "bad.zip")
    assert isinstance(notices[0], sa.Incomplete) and "is damaged" in str(notices[0])


def test_packing_without_end(tmp_path):
    content = b"x"
    for _ in range(20):
        content = gzip.compress(content)
    (tmp_path / "sent").write_bytes(content)
    assert "more than the limit of 8 times" in refusal(tmp_path / "sent")


@pytest.mark.parametrize(
    ("content", "name", "remedy"),
    [
        (HS_ERR, "an hs_err file", "core of that crash"),
        (b"#\n# There is insufficient memory for the Java Runtime", "an hs_err file", "core"),
        (b"JAVA PROFILE 1.0.2\0", "an HPROF heap dump", "Eclipse MAT"),
        (b"FLR\0\0\2\0\1", "a JFR recording", "jfr print"),
    ],
)
def test_what_else_a_jvm_writes_is_named(content, name, remedy, tmp_path):
    for pack in (bytes, gzip.compress, bz2.compress):
        (tmp_path / "sent").write_bytes(pack(content))
        assert f"is {name}, not a core" in refusal(tmp_path / "sent")
        assert remedy in refusal(tmp_path / "sent")
