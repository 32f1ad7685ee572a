"""Cores as people really bring them."""

import gzip
import lzma
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import lz4.frame
import pytest
import zstandard

import sa
from sa.target import elf
from sa.target.core import Core
from sa.target.space import FileHints
from tests.harness import foreign, vms
from tests.harness.answers import ask
from tests.harness.cli import ENV, SA, refusal
from tests.harness.java import ROOT
from tests.harness.targets import (
    TIER_3,
    check_counts,
    check_every_layer,
    check_profile_and_replay,
    counts,
    movable_jdk,
)

TINY = ("-XX:+UseSerialGC", "-Xmx8m")


class Cores(NamedTuple):
    kernel: Path
    gcore: Path | None
    jdk: vms.Jdk  # which has moved since


def take_cores(jdk, folder, dump_filter=None, *flags, with_gcore=False):
    copy = movable_jdk(jdk, folder / "jdk")
    with counts(copy, folder, *TINY, *flags) as java:
        if dump_filter:
            Path(f"/proc/{java.pid}/coredump_filter").write_text(dump_filter)
        gcore = java.gcore() if with_gcore else None
        kernel = java.kernel_core()
    return Cores(kernel, gcore, copy._replace(home=copy.home.rename(folder / "moved")))


@pytest.fixture(scope="module")
def cores(scratch):
    return take_cores(vms.jdk(21), scratch(), with_gcore=True)


@pytest.fixture(scope="module")
def lean(scratch):
    """This JDK 17 has no build id, and leaves part of its CDS archive unchanged."""
    unmoved = ("-XX:+UnlockDiagnosticVMOptions", "-XX:ArchiveRelocationMode=0", "-Xshare:on")
    return take_cores(vms.jdk(17), scratch(), "0x33", *unmoved)


@pytest.fixture(scope="module")
def small_core():
    return lzma.decompress((ROOT / "fixtures" / "c2-crash.core").read_bytes())


def sparse_copy(core, path):
    subprocess.run(["cp", "--sparse=always", core, path], check=True)
    return path


def change(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 16]), offset)


def with_more_segments(core, path, extra):
    """The table moves to the end. The kernel, too, counts in a section header if it must."""
    with open(sparse_copy(core, path), "r+b") as file:
        header = elf.parse_header(file.read(elf.HEADER.size))
        old = file.read(header.phnum * elf.SEGMENT.size)
        table = b"".join(elf.SEGMENT.pack(*segment) for segment in extra) + old
        count = len(table) // elf.SEGMENT.size
        end = max(file.seek(0, os.SEEK_END), *(each.offset + each.filesz for each in extra))
        file.seek(end)
        file.write(table + elf.SECTION.pack(*elf.Section(0, 0, 0, 0, 0, 1, 0, count, 0, 0)))
        header = header._replace(phoff=end, phnum=min(count, elf.PN_XNUM), shoff=end + len(table))
        file.seek(0)
        file.write(elf.HEADER.pack(*header._replace(shnum=1, shentsize=elf.SECTION.size)))
    return path


def test_a_default_core_needs_no_jdk_and_reads_no_other_build(cores):
    check_every_layer(cores.kernel)
    with sa.open_core(cores.gcore, jdk=vms.jdk(25).home) as vm:
        assert vm.libjvm.file is None and vm.libjvm.symbols.is_stripped
        assert vm.methods("Counts.warm")[0].invocation_count == 100_000
    with sa.open_core(cores.kernel, jdk=vms.jdk(21).home) as vm:
        assert vm.libjvm.file == str(vms.jdk(21).libjvm)


def test_filter_0x33_takes_the_rest_from_the_right_jdk(jdk, tmp_path):
    cores = take_cores(jdk, tmp_path, "0x33", with_gcore=jdk.release in (8, 21))
    assert "libjvm.so, and that file was not found. Name the JDK" in refusal("flags", cores.kernel)
    check_counts(cores.kernel, "--jdk", cores.jdk.home)
    inside = Path(f"{tmp_path}/root{tmp_path}/jdk")
    inside.parent.mkdir(parents=True)
    cores.jdk.home.rename(inside)
    check_counts(cores.gcore or cores.kernel, "--sysroot", tmp_path / "root")


