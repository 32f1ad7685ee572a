"""docs/jhsdb.md lacks nothing that jhsdb has, and names nothing that sa lacks."""

import re
import subprocess

from typer.main import get_command

import sa
from sa.cli.app import build_app
from tests.harness import vms
from tests.harness.java import ROOT

PAGE = (ROOT / "docs" / "jhsdb.md").read_text()


def jhsdb(*arguments, stdin=""):
    command = [vms.debian_jdk().tool("jhsdb"), *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True).stdout


def test_every_tool_and_command_has_a_row():
    tools = re.findall(r"(?m)^ +(\w+) ", jhsdb("--help"))
    commands = re.findall(r"(?m)^  (\w+)", jhsdb("clhsdb", stdin="help\nquit\n"))
    assert len(tools) > 5 and len(commands) > 50
    assert [tool for tool in tools if f"| `{tool}` |" not in PAGE] == []
    assert [each for each in commands if f"| `clhsdb` | `{each}` |" not in PAGE] == []


def test_every_equivalent_exists():
    verbs = get_command(build_app()).commands
    for verb, rest in re.findall(r"`sa (\w+) T([^`]*)`", PAGE):
        options = {option for parameter in verbs[verb].params for option in parameter.opts}
        assert set(re.findall(r" (--?[\w-]+)", rest)) <= options, verb
    for name in re.findall(r"`vm\.(\w+)\(", PAGE):
        assert hasattr(sa.Jvm, name)
