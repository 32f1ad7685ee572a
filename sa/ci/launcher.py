"""The `java` that replays a compilation: finding it, checking it, and running it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from sa.errors import SaError, notice
from sa.hotspot.layouts import feature_release
from sa.hotspot.vm import HotSpot

TIMEOUT = 300  # seconds
WHICH_JDK = "Give a JDK of the target's version, 21 or later, with --jdk or JAVA_HOME."
# Options from these would change the compilation, and may start an agent of the application.
OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
# A JVM without the flag would ignore it in a replay, and compile other methods.
REPLAY_PROBE = ("-XX:+UnlockDiagnosticVMOptions", "-XX:-ReplayCompiles", "-Xinternalversion")
CANNOT_REPLAY = "cannot replay; before JDK 21 only debug builds can"
_VERSION = re.compile(r"\(((?:1\.)?(\d+)[^()]*)\), built")


class Launcher:
    """Refuses a JDK of another release, whose compiler misreads the profiles and may crash."""

    def __init__(self, vm: HotSpot, folder: Path) -> None:
        self.path = _find_java(vm)
        self._folder = folder
        description = self.run(["-Xinternalversion"]).stdout
        if not (found := _VERSION.search(description)):
            raise SaError(f"{self.path} does not start a HotSpot JVM", WHICH_JDK)
        if int(found[2]) != feature_release(vm):
            raise SaError(
                f"the compilation is from JDK {vm.version}, and {self.path} is JDK {found[1]}, "
                "which would misread it",
                WHICH_JDK,
            )
        if self.run([*REPLAY_PROBE]).returncode:
            raise SaError(f"{self.path} {CANNOT_REPLAY}", WHICH_JDK)
        build = vm.static_text("Abstract_VM_Version::_s_internal_vm_info_string")
        self.is_same_build = bool(build and build in description)
        if not self.is_same_build:
            notice(f"{self.path} is another build ({found[1]}) than the target's ({vm.version})")

    def run(self, options: list[str]) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                [self.path, *options],
                cwd=self._folder,
                env={name: it for name, it in os.environ.items() if name not in OPTION_VARIABLES},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=TIMEOUT,
            )
        except subprocess.TimeoutExpired as error:
            cause = f"the replay did not end within {TIMEOUT} seconds"
            raise SaError(cause, "Write a --bundle and watch its run.sh.") from error
        except OSError as error:
            raise SaError(f"cannot run {self.path}: {error.strerror}", WHICH_JDK) from error


def _find_java(vm: HotSpot) -> str:
    """The user's choice, else the target's own JDK, else whatever is at hand."""
    homes = [vm.target.hints.jdk, _own_home(vm), os.environ.get("JAVA_HOME")]
    if home := next(filter(None, homes), None):
        return os.path.abspath(os.path.join(home, "bin", "java"))
    if java := shutil.which("java"):
        return java
    raise SaError("there is no java to replay with", WHICH_JDK)


def _own_home(vm: HotSpot) -> Path | None:
    """The path comes from the target, so it counts only if no other user owns a part of it."""
    library = Path(vm.libjvm.path)
    if not vm.libjvm.file or not library.exists() or not library.samefile(vm.libjvm.file):
        return None
    for home in library.parents[1:4]:
        if (java := home / "bin" / "java").is_file():
            paths = {java, library, *java.resolve().parents, *library.resolve().parents}
            return home if all(p.stat().st_uid in (0, os.geteuid()) for p in paths) else None
    return None
