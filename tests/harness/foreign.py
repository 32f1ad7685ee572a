"""Debian's JVMs for other processors, run under qemu-user, and their cores.

`python -m tests.harness.foreign` fetches the missing ones with apt-get.
"""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.harness import vms
from tests.harness.debian import Archive
from tests.harness.hangs import settle
from tests.harness.java import SMALL, Child, compiled

# sa's and qemu's name for each processor, and Debian's.
DEBIAN_NAMES = {"aarch64": "arm64", "ppc64le": "ppc64el"}
ARCHES = list(DEBIAN_NAMES)
_PACKAGES = ("openjdk-17-jre-headless", "libc6", "libstdc++6", "libgcc-s1", "zlib1g")


class ForeignCore(NamedTuple):
    path: Path
    sysroot: Path  # qemu leaves all code and constants of libraries out of a core
    output: list[str]  # what the program printed

    @property
    def target(self):
        """The arguments that name it: `sa_json("methods", *core.target)`."""
        return self.path, "--sysroot", self.sysroot


def sysroot(arch):
    root = _root(arch)
    return root if root.exists() else vms.missing(f"Debian's JVM for {arch}")


def core(arch, program, *arguments, flags=(), classes=None, ready="READY", spinners=0):
    """A core of the program, taken once it has printed `ready` and only `spinners` run on.

    It is cached, so do not change it.
    """
    root = sysroot(arch)
    java = next(root.glob("usr/lib/jvm/java-17-openjdk-*/bin/java"))
    command = [vms.tool(f"qemu-{arch}-static"), "-L", root, java, *SMALL, "-XX:-UsePerfData"]
    command += [*flags, "-cp", classes or compiled(program), program, *arguments]
    recipe = command, ready, spinners, java.stat().st_mtime
    key = hashlib.sha256(repr(recipe).encode()).hexdigest()[:20]
    folder = vms.CACHE / "foreign" / "cores" / key
    folder.parent.mkdir(exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _record(command, ready, spinners, folder)
    return ForeignCore(folder / "core", root, (folder / "output").read_text().splitlines())


def _record(command, ready, spinners, folder):
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        qemu = Child(command, scratch)
        try:
            qemu.wait_for(ready)
            settle(qemu.pid, spinners)
            # The kernel's core of the emulator itself is of no use.
            Path(f"/proc/{qemu.pid}/coredump_filter").write_text("0")
            qemu.process.send_signal(6)
            output = qemu.finish()
        finally:
            qemu.kill()
        (written,) = Path(scratch).glob("qemu_*.core")
        draft = Path(scratch, "draft")
        draft.mkdir()
        subprocess.run(["cp", "--sparse=always", written, draft / "core"], check=True)
        (draft / "output").write_text("\n".join(output))
        draft.rename(folder)


def _root(arch):
    return vms.CACHE / "foreign" / arch


def fetch():
    for arch in ARCHES:
        if _root(arch).exists():
            continue
        if not (shutil.which("apt-get") and shutil.which("qemu-aarch64-static")):
            print("without apt-get and qemu, tests of foreign cores will skip", file=sys.stderr)
            return
        print(f"fetching Debian's JVM for {arch}", file=sys.stderr)
        _root(arch).parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_root(arch).parent) as scratch:
            try:
                archive = Archive(Path(scratch), DEBIAN_NAMES[arch])
                archive.unpack(_PACKAGES, Path(scratch, "root")).rename(_root(arch))
            except subprocess.CalledProcessError:  # its tests then skip, or in CI fail
                print(f"this machine's archive has no JVM for {arch}", file=sys.stderr)


if __name__ == "__main__":
    fetch()
