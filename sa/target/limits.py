"""The limits on a process's memory: its cgroups', and the machine's."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PROC = Path("/proc")
_IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs", "rootfs")
_UNLIMITED = 1 << 60  # version 1 has a number for that
_Groups = dict[str, PurePosixPath]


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
    shared = _of_cgroups(_memberships("self"), _memberships(str(pid)), _mounts())
    return _tightest([*_of_machine(), *shared])


def container_limit(pid: int) -> MemoryLimit | None:
    """That of the cgroup around a process with the least room left. None if none has a limit."""
    theirs, root = _memberships(str(pid)), PROC / str(pid) / "root"
    # From another container, only the process's own mounts lead to its cgroup.
    own = (each._replace(point=root / each.point.relative_to("/")) for each in _mounts(str(pid)))
    limits = _of_cgroups(theirs, theirs, [*_mounts(), *own])
    return _tightest([limit for limit in limits if limit.size < _UNLIMITED])


def is_in_memory(folder: str | Path) -> bool:
    """Whether the files in a folder take memory that the kernel cannot get back."""
    device = os.stat(folder).st_dev
    name = f"{os.major(device)}:{os.minor(device)}"
    return any(mount.device == name and mount.type in _IN_MEMORY for mount in _mounts())


def _tightest(limits: list[MemoryLimit]) -> MemoryLimit | None:
    return min(limits, key=lambda limit: limit.free, default=None)


def _of_machine() -> Iterator[MemoryLimit]:
    with suppress(OSError, KeyError):
        kilobytes = _numbers(PROC / "meminfo")
        yield MemoryLimit(
            "the machine", kilobytes["MemTotal"] << 10, kilobytes["MemAvailable"] << 10
        )


def _of_cgroups(ours: _Groups, theirs: _Groups, mounts: Iterable[_Mount]) -> Iterator[MemoryLimit]:
    """Those that hold both."""
    for mount in mounts:
        controller = {"cgroup": "memory", "cgroup2": ""}.get(mount.type)
        if controller not in ours or controller not in theirs:
            continue
        if controller and controller not in mount.options:
            continue
        for group in (ours[controller], *ours[controller].parents):
            if _is_within(theirs[controller], group) and _is_within(group, mount.root):
                with suppress(OSError, KeyError, ValueError):  # it has no limit
                    folder = mount.point / group.relative_to(mount.root)
                    size, used = _version_1(folder) if controller else _version_2(folder)
                    yield MemoryLimit(f"the cgroup {group}", size, max(size - used, 0))


def _is_within(inner: PurePosixPath, outer: PurePosixPath) -> bool:
    """A cgroup outside this process's namespace starts with "/.."."""
    return inner.is_relative_to(outer) and ".." not in inner.relative_to(outer).parts


def _version_1(folder: Path) -> tuple[int, int]:
    stat = _numbers(folder / "memory.stat")
    cached = stat["total_active_file"] + stat["total_inactive_file"]
    used = int((folder / "memory.usage_in_bytes").read_text())
    return stat["hierarchical_memory_limit"], used - cached


def _version_2(folder: Path) -> tuple[int, int]:
    stat = _numbers(folder / "memory.stat")
    size, used = (int((folder / f"memory.{name}").read_text()) for name in ("max", "current"))
    return size, used - stat["active_file"] - stat["inactive_file"]


def _memberships(process: str) -> _Groups:
    """By controller; that of version 2 has an empty name."""
    rows = (line.split(":", 2) for line in _lines(PROC / process / "cgroup"))
    return {name: PurePosixPath(path) for _, names, path in rows for name in names.split(",")}


def _mounts(process: str = "self") -> Iterator[_Mount]:
    for line in _lines(PROC / process / "mountinfo"):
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
