"""Reading replay files, and running them in a JVM."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.harness.cli import refusal
from tests.harness.java import TIMEOUT

_CLASS = r" +(@\S+ (?:\S+ )+?;|\S+)"
_INLINEE = re.compile(rf" (\d+) (-?\d+)(?: [01](?= ))?{_CLASS} (\S+) (\(\S*)")


class Replayed(NamedTuple):
    errors: list  # the lines that the JVM could not parse
    size: int  # bytes of instructions; 0 if it compiled nothing
    inlinees: set


def is_refused(jdk, target, *options):
    """Whether this JDK's format is one that `sa` does not write. It must then refuse it by name."""
    if jdk.release >= 28:
        assert "version 3 of the replay file" in refusal("replay", target, *options)
    return jdk.release >= 28


def end_if_refused(jdk, target, *options):
    if is_refused(jdk, target, *options):
        pytest.skip("the replay file is refused, as it should be")


def inlinees(text):
    """(depth, bci, name, signature) of each method in the tree. Hidden classes vary by run."""
    tree = text.rpartition("\ncompile ")[2].partition(" inline ")[2]
    return {(int(depth), int(bci), *rest) for depth, bci, _, *rest in _INLINEE.findall(tree)}


def records(text, kind):
    """The lines of one kind, by the class or method that each is about."""
    words = 3 if kind in ("ciMethod", "ciMethodData") else 1
    rows = [line.split()[1:] for line in text.splitlines() if line.startswith(f"{kind} ")]
    return {tuple(row[:words]): row[words:] for row in rows}


def replay_in(jdk, text, folder, classes=".", flags=()):
    """With the flags that docs/replay.md gives, and no ReplayIgnoreInitErrors."""
    folder = Path(folder)
    folder.mkdir()
    (folder / "input.log").write_bytes(text if isinstance(text, bytes) else text.encode())
    command = [jdk.tool("java"), "-XX:+UnlockDiagnosticVMOptions", "-XX:+ReplayCompiles", *flags]
    command += ["-XX:ArchiveRelocationMode=0"]
    command += ["-XX:ReplayDataFile=input.log", "-XX:+LogCompilation", "-XX:LogFile=log.xml"]
    command += ["-XX:CompileCommand=DumpReplay,*::*", "-XX:-CreateCoredumpOnCrash", "-cp", classes]
    done = subprocess.run(command, cwd=folder, env={}, capture_output=True, timeout=TIMEOUT)
    errors = re.findall(r"Error while parsing.*", done.stdout.decode(errors="replace"))
    sizes = re.findall(rb"<task_done success='1' nmsize='(\d+)'", (folder / "log.xml").read_bytes())
    dumped = "".join(path.read_text(errors="replace") for path in folder.glob("replay_*.log"))
    return Replayed(errors, int(sizes[-1]) if sizes else 0, inlinees(dumped))
