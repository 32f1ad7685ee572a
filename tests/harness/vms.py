"""Where the VMs are. `python -m tests.harness.vms` fetches the missing ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.harness import sid

CACHE = Path(os.environ.get("SA_TEST_CACHE", Path.home() / ".cache" / "hotspot-sa"))
# SA_TEST_JDKS="20 22 23 24" runs the suite on other releases; "17.0.3" names an update.
WANTED = os.environ.get("SA_TEST_JDKS", "8 11 17 21 25 27").split()
RETIRED = [each for each in WANTED if (CACHE / "vms" / f"jdk{each}" / sid.RETIRED).exists()]
RELEASES = [each for each in WANTED if each not in RETIRED] or WANTED
DART_RELEASES = ["3.11", "3.12"]
DEBIAN_JDK = Path("/usr/lib/jvm/java-17-openjdk-amd64")


class Jdk(NamedTuple):
    release: int
    home: Path

    def tool(self, name):
        return str(self.home / "bin" / name)

    @property
    def libjvm(self):
        return next(self.home.glob("**/server/libjvm.so"))


def missing(what):
    """Skip the test, except in CI, where everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing", pytrace=False)
    pytest.skip(f"{what} is missing; see docs/development.md")


def tool(name):
    return shutil.which(name) or missing(name)


def jdk(version):
    prefix = CACHE / "vms" / f"jdk{version}"
    if (prefix / sid.RETIRED).exists():
        pytest.skip(f"Debian sid does not carry JDK {version}")
    for home in (prefix / "lib" / "jvm", prefix):
        if (home / "bin" / "java").exists():
            return Jdk(int(str(version).partition(".")[0]), home)
    return missing(f"JDK {version}")


def debian_jdk():
    """Debian's build: stripped, with a build id, and the one on which jhsdb works."""
    return Jdk(17, DEBIAN_JDK) if (DEBIAN_JDK / "bin/javac").exists() else missing("openjdk-17-jdk")


def stripped_copy(jdk, folder):
    copy = Jdk(jdk.release, folder / "jdk")
    shutil.copytree(jdk.home, copy.home, ignore=shutil.ignore_patterns("jmods", "src.zip"))
    subprocess.run([tool("strip"), copy.libjvm], check=True)
    return copy


def dart_sdk(version):
    prefix = CACHE / "vms" / f"dart{version}"
    return prefix if (prefix / "bin" / "dart").exists() else missing(f"Dart {version}")


def fetch():
    newest = [each for each in WANTED if int(each.partition(".")[0]) >= sid.FIRST_RELEASE]
    _fetch_from_conda_forge([each for each in WANTED if each not in newest])
    for release in newest:
        _fetch_from_sid(release)


def _fetch_from_sid(release):
    prefix = CACHE / "vms" / f"jdk{release}"
    if not prefix.exists():
        if not sid.can_fetch():
            print(f"JDK {release} takes Debian and patchelf: its tests will skip", file=sys.stderr)
            return
        print(f"fetching jdk{release}", file=sys.stderr)
        sid.fetch(release, prefix)
    if (prefix / sid.RETIRED).exists():
        print(f"notice: Debian sid does not carry JDK {release}: its tests skip", file=sys.stderr)


def _fetch_from_conda_forge(versions):
    wanted = {f"jdk{version}": ["--no-deps", f"openjdk={version}"] for version in versions}
    wanted |= {f"dart{version}": [f"dart-sdk={version}"] for version in DART_RELEASES}
    for name, packages in wanted.items():
        prefix = CACHE / "vms" / name
        if list(prefix.glob("conda-meta/*.json")):
            continue
        if not shutil.which("micromamba"):
            print("micromamba is not installed: tests that need a VM will skip", file=sys.stderr)
            return
        print(f"fetching {name}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        create = ["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, *packages], check=True)


if __name__ == "__main__":
    fetch()
