"""Targets and commands that the jobs share, and how a job is timed."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.harness import vms
from tests.harness.cli import ENV
from tests.harness.java import PROGRAMS, Java, compiled


class Command(NamedTuple):
    label: str
    arguments: list
    stdin: str = ""


class Job(NamedTuple):
    name: str
    ours: Command
    peer: Command | None = None
    goal: float | None = None  # the least ratio of the peer's time to ours


class Timing(NamedTuple):
    seconds: float
    megabytes: float


class Bench:
    def __init__(self, folder, large):
        self.folder = Path(folder)
        self.large = large  # also run the jobs on targets of ten times the size
        self.jdk = vms.debian_jdk()
        self._timed = {}
        self._folders = 0

    def new_folder(self):
        self._folders += 1
        return self.folder / str(self._folders)

    def sa(self, *arguments):
        return Command("sa", [sys.executable, "-m", "sa", *arguments])

    def api(self, target, code):
        """Python code, with `vm` open."""
        opener = f"attach({target})" if isinstance(target, int) else f"open_core({str(target)!r})"
        return Command("API", [sys.executable, "-c", f"import sa\nvm = sa.{opener}\n{code}"])

    def jhsdb(self, tool, target, *options, stdin=""):
        core = ["--exe", self.jdk.tool("java"), "--core", target]
        where = ["--pid", target] if isinstance(target, int) else core
        label = " ".join(["jhsdb", tool, *(str(o).partition("=")[0] for o in options)])
        return Command(label, [self.jdk.tool("jhsdb"), tool, *where, *options], stdin)

    def clhsdb(self, target, command):
        return self.jhsdb("clhsdb", target, stdin=f"{command}\nquit\n")._replace(
            label=f"clhsdb {command}"
        )

    def jcmd(self, pid, *command):
        return Command(f"jcmd {command[0]}", [self.jdk.tool("jcmd"), pid, *command])

    @contextmanager
    def running(self, program, *arguments, flags=(), classes=None):
        """A program from fixtures/programs on Debian's JDK, once it has printed READY."""
        command = [*flags, "-cp", classes or compiled(program), program, *arguments]
        java = Java(self.jdk, command, self.new_folder())
        try:
            java.wait_for("READY")
            time.sleep(1)  # let the compile queues drain
            yield java
        finally:
            java.kill()

    def service(self, threads=200):
        """A warm javac of about 28,000 methods, with parked threads."""
        sources = [PROGRAMS / f"{name}.java" for name in ("Crash", "Heap", "Service")]
        return self.running("Service", 30, threads, *sources, flags=["-Xmx256m"])

    def time(self, command):
        """The median of up to 5 runs after a warm-up. One that takes over 4 s runs just once."""
        key = repr(command)
        if key not in self._timed:
            runs = [self._run(command)]
            repeats = min(5, int(4 / runs[0].seconds))
            runs = [self._run(command) for _ in range(repeats)] or runs
            seconds = statistics.median(run.seconds for run in runs)
            self._timed[key] = Timing(seconds, max(run.megabytes for run in runs))
        return self._timed[key]

    def _run(self, command):
        with open(self.folder / "output", "wb") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                [str(argument) for argument in command.arguments],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=self.folder,
                env=ENV,
            )
            process.stdin.write(command.stdin.encode())
            process.stdin.close()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            tail = (self.folder / "output").read_text(errors="replace")[-2000:]
            raise RuntimeError(f"{command.arguments} exited with {process.returncode}: {tail}")
        return Timing(seconds, usage.ru_maxrss / 1024)
