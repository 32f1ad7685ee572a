"""Running a bundle in a JVM, and comparing what it compiles with the original."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from sa.ci.bundle import JAR_FILE, LINK_FILE, REPLAY_FILE, Bundle
from sa.ci.names import word
from sa.ci.replay_data import Inlinee, ReplayData
from sa.errors import SaError, notice
from sa.hotspot.tiers import C2_TIER
from sa.hotspot.vm import HotSpot
from sa.oops.search import MethodName

TIMEOUT = 300  # seconds
_INLINEE = re.compile(r" (\d+) (-?\d+)(?: [01](?= ))? +(?:@\S+ (?:\S+ )+?;|\S+) (\S+) (\(\S*)")
_WHICH_JDK = "Give a JDK of the target's version, 21 or later, with --jdk or JAVA_HOME."
_WHAT_NEXT = (
    f"{_WHICH_JDK} If a class cannot be initialized here, write a --bundle and give its run.sh "
    "-XX:+ReplayIgnoreInitErrors."
)


class Outcome(NamedTuple):
    java: str
    original_size: int | None  # bytes of instructions; None for a compilation in flight
    replayed_size: int
    original_inlinees: int | None  # those that are certain; None for C1, which reports no tree
    missing: list[MethodName]  # of those, the ones that the replay did not inline

    @property
    def same_inline_tree(self) -> bool | None:
        """A replay inlines nothing that its file does not list, so only absences count."""
        return None if self.original_inlinees is None else not self.missing

    @property
    def same_code_size(self) -> bool | None:
        return None if self.original_size is None else self.original_size == self.replayed_size


def rerun(data: ReplayData, original_size: int | None, bundle: Bundle, scratch: Path) -> Outcome:
    java = _find_java(data.method.vm)
    folder = bundle.folder.absolute()
    # A link, because a class path cannot hold a folder with a colon in its name.
    (scratch / JAR_FILE).symlink_to(folder / JAR_FILE)
    links = (folder / LINK_FILE).read_bytes()
    (scratch / "input").write_bytes(links + (folder / REPLAY_FILE).read_bytes())
    command = [
        java,
        *bundle.flags,
        "-XX:ReplayDataFile=input",
        "-XX:+LogCompilation",
        "-XX:LogFile=compilation.xml",
        "-XX:CompileCommand=quiet",
        "-XX:CompileCommand=DumpReplay,*::*",  # DumpInline crashes on hidden classes
        "-XX:-CreateCoredumpOnCrash",
        "-cp",
        JAR_FILE,
    ]
    output = _run(command, scratch)
    size, tree = _result(data, scratch)
    if size is None:
        raise SaError(f"the replay in {java} compiled nothing: {_reason(output)}", _WHAT_NEXT)
    first = links.count(b"\n")
    for line, problem in re.findall(r"Error while parsing line (\d+)[^:]*: (.*)", output):
        if int(line) > first and not problem.startswith("tag mismatch"):  # see overpasses.py
            notice(f"the JVM skipped line {int(line) - first} of the replay file: {problem}")
    if data.tier != C2_TIER:
        return Outcome(java, original_size, size, None, [])
    replayed = set(_INLINEE.findall(tree))
    certain = [each for each in data.inlinees[1:] if not each.is_inferred]
    missing = [MethodName.of(each.method) for each in certain if _key(each) not in replayed]
    return Outcome(java, original_size, size, len(certain), missing)


def _result(data: ReplayData, scratch: Path) -> tuple[int | None, str]:
    """The size and the inline tree of the method, from the files that the JVM has left."""
    method = data.method
    wanted = f" {word(method.name)} {word(method.signature)} {data.entry_bci} {data.tier}"
    for path in scratch.glob("replay_*_compid*.log"):
        line = path.read_text("ascii", "replace").rpartition("\ncompile ")[2]
        head, _, tree = line.rstrip().partition(" inline ")
        if head.endswith(wanted):
            log = (scratch / "compilation.xml").read_text("ascii", "replace")
            task = log.partition(f"<task compile_id='{path.stem.rpartition('compid')[2]}'")[2]
            done = re.search(r"<task_done success='1' nmsize='(\d+)'", task.partition("</task>")[0])
            return int(done[1]) if done else None, tree
    return None, ""


def _key(each: Inlinee) -> tuple[str, ...]:
    return str(each.depth), str(each.bci), word(each.method.name), word(each.method.signature)


def _run(command: list[str], folder: Path) -> str:
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired as error:
        cause = f"the replay did not end within {TIMEOUT} seconds"
        raise SaError(cause, "Write a --bundle and watch its run.sh.") from error
    except OSError as error:
        raise SaError(f"cannot run {command[0]}: {error.strerror}", _WHICH_JDK) from error
    return done.stdout.decode(errors="replace")


def _reason(output: str) -> str:
    lines = [line.strip("# ") for line in output.splitlines() if "warning" not in line.lower()]
    lines = [
        line for line in lines if not line.startswith("Resolving") and "hidden class" not in line
    ]
    telling = [line for line in lines if re.search(r"Error|Exception|Failed|SIG|fatal", line)]
    if any("Usage: java" in line for line in lines):
        return "this JVM cannot replay; before JDK 21 only debug builds can"
    return " / ".join(telling[:3] or lines[-1:])[:500] or "it printed nothing"


def _find_java(vm: HotSpot) -> str:
    """The user's choice, else the target's own JDK, else whatever is at hand."""
    homes = [vm.target.hints.jdk, _own_home(vm), os.environ.get("JAVA_HOME")]
    if home := next(filter(None, homes), None):
        return os.path.abspath(os.path.join(home, "bin", "java"))
    if java := shutil.which("java"):
        return java
    raise SaError("there is no java to replay with", _WHICH_JDK)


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
