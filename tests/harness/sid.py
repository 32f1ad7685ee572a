"""The JDKs that are too new for conda-forge, from Debian sid. They run on sid's own libc."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.harness.debian import Archive, mirror

FIRST_RELEASE = 26
RETIRED = "retired"  # this file stands in the place of a JDK that sid does not carry
_LOADER = "ld-linux-x86-64.so.2"
_LIBRARIES = ("libc6", "libstdc++6", "libgcc-s1", "zlib1g")


def can_fetch():
    return bool(shutil.which("apt-get") and shutil.which("patchelf") and mirror())


def fetch(release, prefix):
    """Make `prefix`, with the JDK in lib/jvm as conda-forge has it."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as folder:
        scratch, name = Path(folder), f"openjdk-{release}"
        archive, draft = Archive(scratch, "amd64", "sid"), scratch / "draft"
        draft.mkdir()
        if archive.carries(f"{name}-jdk-headless"):
            packages = [f"{name}-jre-headless", f"{name}-jdk-headless", *_LIBRARIES]
            root = archive.unpack(packages, scratch / "root")
            _copy_jdk(root / f"usr/lib/jvm/java-{release}-openjdk-amd64", draft / "lib/jvm")
            (root / "usr/lib/x86_64-linux-gnu").rename(draft / "lib/sid")
            _use_libraries(draft / "lib/jvm", prefix / "lib/sid")
        else:
            (draft / RETIRED).touch()
        draft.rename(prefix)


def loader_for(home):
    """What goes before a program of this machine that is to load the JDK's libjvm."""
    libraries = home.parent / "sid"
    return [libraries / _LOADER, "--library-path", libraries] if libraries.exists() else []


def _copy_jdk(home, goal):
    """Debian keeps a JDK's configuration in /etc, and links to it."""
    for link in [path for path in home.rglob("*") if not path.exists()]:
        link.unlink()
    shutil.copytree(home, goal, ignore=shutil.ignore_patterns("jmods", "docs", "legal", "man"))


def _use_libraries(home, libraries):
    """Unlike a RUNPATH, a program's RPATH also holds for the libraries that it loads."""
    for program in (*(home / "bin").iterdir(), home / "lib/jspawnhelper"):
        command = ["patchelf", "--set-interpreter", libraries / _LOADER]
        command += ["--force-rpath", "--set-rpath", f"$ORIGIN/../lib:{libraries}"]
        subprocess.run([*command, program], check=True)
