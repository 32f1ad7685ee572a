"""A copy of the heap that would not fit is refused. The limits are in a made-up /proc and /sys."""

import os
import tempfile

import pytest

import sa
from sa.target import limits
from tests.heap.planted import planted

MB = 1 << 20


class System:
    """This process and the target are in the cgroups /pod/ours and /pod/theirs."""

    def __init__(self, folder, pid, version):
        self.folder, self.version = folder, version
        self.disk, self.tmpfs = folder / "disk", "/dev/shm"
        device = os.stat(self.tmpfs).st_dev
        kind = "cgroup2 cgroup2 rw" if version == 2 else "cgroup cgroup rw,memory"
        self.write(
            "proc/self/mountinfo",
            f"1 0 0:99 / {folder}/the\\040groups rw shared:1 - {kind}",
            f"2 0 {os.major(device)}:{os.minor(device)} / /dev/shm rw - tmpfs  rw",
        )
        self.disk.mkdir()
        self.set_available(10_000)
        self.join("self", "/pod/ours")
        self.join(pid, "/pod/theirs")

    def write(self, name, *lines):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))

    def join(self, process, group):
        self.write(f"proc/{process}/cgroup", f"{'0:' if self.version == 2 else '4:memory'}:{group}")

    def set_available(self, megabytes):
        self.write("proc/meminfo", "MemTotal: 20480000 kB", f"MemAvailable: {megabytes << 10} kB")

    def limit(self, group, free, cached=0):
        size, used, folder = 1000 * MB, (1000 - free) * MB, f"the groups{group}"
        files = ["active_file 0", f"inactive_file {cached * MB}"]
        if self.version == 2:
            self.write(f"{folder}/memory.max", size)
            self.write(f"{folder}/memory.current", used)
        else:
            files = [f"hierarchical_memory_limit {size}", *(f"total_{each}" for each in files)]
            self.write(f"{folder}/memory.usage_in_bytes", used)
        self.write(f"{folder}/memory.stat", *files)


@pytest.fixture(scope="module")
def vm(scratch):
    """It has from 5 to 20 MB in use."""
    with planted(21, "Serial", scratch()) as java, sa.attach(java.pid) as vm:
        yield vm


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def system(request, vm, tmp_path, monkeypatch):
    made = System(tmp_path, vm.target.pid, request.param)
    monkeypatch.setattr(limits, "PROC", tmp_path / "proc")
    monkeypatch.setattr(tempfile, "tempdir", str(made.disk))
    return made


def test_only_a_shared_limit_counts(vm, system):
    pid = vm.target.pid
    system.limit("/pod/theirs", free=1)
    system.write("the groups/memory.max", "max")
    assert limits.tightest_shared_limit(pid).owner == "the machine"
    system.limit("/pod", free=30, cached=200)
    assert limits.tightest_shared_limit(pid) == ("the cgroup /pod", 1000 * MB, 230 * MB)
    system.join(pid, "/../other")
    assert limits.tightest_shared_limit(pid).owner == "the machine"


def test_no_room_to_work_is_refused_before_any_pause(vm, system, monkeypatch):
    system.limit("/pod", free=30)
    monkeypatch.setattr(vm.target, "paused", None)
    with pytest.raises(sa.SaError, match=r"cgroup /pod.*only 10 of its 1,000 MB.*Run sa outside"):
        vm.histogram(live=True)
    system.limit("/pod", free=900)
    system.set_available(140)
    with pytest.raises(sa.SaError, match="the machine"):
        vm.path_to("Planted.chain")


def test_a_copy_goes_to_a_disk_but_not_to_a_tmpfs(vm, system, monkeypatch):
    used = vm.histogram().used // MB
    system.limit("/pod", free=20 + 32 + used * 3 // 4)  # the spare, the work, and half a copy
    assert vm.dump_heap(system.disk / "dump").objects > 5000
    with (
        tempfile.TemporaryDirectory(dir=system.tmpfs) as folder,
        pytest.raises(sa.SaError, match=r"the file, since .* in memory.*folder on a disk"),
    ):
        vm.dump_heap(f"{folder}/dump")
    monkeypatch.setattr(tempfile, "tempdir", system.tmpfs)
    with pytest.raises(sa.SaError, match=r"a copy of the heap, since /dev/shm.*Set TMPDIR"):
        vm.histogram(live=True)
