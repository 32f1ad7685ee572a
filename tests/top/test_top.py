import json
import subprocess

import pytest

from tests.harness import vms
from tests.harness.cli import ENV, SA, refusal, run_sa
from tests.harness.java import running
from tests.harness.terminal import in_terminal

# At tier 3 the counters keep counting.
FLAGS = ("-XX:TieredStopAtLevel=3",)


@pytest.fixture
def java(tmp_path):
    with running(vms.jdk(vms.RELEASES[-1]), "Pulse", folder=tmp_path, flags=FLAGS) as java:
        java.send("spin")
        java.wait_for("DONE")
        yield java


def comes_first(one, other):
    def check(screen):
        table = screen.partition("Tier 4 code")[0]
        return 0 <= table.find(one) < table.find(other)

    return check


def test_keys_a_resize_and_the_end_of_the_target(java, tmp_path):
    with in_terminal([*SA, "top", java.pid, "-i", 0.3], tmp_path) as terminal:
        terminal.wait_for("by time")
        terminal.press("h")
        screen = terminal.wait_for(comes_first("Pulse.looping(int)", "Pulse.often(int)"))
        assert "Tier 4 code is not counted" in screen and "Code cache" in screen
        terminal.wait_for("spinner \\u001b[31m世界")
        terminal.press("c")
        terminal.wait_for(comes_first("Pulse.often(int)", "Pulse.looping(int)"))

        terminal.type("/LOOPX")
        terminal.press("BSpace", "Enter")
        screen = terminal.wait_for("1 active matching 'LOOP'")
        assert "Pulse.often" not in screen.partition("Tier 4 code")[0]
        terminal.press("Down", "Enter")
        terminal.wait_for("if_icmpge")
        terminal.press("q")
        terminal.wait_for("Esc resume")
        terminal.press("Space", "Escape")
        terminal.wait_for(lambda screen: "matching" not in screen and "active" in screen)

        for width, height in ((5, 2), (60, 20), (200, 50)):
            terminal.resize(width, height)
            if width > 5:
                terminal.wait_for(lambda it, rows=height: it.split("\n")[rows - 1][:6] == "q quit")
                terminal.wait_for(lambda it, end=width - 1: len(it.split("\n")[0]) == end)
        java.finish()
        screen = terminal.wait_for("STATUS 0")
        assert "the process has exited" in screen and "CALLS/s" in screen


def test_q_gives_the_terminal_back(java, tmp_path):
    with in_terminal([*SA, "top", java.pid], tmp_path) as terminal:
        terminal.wait_for("q quit")
        terminal.press("q")
        assert terminal.wait_for("STATUS").split() == ["STATUS", "0"]


def test_without_a_terminal(java):
    output = run_sa("top", java.pid, "Pulse.often", "--json", "-i", 0.4, "-c", 3).stdout
    samples = [json.loads(line) for line in output.splitlines()]
    assert len(samples) == 3 and all(each["complete"] for each in samples)
    assert {row["name"] for each in samples for row in each["methods"]} == {"often"}
    text = run_sa("top", java.pid, "-i", 0.1, "-c", 2).stdout
    assert text.count("CALLS/s") == 2 and "\x1b" not in text

    command = [*SA, "top", str(java.pid), "--json", "-i", "0.1"]
    with subprocess.Popen(command, env=ENV, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as top:
        assert json.loads(top.stdout.readline())["seconds"] > 0
        top.stdout.close()
        assert (top.stderr.read(), top.wait()) == (b"", 0)
    assert "sa methods" in refusal("top", java.kernel_core())


def test_it_leads_with_code_that_counts_nothing(tmp_path):
    flags = ("-Xbatch", "-XX:CompileCommand=exclude,Shapes::main")
    with running(vms.jdk(vms.RELEASES[-1]), "Shapes", folder=tmp_path, flags=flags) as java:
        java.send()
        text = run_sa("top", java.pid, "-c", 1, "--rate", 250).stdout
        sample = json.loads(run_sa("top", java.pid, "--json", "-c", 1, "--rate", 250).stdout)
        unsampled = json.loads(
            run_sa("top", java.pid, "--json", "-c", 1, "-i", 0.1, "--rate", 0).stdout
        )
    assert "Shapes.divide" in text.partition("METHOD")[2].splitlines()[1]
    assert "\nCollections " in text and "\nSafepoints " in text
    first = sample["sampled"]["methods"][0]
    assert (first["name"], first["tier"]) == ("divide", 4) and first["self"] > 0.8
    assert (sample["collections"]["count"], sample["collections"]["allocated"]) == (0, 0)
    assert unsampled["sampled"] is None and unsampled["safepoints"]["pending"] is False
