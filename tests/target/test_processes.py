"""Processes as people really run them."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

import sa
from sa.target import elf
from tests.harness import vms
from tests.harness.answers import answer
from tests.harness.hangs import settle
from tests.harness.java import SMALL, compiled
from tests.harness.namespaces import in_own_pid_namespace, unshare
from tests.harness.targets import (
    TIER_3,
    check_counts,
    check_every_layer,
    counts,
    counts_command,
    embedder,
    movable_jdk,
    started,
)

LOCAL_FUNCTION = "_ZN7Threads9create_vmEP14JavaVMInitArgsPb"  # which only .symtab names


def objcopy(*arguments):
    subprocess.run([vms.tool("objcopy"), *arguments], check=True)


def has_full_symbols(pid, **hints):
    with sa.attach(pid, **hints) as vm:
        symbols = vm.libjvm.symbols
        assert symbols.address_of("JNI_CreateJavaVM") == vm.libjvm.exports["JNI_CreateJavaVM"]
        found = symbols.address_of(LOCAL_FUNCTION)
        assert symbols.is_stripped == (found is None)
        return bool(found and symbols.at(found + 1).name == LOCAL_FUNCTION)


@in_own_pid_namespace
def test_a_container_with_a_jdk_of_its_own(tmp_path):
    jdk, inside = vms.jdk(21), tmp_path / "opt"
    inside.mkdir()
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    java = counts_command(vms.Jdk(21, inside))
    with started(
        [*unshare(), "sh", "-c", script, "sh", jdk.home, inside, *java], tmp_path
    ) as outer:
        (child,) = psutil.Process(outer.pid).children()
        settle(child.pid)
        assert not list(inside.iterdir())
        check_every_layer(child.pid)
        assert has_full_symbols(child.pid)
        with sa.attach(child.pid) as vm:
            assert vm.libjvm.path.startswith(str(inside)) and vm.target.inner_pid == 1
            natives = {thread.tid: thread.host_tid for thread in vm.target.threads()}
            assert natives[1] == child.pid
            assert {thread.tid for thread in vm.threads()} <= natives.keys()
        (listed,) = sa.processes()
        assert (listed.pid, listed.inner_pid, listed.main) == (child.pid, 1, "Counts")
        outer.pid = child.pid
        check_every_layer(outer.gcore())  # whose thread ids are the host's


def test_a_jdk_that_is_upgraded_and_then_removed(tmp_path):
    jdk = movable_jdk(vms.jdk(21), tmp_path / "Program Files" / "jdk 21")
    with counts(jdk, tmp_path) as java:
        check_counts(java.pid)
        libjvm = jdk.libjvm
        libjvm.unlink()
        shutil.copy(vms.jdk(17).libjvm, libjvm)
        check_every_layer(java.pid)
        with sa.attach(java.pid) as vm:
            file = vm.libjvm.file  # root can still open the old one
            assert not file or Path(file).read_bytes() == vms.jdk(21).libjvm.read_bytes()
        shutil.rmtree(jdk.home)
        check_counts(java.pid)
        assert has_full_symbols(java.pid, jdk=vms.jdk(21).home)
        check_counts(java.kernel_core())


def test_an_embedded_jvm_whose_first_thread_has_ended(tmp_path):
    options = [*SMALL, *TIER_3, f"-Djava.class.path={compiled('Counts')}"]
    with started([embedder(tmp_path), vms.jdk(17).libjvm, "Counts", *options], tmp_path) as host:
        check_every_layer(host.pid)
        assert answer("info", host.pid)["version"].startswith("17")


def test_a_jlink_image_and_a_thread_id(tmp_path):
    image = vms.CACHE / "vms" / "jlink21"
    if not image.exists():
        jlink = [vms.jdk(21).tool("jlink"), "-J-XX:TieredStopAtLevel=1", "--output", tmp_path / "i"]
        subprocess.run([*jlink, "--add-modules", "java.base"], check=True)
        shutil.move(tmp_path / "i", image)
    with counts(vms.Jdk(21, image), tmp_path) as java:
        tid = next(it.id for it in psutil.Process(java.pid).threads() if it.id != java.pid)
        check_every_layer(tid)
        assert answer("info", tid)["pid"] == java.pid != tid


def test_a_stripped_libjvm_and_its_debug_link(tmp_path):
    jdk = movable_jdk(vms.jdk(21), tmp_path / "jdk")
    libjvm, debug = jdk.libjvm, tmp_path / "libjvm.debuginfo"
    objcopy("--only-keep-debug", libjvm, debug)
    objcopy("--strip-all", "-R", ".gnu_debuglink", libjvm)
    objcopy(f"--add-gnu-debuglink={debug}", libjvm)
    with counts(jdk, tmp_path) as java:
        assert not has_full_symbols(java.pid)
        check_every_layer(java.pid)
        shutil.copy(vms.jdk(25).libjvm, libjvm.with_name(debug.name))
        assert not has_full_symbols(java.pid)
        shutil.copy(debug, libjvm.parent)
        assert has_full_symbols(java.pid)


def test_a_debug_file_by_build_id_when_the_library_is_gone(tmp_path):
    jdk = movable_jdk(vms.jdk(8), tmp_path / "jdk")
    with counts(jdk, tmp_path) as java, sa.attach(java.pid) as vm:
        build_id = vm.libjvm.build_id.hex()
        expected = vm.libjvm.symbols.address_of(LOCAL_FUNCTION)
        Path(f"/proc/{java.pid}/coredump_filter").write_text("0x3f")
        core = java.kernel_core()
    debug = tmp_path / "root/usr/lib/debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    jdk.libjvm.rename(debug)
    with sa.open_core(core, sysroot=tmp_path / "root") as vm:
        assert vm.libjvm.file is None
        assert expected and vm.libjvm.symbols.address_of(LOCAL_FUNCTION) == expected


def test_a_dynamic_section_that_is_not_relocated(tmp_path):
    """musl leaves it as it is in the file, so the test puts that back in its own JVM."""
    with counts(vms.jdk(21), tmp_path) as java:
        with sa.attach(java.pid) as vm:
            (dynamic,) = vm.libjvm.image.of_type(elf.PT_DYNAMIC)
            address = vm.libjvm.bias + dynamic.vaddr
            pristine = vm.libjvm.image.read(dynamic.vaddr, dynamic.filesz)
            assert elf.parse_tags(pristine)[elf.DT_STRTAB] < vm.libjvm.base
        with open(f"/proc/{java.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), pristine, address)
        check_counts(java.pid)


def test_bulk_reads_equal_the_file(tmp_path):
    with counts(vms.jdk(21), tmp_path) as java, sa.attach(java.pid) as vm:
        start, size = vm.libjvm.base, 1 << 20
        assert vm.target.view(start, size) == vms.jdk(21).libjvm.read_bytes()[:size]
        with pytest.raises(sa.SaError, match="not mapped"):
            vm.target.view(4096, size)
