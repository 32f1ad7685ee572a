"""Finding VMs, and recognising which kind a target holds."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from sa.errors import BadTarget, Damaged, SaError, TargetGone, incomplete
from sa.hotspot.tables import find_libjvm
from sa.jvm import Jvm
from sa.target.base import Target
from sa.target.core import Core
from sa.target.module import Module
from sa.target.space import FileHints

PathLike = str | os.PathLike[str]
# A Jvm, or a `sa.dart.DartVm`. Written this way, type checkers check code that expects a JVM
# without a cast, and `isinstance(vm, DartVm)` narrows to the other.
AnyVm: TypeAlias = Jvm | Any


class VmProcess(NamedTuple):
    """A process on this machine that runs a VM."""

    pid: int
    main: str | None  # the main class, jar or script; None where the process cannot be read
    version: str | None
    user: str
    inner_pid: int  # in its own pid namespace, such as a container's
    vm: str  # "HotSpot" or "Dart"


def attach(pid: int, *, jdk: PathLike | None = None, sysroot: PathLike | None = None) -> AnyVm:
    """Open a JVM or Dart VM. It keeps running: only `paused()` and what needs it stops it."""
    from sa.target.process import Process

    return _recognise(Process(pid, _hints(jdk, sysroot)))


def open_core(
    path: PathLike, *, jdk: PathLike | None = None, sysroot: PathLike | None = None
) -> AnyVm:
    """Open a core file. `jdk` and `sysroot` say where to find the files that it leaves out."""
    return _recognise(Core(Path(path).expanduser(), _hints(jdk, sysroot)))


def processes() -> list[VmProcess]:
    """The VMs that run on this machine."""
    import psutil

    from sa.target import procfs

    found = []
    for process in psutil.process_iter(["name", "username"]):
        pid, user = process.pid, process.info["username"]
        if not (kind := _kind_of_vm(pid, process.info["name"] or "")):
            continue
        try:
            inner_pid = int(procfs.status(pid).get("NSpid", str(pid)).split()[-1])
            with attach(pid) as vm:
                found.append(VmProcess(pid, vm.main, vm.version, user, inner_pid, kind))
        except (TargetGone, OSError):
            continue
        except SaError as error:
            if psutil.pid_exists(pid):
                incomplete(str(error))
                found.append(VmProcess(pid, None, None, user, inner_pid, kind))
    return found


def _kind_of_vm(pid: int, name: str) -> str | None:
    from sa.target import procfs

    try:
        maps = Path(f"/proc/{pid}/maps").read_bytes()
        if not maps and (tid := procfs.living_task(pid)):
            maps = Path(f"/proc/{tid}/maps").read_bytes()
    except PermissionError:  # a Dart VM names its main thread after the script
        is_dart = name == "dartvm" or name.startswith("dart:")
        return "HotSpot" if name == "java" else "Dart" if is_dart else None
    except OSError:
        return None
    # Only as code: a debugger, or another `sa`, maps these files as data.
    found = re.search(rb" r.x. .*/(libjvm\.so|dartvm(?: \(deleted\))?$)", maps, re.M)
    return found and ("HotSpot" if found[1] == b"libjvm.so" else "Dart")


def _hints(jdk: PathLike | None, sysroot: PathLike | None) -> FileHints:
    folders = [None if each is None else Path(each).expanduser() for each in (jdk, sysroot)]
    for folder in folders:
        if folder and not os.path.isdir(folder):
            raise BadTarget(f"there is no folder {folder}", "Check --jdk and --sysroot.")
    return FileHints(*folders)


def _find_dart_vm(target: Target) -> Module | None:
    """An AOT program holds a Dart VM too, under any name, and is told why it cannot be read."""
    for module in target.modules:
        with suppress(Damaged):
            if module.name == "dartvm" or "Dart_VersionString" in module.exports:
                return module
    return None


def _recognise(target: Target) -> AnyVm:
    try:
        if not target.module("libjvm.so") and (dartvm := _find_dart_vm(target)):
            from sa.dart import DartVm

            return DartVm(target, dartvm)
        if libjvm := find_libjvm(target):
            with target.leaving_absent_pages():
                return Jvm(target, libjvm)
        raise BadTarget(
            f"{target.name} is not a JVM or a Dart VM: it has loaded neither libjvm.so nor dartvm",
            "`sa ps` lists the VMs that run here; a launcher that has just begun needs a moment.",
        )
    except BaseException:
        target.close()
        raise
