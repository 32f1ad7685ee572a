"""Which threads and locals a dump lists."""

import subprocess

import pytest

from tests.harness import vms
from tests.harness.cli import sa_json
from tests.harness.java import PROGRAMS
from tests.harness.rest import resting

WITH_SCOPES = [release for release in vms.RELEASES if int(release.partition(".")[0]) >= 21]


@pytest.mark.parametrize("release", WITH_SCOPES)
def test_subtasks_of_structured_scopes(release, tmp_path):
    with resting(vms.jdk(release), "Subtasks", folder=tmp_path, flags=["--enable-preview"]) as java:
        answer = sa_json("threads", java.pid)
        of_core = sa_json("threads", java.kernel_core())
    for each in (answer, of_core):
        assert sum(thread["kind"] == "virtual" for thread in each["threads"]) == 100
        assert [len(cycle) for cycle in each["deadlocks"]] == [2]


@pytest.mark.parametrize("release", [8, 21])
def test_a_local_that_a_deoptimization_blanked_is_left_out(release, tmp_path):
    flags = ["-Xbatch", *(f"-XX:CompileCommand=exclude,Blanked::{x}" for x in ("main", "cold"))]
    with resting(vms.jdk(release), "Blanked", folder=tmp_path, flags=flags) as java:
        threads = sa_json("threads", java.pid, "--locals")["threads"]
    (main,) = (each for each in threads if each["name"] == "main")
    values = {
        frame["name"]: {local["name"]: local["value"] for local in frame["locals"]}
        for frame in main["frames"]
    }
    assert (values["hot"], values["cold"]) == ({"kept": 3, "zero": 0}, {"unused": 0})


def test_a_forked_child_has_only_the_thread_that_forked(tmp_path):
    library = tmp_path / "libforker.so"
    gcc = [vms.tool("gcc"), "-shared", "-fPIC", PROGRAMS / "forker.c", "-o", library]
    subprocess.run(gcc, check=True)
    with resting(vms.jdk(21), "Forker", library, folder=tmp_path) as java:
        child = int(java.output[-1].split()[1])
        answer, of_parent = sa_json("threads", child), sa_json("threads", java.pid)
    (thread,) = answer["threads"]
    assert (thread["name"], thread["tid"], thread["frames"][0]["name"]) == ("main", child, "fork")
    assert "was forked from a JVM" in answer["warnings"][0]
    assert len(of_parent["threads"]) > 3 and not of_parent["warnings"]
