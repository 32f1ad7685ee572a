"""Awkward targets that all run Counts, and the check that `sa` reads them like any other."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.harness import vms
from tests.harness.answers import answer
from tests.harness.java import PROGRAMS, SMALL, Child, compiled
from tests.harness.rest import resting

TIER_3 = ("-Xbatch", "-XX:CompileCommand=exclude,Counts::main", "-XX:TieredStopAtLevel=3")
_REAL_FILES = ("java", "libjli.so", "libjvm.so", "classes.jsa")


def counts(jdk, folder, *flags, **options):
    return resting(jdk, "Counts", folder=folder, flags=(*TIER_3, *flags), **options)


def counts_command(jdk):
    return [jdk.tool("java"), *SMALL, *TIER_3, "-cp", compiled("Counts"), "Counts"]


@contextmanager
def started(command, folder, **options):
    child = Child(command, folder, **options)
    try:
        child.wait_for("READY")
        yield child
    finally:
        child.kill()


def check_counts(*target):
    """The expected values are the arithmetic of Counts.main."""
    (warm,) = answer("methods", *target, "Counts.warm")["methods"]
    assert (warm["invocations"], warm["backedges"], warm["tier"]) == (100_000, 700_000, 3)


def check_profile_and_replay(*target):
    (profile,) = answer("profile", *target, "Counts.warm")["methods"]
    branches = [site for site in profile["sites"] if site["not_taken"]]
    (loop,) = branches
    assert loop["not_taken"] in range(7 * loop["taken"], 7 * loop["taken"] + 8)
    assert loop["taken"] > 99_000  # the first calls came before there was a profile
    replay = answer("replay", *target, "--method", "Counts.warm")["replay"]
    assert "\nciMethodData Counts warm (I)V " in replay
    assert "\ncompile Counts warm (I)V -1 3" in replay


def check_every_layer(*target):
    check_counts(*target)
    check_profile_and_replay(*target)
    main = next(each for each in answer("threads", *target)["threads"] if each["name"] == "main")
    outermost = main["frames"][-1]  # it prints READY on line 32, and sleeps on the next
    assert outermost["class"] == "Counts" and outermost["line"] in (32, 33)
    instances = {row["name"]: row["instances"] for row in answer("histo", *target)["classes"]}
    assert [count for name, count in instances.items() if name.startswith("Counts$$Lambda")] == [1]


def movable_jdk(jdk, home):
    """A JDK whose launcher, libjvm and CDS archive are copies. The rest are links."""

    def copy(source, goal):
        shutil.copy(source, goal) if Path(source).name in _REAL_FILES else os.symlink(source, goal)

    skipped = shutil.ignore_patterns("legal", "man", "jmods", "include", "demo", "sample")
    shutil.copytree(
        jdk.home, home, copy_function=copy, ignore=skipped, ignore_dangling_symlinks=True
    )
    return vms.Jdk(jdk.release, home)


def embedder(folder):
    """fixtures/programs/embed.c, compiled."""
    include = vms.jdk(21).home / "include"
    command = [vms.tool("gcc"), f"-I{include}", f"-I{include}/linux", PROGRAMS / "embed.c"]
    subprocess.run([*command, "-o", folder / "embed", "-ldl", "-pthread"], check=True)
    return folder / "embed"
