"""What every verb has in common, shown on the recorded core."""

import json
import os
import pty
import subprocess

from sa.render.text import Styled, table, to_text
from tests.harness.cli import ENV, SA, refusal, run_sa
from tests.harness.java import ROOT

CORE = ROOT / "fixtures" / "c2-crash.core"


def test_a_closed_pipe_ends_the_run_quietly():
    with subprocess.Popen(
        [*SA, "methods", CORE, "-n", "0"], env=ENV, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert b"INVOCATIONS" in process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 0


def test_output_goes_to_a_file_and_never_over_one(tmp_path):
    path = tmp_path / "flags.json"
    assert run_sa("flags", CORE, "--json", "-o", path).stdout == ""
    assert json.loads(path.read_text())["complete"] is True
    assert "--force" in refusal("flags", CORE, "-o", path)
    run_sa("flags", CORE, "-o", path, "--force")
    assert "-XX:+UseSerialGC" in path.read_text()


def test_wrong_usage_exits_2():
    run_sa("methods", status=2)
    run_sa("methods", CORE, "--sort", "sideways", status=2)


def on_terminal(**variables):
    reader, writer = pty.openpty()
    env = {**{k: v for k, v in ENV.items() if k != "NO_COLOR"}, "TERM": "xterm", **variables}
    subprocess.run([*SA, "flags", CORE, "UseSerialGC"], env=env, stdout=writer, check=True)
    os.close(writer)
    with open(reader, "rb", buffering=0) as screen:
        return screen.read(4096)


def test_colour_is_for_terminals_that_want_it():
    assert b"\x1b[" in on_terminal()
    assert b"\x1b[" not in on_terminal(NO_COLOR="1")


def test_control_characters_stay_text():
    rows = [("a\x1b[2J\n\x9b\u202e", Styled("\x07", "red"))]
    text = to_text(table(("NAME", "MORE"), rows))
    assert text.splitlines()[1] == "a\\u001b[2J\\u000a\\u009b\\u202e  \\u0007"
