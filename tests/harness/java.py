"""Running the programs in fixtures/programs, and taking their cores."""

import hashlib
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.harness import vms

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "fixtures" / "programs"
# Small reservations, because gcore writes out reserved memory too.
SMALL = ("-Xmx32m", "-XX:ReservedCodeCacheSize=16m", "-XX:CompressedClassSpaceSize=16m", "-Xss512k")
TIMEOUT = 180
_BUSY = 0.05  # seconds of processor time after READY, by which a program shows that it works on


def compiled(*programs, jdk=None, options=()):
    """The folder of classes for these programs, built once. By default they run on any JDK."""
    jdk = jdk or vms.jdk(8)
    sources = [PROGRAMS / f"{program}.java" for program in programs]
    content = [str(jdk.home).encode(), repr(options).encode(), *map(Path.read_bytes, sources)]
    folder = vms.CACHE / "classes" / hashlib.sha256(b"".join(content)).hexdigest()[:20]
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "classes")
            draft.mkdir()
            javac = [jdk.tool("javac"), "-g", "-encoding", "UTF-8", *options, "-d", draft]
            subprocess.run([*javac, *sources], check=True)
            with suppress(OSError):  # another test was quicker
                draft.rename(folder)
    return folder


def allow_cores():
    hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))


def kernel_core_in(folder):
    cores = list(Path(folder).glob("core")) + list(Path(folder).glob("core.[0-9]*"))
    return cores[0] if cores else vms.missing("a kernel core (core_pattern must be 'core')")


def active_threads(pid):
    """The ids of those that run, or wait for a processor or a disk."""
    active = set()
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):  # it has ended
            if (task / "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D"):
                active.add(int(task.name))
    return active


class Child:
    """A process that a test started. It works in `folder`, and its errors go to a file there."""

    def __init__(self, command, folder, env=None, **options):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.output = []
        self._pending = b""
        with open(self.folder / "stderr.log", "wb") as errors:
            self.process = subprocess.Popen(
                [str(part) for part in command],
                cwd=folder,
                env={"MALLOC_ARENA_MAX": "1", "LC_ALL": "C.UTF-8"} if env is None else env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                preexec_fn=allow_cores,
                **options,
            )
        self.pid = self.process.pid

    def read_line(self):
        """The next line of its output, or None at the end."""
        while b"\n" not in self._pending:
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the program is silent"
            if not (more := os.read(self.process.stdout.fileno(), 1 << 16)):
                return None
            self._pending += more
        line, _, self._pending = self._pending.partition(b"\n")
        self.output.append(line.decode(errors="replace"))
        return self.output[-1]

    def wait_for(self, text):
        while (line := self.read_line()) is not None:
            if text in line:
                return line
        errors = (self.folder / "stderr.log").read_text(errors="replace")
        raise AssertionError(f"the program ended before {text}: {self.output[-20:]} {errors}")

    def get_past(self, text):
        """Wait for the text, and until the program sleeps or shows that it is busy.

        One that has just printed is on its way to its sleep, and may be amid loading a class.
        """
        self.wait_for(text)
        process, deadline = psutil.Process(self.pid), time.monotonic() + 1
        enough = sum(process.cpu_times()[:2]) + _BUSY
        # A second look finds the thread that was woken behind the back of the first.
        while active_threads(self.pid) or active_threads(self.pid):
            if sum(process.cpu_times()[:2]) > enough or time.monotonic() > deadline:
                break
            time.sleep(0.002)

    def send(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())

    def finish(self):
        """Wait for it to end, and give all that it printed."""
        self.process.stdin.close()
        while self.read_line() is not None:
            pass
        self.process.wait(TIMEOUT)
        return self.output

    def gcore(self, mend=True):
        prefix = self.folder / "gcore"
        command = [
            vms.tool("gdb"),
            "-nx",
            "-batch",
            "--readnever",
            "-iex",
            "set auto-solib-add off",
        ]
        command += ["-p", str(self.pid), "-ex", f"gcore {prefix}"]
        if mend and "/sid/libc.so" in Path(f"/proc/{self.pid}/maps").read_text():
            script = Path(__file__).with_name("mend_gcore.py")
            command += [
                "-ex",
                shlex.join(["shell", sys.executable, str(script), str(self.pid), str(prefix)]),
            ]
        subprocess.run(command, check=True, capture_output=True, timeout=TIMEOUT)
        return prefix

    def kernel_core(self):
        """End the process with a core from the kernel."""
        self.process.send_signal(signal.SIGABRT)
        self.process.wait(TIMEOUT)
        self.finish()
        return kernel_core_in(self.folder)

    def target(self, kind):
        """What to give `sa` for "live", "gcore" or "kernel". The last ends the process."""
        return (
            self.pid if kind == "live" else self.gcore() if kind == "gcore" else self.kernel_core()
        )

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


class Java(Child):
    def __init__(self, jdk, arguments, folder, **options):
        self.jdk = jdk
        super().__init__([jdk.tool("java"), *arguments], folder, **options)

    def jcmd(self, *command):
        jcmd = [self.jdk.tool("jcmd"), "-J-XX:TieredStopAtLevel=1", str(self.pid), *command]
        done = subprocess.run(jcmd, check=True, capture_output=True, timeout=TIMEOUT)
        return done.stdout.decode(errors="replace")


@contextmanager
def running(jdk, program, *arguments, folder, flags=(), classes=None, ready="READY", **options):
    """Start a program with SMALL and `flags`, wait until it prints `ready`, and end it after."""
    classes = classes or compiled(program)
    java = Java(jdk, [*SMALL, *flags, "-cp", classes, program, *arguments], folder, **options)
    try:
        if ready:
            java.get_past(ready)
        yield java
    finally:
        java.kill()
