import os
import sys

import pytest

import sa
from tests.harness import vms
from tests.harness.cli import SA, refusal, run_sa
from tests.harness.java import running
from tests.harness.terminal import in_terminal


@pytest.fixture(scope="module")
def pid(scratch):
    with running(vms.jdk(vms.RELEASES[-1]), "Counts", folder=scratch()) as java:
        yield java.pid


def test_a_script_gets_vm_and_its_arguments(pid, tmp_path):
    (tmp_path / "beside.py").write_text("NAME = 'Counts.cold'")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, beside\n"
        "def count(): return vm.methods(beside.NAME)[0].invocation_count\n"
        "unclosed = open(sys.argv[1], 'w')\n"
        "unclosed.write(str(count()))\n"
        "print(__name__)\n"
    )
    assert run_sa("shell", pid, script, tmp_path / "out").stdout == "__main__\n"
    assert (tmp_path / "out").read_text() == "37"


def test_failures_and_exit_statuses(pid, tmp_path):
    assert "cannot read" in refusal("shell", pid, tmp_path / "absent.py")
    assert "no method matches" in refusal("shell", pid, "-c", "vm.methods('Nothing.here')")
    assert "SyntaxError" in run_sa("shell", pid, "-c", "1 +", status=1).stderr
    run_sa("shell", pid, "-c", "raise SystemExit(7)", status=7)
    assert (
        "ends after"
        in run_sa("shell", pid, "-c", "sa.errors.incomplete('it ends after 1')", status=3).stderr
    )


def test_piped_input_shows_its_values(pid):
    source = "for n in (1, 2):\n    total = n\ntotal\nvm.methods('Counts.cold')[0]\nvm.methods()\n"
    lines = run_sa("shell", pid, input=source).stdout.splitlines()
    assert lines[:2] == ["2", "MethodCounts"] and ["invocation_count", "37"] in map(
        str.split, lines
    )
    assert len(lines) < 60 and "more; `_` holds them all" in lines[-1]


def test_the_prompt_completes_and_survives_errors(pid, tmp_path):
    with in_terminal([*SA, "shell", pid], tmp_path) as terminal:
        terminal.wait_for(">>>")
        terminal.type("vm.meth\t")
        terminal.wait_for("vm.methods(")
        terminal.type("'Counts.cold')\n")
        terminal.wait_for("<MethodCounts Counts.cold(")
        terminal.type("vm.whatis('?')\n")
        assert "Traceback" not in terminal.wait_for("error: '?' is no address")
        terminal.type("1 / 0\n")
        terminal.wait_for("ZeroDivisionError")
        terminal.type("_[0].invocation_count * 1000\n")
        terminal.wait_for("37000\n>>>")  # a Ctrl-D that comes before the prompt is lost
        terminal.press("C-d")
        terminal.wait_for("STATUS 0")


def test_bash_completes_verbs_options_and_targets(pid, tmp_path):
    launcher = tmp_path / "sa"
    launcher.write_text(f'#!/bin/sh\nexec {sys.executable} -m sa "$@"\n')
    launcher.chmod(0o755)
    (tmp_path / "core.of.service").touch()
    path = f"PATH={tmp_path}:{os.environ['PATH']}"
    with in_terminal(["env", path, "PS1=ready ", "bash", "--norc"], tmp_path) as terminal:
        terminal.type('eval "$(sa --show-completion)"; echo LOADED $?\n')
        terminal.wait_for("LOADED 0")
        terminal.type("sa dumpc\t")
        terminal.wait_for("sa dumpclass")
        terminal.type("core.of\t")
        terminal.wait_for("sa dumpclass core.of.service")
        terminal.type("--hid\t")
        terminal.wait_for("core.of.service --hidden")
        terminal.type(f"; sa methods {pid} --sort backe\t")
        terminal.wait_for("--sort backedges")


def test_version():
    assert run_sa("--version").stdout == f"sa {sa.__version__}\n"