def test_a_build_that_differs_in_one_pointer_is_not_read(lean, tmp_path):
    check_every_layer(lean.kernel, "--jdk", lean.jdk.home)
    with sa.open_core(lean.kernel, jdk=lean.jdk.home) as vm:
        image = vm.libjvm.image
        (dynamic,) = image.of_type(elf.PT_DYNAMIC)
        relocations = elf.parse_tags(image.read(dynamic.vaddr, dynamic.filesz))[elf.DT_RELA]
        assert image.build_id is None
    other = movable_jdk(lean.jdk, tmp_path / "jdk")
    change(other.libjvm, relocations + 24 * 50_000 + 16)
    outcome = ask("methods", lean.kernel, "--jdk", other.home)
    assert outcome.status == 1 and f"{other.libjvm} is a different build" in outcome.stderr


def test_a_cds_archive_that_differs_or_is_absent(lean, tmp_path):
    other = movable_jdk(lean.jdk, tmp_path / "jdk")
    archive = other.libjvm.with_name("classes.jsa")
    with sa.open_core(lean.kernel, jdk=lean.jdk.home) as vm:
        parts = [each for each in vm.target.mappings if each.path.endswith(archive.name)]
        omitted = [each for each in parts if not vm.target.held(each.start, each.end)]
    change(archive, max(omitted, key=lambda each: each.end - each.start).offset + 1000)
    outcome = ask("methods", lean.kernel, "Counts.warm", "--jdk", other.home)
    assert outcome.status in (1, 3) and "classes.jsa is a different build" in outcome.stderr
    archive.unlink()
    outcome = ask("methods", lean.kernel, "--jdk", other.home)
    assert outcome.status in (1, 3)
    assert "classes.jsa, and that file was not found. Name the JDK" in outcome.stderr


def test_the_cds_archive_of_jdk_8_is_checked_too(tmp_path):
    jdk, archive = vms.jdk(8), tmp_path / "classes.jsa"
    flags = ("-XX:+UnlockDiagnosticVMOptions", f"-XX:SharedArchiveFile={archive}", *TINY)
    subprocess.run([jdk.tool("java"), *flags, "-Xshare:dump"], check=True, capture_output=True)
    with counts(jdk, tmp_path, *flags, "-Xshare:on") as java:
        core = java.kernel_core()
    check_counts(core)
    with sa.open_core(core) as vm:
        assert vm.methods("java.lang.String.hashCode")
        first = next(each for each in vm.target.mappings if each.path == str(archive))
        assert not vm.target.held(first.start, first.end)
    change(archive, first.offset + 1000)
    outcome = ask("methods", core, "Counts.warm")
    assert outcome.status in (1, 3) and "classes.jsa is a different build" in outcome.stderr


PACKERS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstd": zstandard.compress,
    "lz4": lz4.frame.compress,
}


