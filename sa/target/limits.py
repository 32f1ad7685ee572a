"""The limits on memory that this process shares with another: its cgroups', and the machine's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROC = Path("/proc")
_IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs", "rootfs")


class MemoryLimit(NamedTuple):
    """A limit past which the kernel kills a process, most likely the largest."""

    owner: str  # for messages: "the machine", or "the cgroup /x"
    size: int
    free: int  # with the cached files that the kernel can drop


class _Mount(NamedTuple):
    device: str
    root: PurePosixPath
    point: Path
    type: str
    options: list[str]


def tightest_shared_limit(pid: int) -> MemoryLimit | None:
    """The one with the least room left. None if the system tells of none."""
    return min([*_of_machine(), *_of_cgroups(pid)], key=lambda limit: limit.free, default=None)


def is_in_memory(folder: str | Path) -> bool:
    """Whether the files in a folder take memory that the kernel cannot get back."""
    device = os.stat(folder).st_dev
    name = f"{os.major(device)}:{os.minor(device)}"
    return any(mount.device == name and mount.type in _IN_MEMORY for mount in _mounts())


def _of_machine() -> Iterator[MemoryLimit]:
    with suppress(OSError, KeyError):
        kilobytes = _numbers(PROC / "meminfo")
        yield MemoryLimit(
            "the machine", kilobytes["MemTotal"] << 10, kilobytes["MemAvailable"] << 10
        )


def _of_cgroups(pid: int) -> Iterator[MemoryLimit]:
    ours, theirs = _memberships("self"), _memberships(str(pid))
    for mount in _mounts():
        controller = {"cgroup": "memory", "cgroup2": ""}.get(mount.type)
        if controller not in ours or controller not in theirs:
            continue
        if controller and controller not in mount.options:
            continue
        # A cgroup outside this process's namespace starts with "/..".
        if ".." in (other := theirs[controller]).parts:
            continue
        for group in (ours[controller], *ours[controller].parents):
            if other.is_relative_to(group) and group.is_relative_to(mount.root):
                with suppress(OSError, KeyError, ValueError):  # it has no limit
                    folder = mount.point / group.relative_to(mount.root)
                    size, used = _version_1(folder) if controller else _version_2(folder)
                    yield MemoryLimit(f"the cgroup {group}", size, max(size - used, 0))


def _version_1(folder: Path) -> tuple[int, int]:
    stat = _numbers(folder / "memory.stat")
    cached = stat["total_active_file"] + stat["total_inactive_file"]
    used = int((folder / "memory.usage_in_bytes").read_text())
    return stat["hierarchical_memory_limit"], used - cached


def _version_2(folder: Path) -> tuple[int, int]:
    stat = _numbers(folder / "memory.stat")
    size, used = (int((folder / f"memory.{name}").read_text()) for name in ("max", "current"))
    return size, used - stat["active_file"] - stat["inactive_file"]


def _memberships(process: str) -> dict[str, PurePosixPath]:
    """By controller; that of version 2 has an empty name."""
    rows = (line.split(":", 2) for line in _lines(PROC / process / "cgroup"))
    return {name: PurePosixPath(path) for _, names, path in rows for name in names.split(",")}


def _mounts() -> Iterator[_Mount]:
    for line in _lines(PROC / "self" / "mountinfo"):
        _, _, device, root, point, *_, kind, _, options = map(_unescaped, line.split(" "))
        yield _Mount(device, PurePosixPath(root), Path(point), kind, options.split(","))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def _numbers(path: Path) -> dict[str, int]:
    return {name.rstrip(":"): int(value) for name, value, *_ in map(str.split, _lines(path))}


def _lines(path: Path) -> list[str]:
    """None of a file that this system lacks."""
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).rstrip("\n").split("\n")
    return []
