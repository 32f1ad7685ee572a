"""`sa record` as it is typed, stopped and refused."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from sa.target import procfs
from tests.harness import vms
from tests.harness.answers import ask
from tests.harness.cli import ENV, SA
from tests.harness.java import ROOT, TIMEOUT, running
from tests.harness.sampling import SAMPLERS


@pytest.fixture(scope="module")
def stopped_java(scratch):
    with running(vms.jdk(21), "Spending", "split", "locks", folder=scratch()) as java:
        java.process.send_signal(signal.SIGSTOP)
        yield java


@pytest.fixture
def java(stopped_java):
    """It only runs while a test needs it."""
    stopped_java.process.send_signal(signal.SIGCONT)
    yield stopped_java
    stopped_java.process.send_signal(signal.SIGSTOP)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def let_run(java, seconds):
    """Until it has had that much processor time."""
    process = psutil.Process(java.pid)
    before = process.cpu_times().user
    wait_until(lambda: process.cpu_times().user > before + seconds)


@contextmanager
def recording(java, sampler, *options, prefix=()):
    """The command, once it samples, which it does in a thread of its own."""
    command = [*prefix, *SA, "record", str(java.pid), "--json", "--seconds", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ENV, **SAMPLERS[sampler]) as child:
        try:
            wait_until(lambda: len(procfs.thread_ids(child.pid)) > 1)
            yield child
        finally:
            child.kill()


def answer_after_ctrl_c(child):
    child.send_signal(signal.SIGINT)
    return json.loads(child.communicate(timeout=TIMEOUT)[0])


def test_the_table_has_times_lines_tiers_locks_and_its_own_errors(java):
    outcome = ask("record", java.pid, "--seconds", 1, "--rate", 250, "--wall")
    lines = [" ".join(line.split()) for line in outcome.stdout.splitlines()]
    assert outcome.status == 0 and "wall-clock samples in" in lines[0]
    assert "of the stacks are broken" in lines[1] and "samples were lost" in lines[1]
    rows = lines[lines.index("SELF SECONDS TOTAL TIER LINE METHOD") + 1 :]
    assert any(row.endswith(" 16 Spending.stir(long, long)") and "% 4 " in row for row in rows[:2])
    assert any("2 Spending$Ledger Spending.enter:68 holder" in row for row in rows)
    assert "small inlined method is booked on its caller" in " ".join(lines)


def test_a_lock_in_json_has_its_own_class_beside_the_methods(java):
    locks = json.loads(ask("record", java.pid, "--seconds", 1, "--wall", "--json").stdout)["locks"]
    assert (locks[0]["class"], locks[0]["wanted_in"]["class"]) == ("Spending$Ledger", "Spending")


def test_the_name_of_the_output_picks_its_form(java, tmp_path):
    def written(name, *options):
        # The kernel's buffers hold that many samples, however long this process has to wait.
        arguments = ("--seconds", 0.5, "--rate", 200, "-o", tmp_path / name, *options)
        outcome = ask("record", java.pid, *arguments)
        assert outcome.status == 0 and (tmp_path / name).stat().st_mode & 0o777 == 0o600
        return (tmp_path / name).read_text(), outcome.stdout

    collapsed, said = written("a.collapsed", "--json")
    counts = [int(line.rpartition(" ")[2]) for line in collapsed.splitlines()]
    assert sum(counts) == json.loads(said)["samples"]
    assert ";Spending.round;Spending.seventy;Spending.stir " in collapsed
    assert "splitter" in [each["name"] for each in json.loads(written("a.json")[0])["profiles"]]
    assert "Wrote a flame graph to" in written("A.HTML")[1]
    content, said = written("b.json", "--json")
    assert json.loads(content)["complete"] and said == ""


def test_refusals_come_before_any_time_is_spent(java, tmp_path):
    (tmp_path / "old.html").touch()
    for words, cause in [
        ((java.pid, "-o", tmp_path / "flame.svg"), "End it in .html for a flame graph"),
        ((java.pid, "-o", tmp_path / "old.html"), "already exists"),
        ((ROOT / "fixtures" / "c2-crash.core",), "no time passes in"),
    ]:
        outcome = ask("record", *words, "--seconds", 0)
        assert outcome.status == 1 and cause in outcome.stderr
    assert ask("record", java.pid, "--rate", 0).status == 2


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_ctrl_c_keeps_what_was_recorded(java, sampler):
    with recording(java, sampler) as child:
        let_run(java, 0.3)
        answer = answer_after_ctrl_c(child)
    assert (child.returncode, answer["ended_by"], answer["sampler"]) == (0, "interrupt", sampler)
    assert answer["samples"] >= 10


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_targets_exit_keeps_what_was_recorded(sampler, tmp_path):
    with (
        running(vms.jdk(17), "Spending", "split", folder=tmp_path) as java,
        recording(java, sampler, "--wall") as child,
    ):
        let_run(java, 0.5)
        java.send()
        answer = json.loads(child.communicate(timeout=TIMEOUT)[0])
        assert java.process.wait() == 0
    assert (child.returncode, answer["ended_by"]) == (0, "exit")
    assert sum(stack["count"] for stack in answer["stacks"] if stack["thread"] == "splitter") >= 20


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_while_sa_is_stopped_the_target_runs_on_and_the_loss_is_counted(java, sampler):
    with recording(java, sampler, "--rate", "1000") as child:
        let_run(java, 0.1)
        child.send_signal(signal.SIGSTOP)
        let_run(java, 1.5)  # longer than the buffers of all processors last
        child.send_signal(signal.SIGCONT)
        let_run(java, 0.3)
        answer = answer_after_ctrl_c(child)
    assert child.returncode == 3 and any("were lost" in each for each in answer["warnings"])
    assert answer["lost"] > 400
    assert answer["samples"] + answer["lost"] == pytest.approx(
        1000 * answer["cpu_seconds"], rel=0.2
    )


def test_interrupts_spare_sleepers_let_others_pause_and_end_with_sa(java):
    def state_and_switches(name):
        for tid in procfs.thread_ids(java.pid):
            if (status := procfs.status(tid))["Name"] == name:
                return status["TracerPid"], status["voluntary_ctxt_switches"]
        raise AssertionError(name)

    with recording(java, "interrupts", "--rate", "1000") as child:
        before = state_and_switches("locking")
        let_run(java, 0.3)
        assert state_and_switches("locking") == before
        assert ask("threads", java.pid).status == 0
        child.kill()
    wait_until(lambda: state_and_switches("splitter")[0] == "0")
    let_run(java, 0.05)


def test_a_user_who_may_lock_little_memory_and_not_sample_the_kernel(tmp_path):
    # The allowance for each user comes first, but other tests may be using that.
    prefix = [vms.tool("prlimit"), f"--memlock={os.cpu_count() * 300_000}"]
    if not os.getuid():
        prefix += [vms.tool("setpriv"), "--bounding-set=-perfmon,-sys_admin,-ipc_lock"]
    with (
        # It comes to no safepoint, on the way to which a stack cannot be followed.
        running(vms.jdk(21), "Spending", "split", folder=tmp_path) as java,
        recording(java, "perf_events", "--rate", "500", prefix=prefix) as child,
    ):
        let_run(java, 0.3)
        answer = answer_after_ctrl_c(child)
    paranoia = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    assert answer["sampler"] == "perf_events" or paranoia > 2
    assert answer["has_kernel"] == (paranoia < 2 or answer["sampler"] == "interrupts")
    assert answer["samples"] >= 10 and answer["broken"] == 0