@pytest.mark.parametrize("kind", PACKERS)
def test_compressed_under_any_name_and_in_several_parts(kind, small_core, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pack, half = PACKERS[kind], len(small_core) // 2
    (path := tmp_path / "core.txt").write_bytes(pack(small_core[:half]) + pack(small_core[half:]))
    with sa.open_core(path) as vm:
        assert vm.compilations()[0].method.name == "hot"
        assert not vm.target.truncation and list(tmp_path.iterdir()) == [path]
    os.truncate(path, path.stat().st_size - 3000)
    with sa.collect_notices():
        assert "is truncated" in Core(path, FileHints()).truncation


def test_unpacking_is_sparse_and_private_and_shows_progress(cores, tmp_path):
    with open(cores.kernel, "rb") as core, open(tmp_path / "core.zst", "wb") as packed:
        zstandard.ZstdCompressor(1).copy_stream(core, packed)
    steps, before = [], set(map(os.path.realpath, Path("/proc/self/fd").iterdir()))
    with sa.watch_progress(lambda *step: steps.append(step)):
        vm = sa.open_core(tmp_path / "core.zst")
    with vm:
        assert vm.methods("Counts.warm")[0].invocation_count == 100_000
        files = [each for each in Path("/proc/self/fd").iterdir() if each.is_file()]
        (status,) = [each.stat() for each in files if os.path.realpath(each) not in before]
    assert (status.st_nlink, status.st_mode & 0o77) == (0, 0)
    assert status.st_size == cores.kernel.stat().st_size > 512 * status.st_blocks
    assert len(steps) > 2 and steps[-1][1] == steps[-1][2]


def test_a_full_disk(tmp_path):
    script = 'mount -t tmpfs -o size=4m none "$TMPDIR" && exec "$@"'
    unshare = [vms.tool("unshare"), "-Urm", "sh", "-c", script, "sh"]
    command = [*unshare, *SA, "methods", ROOT / "fixtures" / "c2-crash.core"]
    done = subprocess.run(command, env={**ENV, "TMPDIR": tmp_path}, capture_output=True, text=True)
    assert done.returncode == 1 and "not enough disk space" in done.stderr, done
    assert "Set TMPDIR" in done.stderr


def test_damage_in_a_compressed_core_is_reported(small_core, tmp_path):
    packed = bytearray(gzip.compress(small_core, 1))
    packed[-6] ^= 1  # in its checksum
    (tmp_path / "core").write_bytes(packed)
    outcome = ask("flags", tmp_path / "core")
    assert outcome.status == 3 and "is damaged" in outcome.stderr


def test_a_truncated_core_gives_what_remains(cores, tmp_path):
    core = sparse_copy(cores.kernel, tmp_path / "core")
    size = core.stat().st_size
    os.truncate(core, size - 50_000)  # of the first thread's stack, which runs no Java code
    outcome = ask("methods", core, "Counts.warm")
    assert outcome.status == 0 and "700,000" in outcome.stdout
    assert f"truncated: 50,000 of its {size:,} bytes" in outcome.stderr
    assert "ulimit -c" in outcome.stderr
    for left in (size // 2, 20_000, 100):
        os.truncate(core, left)
        outcome = ask("methods", core)
        assert (outcome.status, outcome.stderr.count("\n")) == (1, 1)
        assert "is truncated" in outcome.stderr and "ulimit -c" in outcome.stderr


def test_a_gcore_file_that_has_lost_its_notes(cores, tmp_path):
    with sa.open_core(cores.gcore) as vm:
        last = [load for load in vm.target.loads if load.vaddr < vm.libjvm.end + (1 << 20)][-1]
    core = sparse_copy(cores.gcore, tmp_path / "core")
    for size in (core.stat().st_size - 30_000, last.offset + last.filesz):
        os.truncate(core, size)
        check_counts(core)
        outcome = ask("threads", core)
        assert "Counts.main(Counts.java:" in outcome.stdout and "truncated" in outcome.stderr


def test_more_than_65535_segments(cores, tmp_path):
    pages = range(1 << 45, (1 << 45) + 70_000 * 8192, 8192)
    extra = [elf.Segment(elf.PT_LOAD, elf.PF_R, 0, at, 0, 0, 4096, 4096) for at in pages]
    check_counts(with_more_segments(cores.kernel, tmp_path / "core", extra))


def test_30_gigabytes_are_not_read(cores, tmp_path):
    size, offset = 30 << 30, 1 << 30
    extra = [elf.Segment(elf.PT_LOAD, elf.PF_R | elf.PF_W, offset, 1 << 45, 0, size, size, 4096)]
    core = with_more_segments(cores.kernel, tmp_path / "core", extra)
    process = subprocess.Popen([*SA, "methods", core, "Counts.warm"], env=ENV)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0 and usage.ru_minflt + usage.ru_majflt < 50_000


@pytest.mark.parametrize("arch", foreign.ARCHES)
def test_a_core_of_another_processor(arch):
    core = foreign.core(arch, "Counts", flags=TIER_3)
    check_counts(*core.target)
    check_profile_and_replay(*core.target)
    with sa.open_core(core.path, sysroot=core.sysroot) as vm:
        assert vm.target.arch.name == arch
        for thread in vm.target.threads():
            assert "w" in vm.target.mapping_at(thread.registers.sp).permissions
        assert vm.target.module("libc.so.6").file
