"""Running verbs inside the test's own process, which is quick enough to compare many of them."""

import json
from typing import NamedTuple

from typer.testing import CliRunner

from sa.cli.app import build_app


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def ask(*arguments):
    words = [str(argument) for argument in arguments]
    result = CliRunner().invoke(build_app(words[0]), words, catch_exceptions=False)
    return Outcome(result.exit_code, result.stdout, result.stderr)


def answer(*arguments):
    """The JSON of a whole answer, without the warnings."""
    outcome = ask(*arguments, "--json")
    assert outcome.status == 0, (arguments, outcome.stderr)
    return {key: value for key, value in json.loads(outcome.stdout).items() if key != "warnings"}


def jit_answers(compiled, *target):
    """What the JIT verbs and `threads` say. `compiled` names a method that has code."""
    holder = f"{compiled.rpartition('.')[0]}.*"
    questions = [
        ["flags"],
        ["methods", holder],
        ["profile", holder],
        ["deopts", holder],
        ["why", holder, "--seconds", "0"],
        ["code", holder],
        ["disasm", compiled],
        ["replay", "--method", compiled],
        ["threads"],
    ]
    return {verb: answer(verb, *target, *rest) for verb, *rest in questions}
