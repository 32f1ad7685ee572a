"""Bad input gets one message with the cause and the remedy, and exit status 1."""

import gzip
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from sa.errors import TargetGone
from sa.target.permission import diagnose
from sa.target.process import Process
from tests.harness import sid, vms
from tests.harness.answers import ask
from tests.harness.cli import ENV, SA, refusal
from tests.harness.java import Java
from tests.harness.targets import counts, counts_command, embedder, started

NOBODY = 65534
WAITER = ["sh", "-c", "echo READY; read line"]


def as_nobody(*capabilities):
    """It may read any file, since Python and the JDKs may lie in root's home."""
    if os.getuid():
        pytest.skip("only root can act as another user")
    granted = ",".join(f"+{name}" for name in ("dac_read_search", *capabilities))
    ids = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return [vms.tool("setpriv"), *ids, f"--inh-caps={granted}", f"--ambient-caps={granted}"]


def run_under(prefix, *arguments):
    command = [*prefix, *SA, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=ENV)


def refused_under(prefix, *arguments):
    done = run_under(prefix, *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
    return done.stderr


def message(*arguments):
    outcome = ask(*arguments)
    assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (1, "", 1), outcome
    assert "internal error" not in outcome.stderr
    return outcome.stderr


def test_no_such_process():
    assert "there is no process 99999999. `sa ps`" in refusal("methods", 99999999)
    assert "there is no process 0" in message("methods", 0)


def test_a_process_that_is_no_jvm_or_has_exited(tmp_path):
    with started(WAITER, tmp_path) as shell:
        assert "is not a JVM" in message("methods", shell.pid)
        assert "is not a JVM" in message("methods", shell.gcore())
        shell.send()
        os.waitid(os.P_PID, shell.pid, os.WEXITED | os.WNOWAIT)
        assert "has exited" in message("methods", shell.pid)


def test_a_process_that_has_loaded_libjvm_and_made_no_vm(jdk, tmp_path):
    with started([*sid.loader_for(jdk.home), embedder(tmp_path), jdk.libjvm], tmp_path) as host:
        assert "has loaded libjvm.so, but has not created a JVM" in message("methods", host.pid)


def test_a_jvm_that_is_still_starting(jdk, tmp_path):
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup"]
    java = Java(jdk, [*flags, "-XX:PauseAtStartupFile=paused", "-version"], tmp_path)
    try:
        while not (tmp_path / "paused").exists():
            assert java.process.poll() is None
            time.sleep(0.01)
        assert "is still starting. Try again" in message("methods", java.pid)
    finally:
        java.kill()


def test_openj9(tmp_path):
    """It is known by the name of its library, so any library of that name stands in for it."""
    library = shutil.copy(vms.jdk(21).home / "lib" / "libsyslookup.so", tmp_path / "libj9vm29.so")
    with started([embedder(tmp_path), library], tmp_path) as host:
        assert "OpenJ9" in message("methods", host.pid)


def test_files_that_are_no_cores(tmp_path):
    cases = {
        "is empty": b"",
        "is not a core file": b"some text\n",
        "not a core file. Give": gzip.compress(b"text"),
        "cannot be unpacked": b"\x1f\x8b" + bytes(30),
        "64-bit little-endian": b"\x7fELF\x01\x01" + bytes(100),
    }
    for expected, content in cases.items():
        (tmp_path / "core").write_bytes(content)
        assert expected in message("methods", tmp_path / "core")
    os.mkfifo(tmp_path / "pipe")
    assert "is a program or library" in message("methods", sys.executable)
    assert "Is a directory" in message("methods", tmp_path)
    assert "is neither a file nor a pipe" in message("methods", "/dev/zero")
    assert "nothing was written to" in message("methods", tmp_path / "pipe")
    assert "No such file" in message("methods", tmp_path / "absent")


@pytest.mark.parametrize(
    ("verb", "reads"), [("methods", 5), ("methods", 900), ("threads", 600), ("histo", 700)]
)
def test_a_target_that_exits_in_the_middle(verb, reads, tmp_path, monkeypatch):
    with counts(vms.jdk(21), tmp_path) as java:
        read, count = Process.read, itertools.count()

        def read_and_kill(process, address, size):
            if next(count) == reads:
                os.kill(java.pid, signal.SIGKILL)  # Popen would take a pause for an exit
                with suppress(TargetGone):  # once its memory is freed
                    for _ in range(10_000):
                        read(process, address, size)
                        time.sleep(0.002)
            return read(process, address, size)

        monkeypatch.setattr(Process, "read", read_and_kill)
        assert "exited while it was being read" in message(verb, java.pid)


def test_the_same_user_needs_no_privilege(tmp_path):
    java, *arguments = counts_command(vms.jdk(21))
    with started([*as_nobody(), java, "-XX:-UsePerfData", *arguments], tmp_path) as child:
        done = run_under(as_nobody(), "threads", child.pid)
        assert done.returncode == 0 and "Counts.main(Counts.java:" in done.stdout, done


def test_another_user(tmp_path):
    with started(WAITER, tmp_path) as shell:
        assert "uid 0 and sa with uid 65534" in refused_under(as_nobody(), "methods", shell.pid)


def test_a_missing_capability(tmp_path):
    with started([*as_nobody("net_bind_service"), *WAITER], tmp_path) as shell:
        assert "a capability that sa lacks" in refused_under(as_nobody(), "methods", shell.pid)
        root_in_a_container = [vms.tool("setpriv"), "--bounding-set=-sys_ptrace"]
        assert "--cap-add SYS_PTRACE" in refused_under(root_in_a_container, "methods", shell.pid)


def test_another_tracer_hinders_only_what_pauses(tmp_path):
    seize = "import ctypes, sys; ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), None, None)"
    command = [sys.executable, "-uc", f"{seize}; print('READY'); input()"]
    with counts(vms.jdk(21), tmp_path) as java, started([*command, java.pid], tmp_path) as debugger:
        assert f"another tracer, process {debugger.pid}," in refusal("threads", java.pid)
        assert ask("methods", java.pid, "Counts.warm").status == 0


@pytest.mark.parametrize(("scope", "remedy"), [(1, "ptrace_scope=0"), (3, "core file")])
def test_yama(scope, remedy):
    """The setting is the whole machine's, so it is given to the diagnosis and not changed."""
    status = {"Uid": "7 7 7 7", "Gid": "7 7 7 7", "CapEff": "0", "CapPrm": "0", "TracerPid": "0"}
    cause, advice = diagnose(status, status, scope, True, "read")
    assert "Yama" in cause and remedy in advice
