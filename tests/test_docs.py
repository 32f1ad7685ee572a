"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess

import pytest

from sa.cli.app import VERBS
from tests.harness import vms
from tests.harness.answers import ask
from tests.harness.cli import ENV, SA
from tests.harness.java import PROGRAMS, ROOT
from tests.harness.namespaces import unshare
from tests.harness.rest import resting

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture(scope="module")
def targets(scratch):
    sources = [PROGRAMS / f"{name}.java" for name in ("Crash", "Heap", "Service")]
    flags = ("-Xmx64m", "-XX:ReservedCodeCacheSize=48m", "-XX:+UseG1GC")
    # The examples name methods that must have code, and keep it.
    flags += ("-Xbatch", "-XX:-UseCodeCacheFlushing")
    with resting(vms.jdk(21), "Service", 12, 4, *sources, folder=scratch(), flags=flags) as java:
        yield java.pid, java.gcore()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.no_cover
def test_examples_run(page, targets, tmp_path, monkeypatch):
    pid, core = targets
    (tmp_path / "core").symlink_to(core)
    (tmp_path / "fixtures").mkdir()
    shutil.copy(ROOT / "fixtures" / "c2-crash.core", tmp_path / "fixtures")
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "console"):
        for command in re.findall(r"^\$ sa (.*)", block, re.M):
            words = [str(pid) if word == "4242" else word for word in shlex.split(command, True)]
            if words[0] == "ps":
                subprocess.run([*unshare(), *SA, *words], env=ENV, check=True)
                continue
            outcome = ask(*words[: words.index("|")] if "|" in words else words)
            assert outcome.status == 0, (command, outcome)
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), {"pid": pid, "path": core})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text()):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("verb", [verb for verbs in VERBS.values() for verb in verbs])
def test_each_verb_has_an_example_and_a_place_in_the_manual(verb):
    assert f"Example: sa {verb}" in " ".join(ask(verb, "--help").stdout.split())
    assert any(re.search(rf"sa {verb}\b", page.read_text()) for page in PAGES)
