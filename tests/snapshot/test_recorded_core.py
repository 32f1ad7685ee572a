"""The core in fixtures/: a snapshot in format 1, which must keep giving every answer that it gave.

It needs no Java. Its answers are those of sa 0.1.0, with "CORE" in place of its path.
"""

import json
import lzma
import shlex

import pytest

from tests.harness.answers import ask
from tests.harness.cli import refusal, run_sa
from tests.harness.java import ROOT

CORE = ROOT / "fixtures" / "c2-crash.core"
ANSWERS = json.loads(lzma.decompress(CORE.with_suffix(".answers.xz").read_bytes()))


def changes(old, new, key=""):
    """Where an answer no longer holds. It may have more keys, and call more counts lower bounds."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            yield from changes(old[name], new.get(name, "no such key"), name)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from changes(*pair, key)
    elif key.endswith("lower_bound") and (old, new) == (False, True):
        return
    elif old != new and not (key == "evidence" and new == f"at least {old}"):
        yield f"{key}: {old!r:.200} is now {new!r:.200}"


@pytest.mark.parametrize("question", ANSWERS)
def test_it_gives_the_answers_that_it_gave(question):
    verb, *options = shlex.split(question)
    outcome = ask(verb, CORE, *options, "--json", *["--secrets"] * (verb == "replay"))
    assert outcome.status == 0, outcome.stderr
    given = json.loads(outcome.stdout.replace(str(CORE), "CORE"))
    assert list(changes(ANSWERS[question], given))[:5] == []


def test_a_question_that_it_cannot_answer_says_so():
    assert "Take a new one" in refusal("perf", CORE)
    assert "An earlier sa wrote it" in refusal("props", CORE)


def facts(replay):
    """Without comments, and without the two statics that the VM's own writer gets wrong."""
    skipped = ("#", "staticfield Crash TEXT ", "staticfield Crash TWICE ")
    return [line for line in replay.splitlines() if not line.startswith(skipped)]


def test_its_replay_file_is_the_vms_own():
    ours = run_sa("replay", CORE).stdout
    assert facts(ours) == facts(CORE.with_suffix(".replay").read_text())
    assert 'staticfield Crash TEXT Ljava/lang/String; "caf\\u00e9 q\\u000a"' in ours


def test_a_bundle_comes_from_it_alone(tmp_path):
    assert ask("replay", CORE, "--bundle", tmp_path / "bundle").status == 0


def test_it_is_a_small_elf_core():
    assert CORE.stat().st_size <= 2_000_000
    assert lzma.decompress(CORE.read_bytes()).startswith(b"\x7fELF")
