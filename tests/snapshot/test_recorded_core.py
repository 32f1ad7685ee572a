"""The core in fixtures/, which must work on a machine that has no Java."""

import lzma

from tests.harness.answers import answer, ask
from tests.harness.cli import run_sa
from tests.harness.java import ROOT

CORE = ROOT / "fixtures" / "c2-crash.core"


def facts(replay):
    """Without comments, and without the two statics that the VM's own writer gets wrong."""
    skipped = ("#", "staticfield Crash TEXT ", "staticfield Crash TWICE ")
    return [line for line in replay.splitlines() if not line.startswith(skipped)]


def test_its_replay_file_is_the_vms_own():
    ours = run_sa("replay", CORE).stdout
    assert facts(ours) == facts(CORE.with_suffix(".replay").read_text())
    assert 'staticfield Crash TEXT Ljava/lang/String; "caf\\u00e9 q\\u000a"' in ours


def test_the_verbs_answer_from_it_alone(tmp_path):
    assert answer("info", CORE)["crash"]["compiling"]["name"] == "hot"
    assert len(answer("flags", CORE)["flags"]) > 500
    (compilation,) = answer("ci", CORE)["compilations"]
    assert (compilation["class"], compilation["name"], compilation["tier"]) == ("Crash", "hot", 4)
    (main,) = answer("methods", CORE, "Crash.main")["methods"]
    assert main["invocations"] == 1
    assert len(answer("methods", CORE)["methods"]) > 10_000
    assert "main" in [thread["name"] for thread in answer("threads", CORE)["threads"]]
    for verb in ("profile", "deopts", "why", "code", "disasm"):
        assert ask(verb, CORE, "Crash.trapping").status == 0, verb
    assert ask("replay", CORE, "--bundle", tmp_path / "bundle").status == 0


def test_it_is_a_small_elf_core():
    assert CORE.stat().st_size <= 2_000_000
    assert lzma.decompress(CORE.read_bytes()).startswith(b"\x7fELF")
