"""Running Planted under each collector, and the VM's own histograms to compare with."""

import re
from collections import Counter

import pytest

from tests.harness import vms
from tests.harness.hangs import settle
from tests.harness.java import compiled, running
from tests.harness.rest import resting

# The flags of each collector, and the releases that have it.
COLLECTORS = {
    "Serial": (["-XX:+UseSerialGC"], range(8, 99)),
    "Parallel": (["-XX:+UseParallelGC"], range(8, 99)),
    "CMS": (["-XX:+UseConcMarkSweepGC"], range(8, 14)),
    "G1": (["-XX:+UseG1GC"], range(8, 99)),
    "Epsilon": (["-XX:+UseEpsilonGC"], range(11, 99)),
    "Shenandoah": (["-XX:+UseShenandoahGC"], range(12, 99)),
    "ZGC": (["-XX:+UseZGC", "-XX:-ZGenerational"], range(11, 24)),
    "GenerationalZGC": (["-XX:+UseZGC", "-XX:+ZGenerational"], range(21, 99)),
}
COMMON = [
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:+StartAttachListener",
    "-XX:TieredStopAtLevel=1",
    "-Xmx64m",
]
# In a tight heap ZGC starts cycles of its own, which move objects and clear references.
ROOMY = ("-Xms16m", "-Xmx1g")
# What Planted.plant makes and keeps.
KEPT = {
    "Planted$Kept": 5000,
    "Planted$Link": 3000,
    "Planted$Needle": 1,
    "Planted$OnStack": 1,
    "Planted$Captured": 1,
    "Planted$Doomed": 1,
    "[LPlanted$Kept;": 2,
}


def release_of(version):
    return int(str(version).partition(".")[0])


def cases(*wanted):
    """Each (release, collector, *flags) whose release is being tested; None stands for all."""
    return [
        pytest.param(version, gc, flags, id="-".join([f"jdk{version}", gc, *flags]))
        for release, gc, *flags in wanted
        for version in vms.RELEASES
        if release in (None, release_of(version)) and release_of(version) in COLLECTORS[gc][1]
    ]


def calm_flags(gc):
    """Those under which an idle program has no collections."""
    return [*COMMON, *COLLECTORS[gc][0], *(ROOMY if "ZGC" in gc else ())]


def planted(version, gc, folder, flags=()):
    return resting(vms.jdk(version), "Planted", folder=folder, flags=[*calm_flags(gc), *flags])


def restless(version, gc, folder):
    flags = [*COMMON, *COLLECTORS[gc][0], "-XX:TieredStopAtLevel=4"]
    flags.append("-XX:+ExplicitGCInvokesConcurrent")
    classes = compiled("Restless", jdk=vms.jdk(21))
    return running(vms.jdk(version), "Restless", folder=folder, flags=flags, classes=classes)


def tell(java, *commands):
    for command in commands:
        java.send(command)
        java.wait_for("DONE")


def litter(java):
    tell(java, "litter")
    settle(java.pid)


def jcmd_all(java, *commands):
    """The output of several commands, for the price of one jcmd."""
    script = java.folder / "commands"
    script.write_text("\n".join(commands))
    return java.jcmd("-f", str(script))


def vm_histograms(java, *options):
    """For each option of GC.class_histogram, instances and bytes by class."""
    output = jcmd_all(java, *(f"GC.class_histogram {each}" for each in options))
    tables = output.split("#instances")[1:]
    rows = (re.findall(r"^ *\d+: +(\d+) +(\d+) +(\S+)", table, re.M) for table in tables)
    return [by_name((name, int(n), int(size)) for n, size, name in each) for each in rows]


def by_name(rows):
    instances, sizes = Counter(), Counter()
    for name, count, size, *_ in getattr(rows, "classes", rows):
        instances[name] += count
        sizes[name] += size
    return {name: (instances[name], sizes[name]) for name in instances}


def only_planted(table):
    steady = table.keys() - {"Planted$Softly", "Planted$Weakly"}
    return {name: table[name] for name in steady if "Planted" in name or name == "[J"}


def instances(table, names=KEPT):
    return {name: table.get(name, (0,))[0] for name in names}


def excess(ours, theirs):
    """By how many instances they differ in all, without fillers, which old VMs make of int[]."""
    names = {name for name in ours.keys() | theirs.keys() if name != "[I" and "Filler" not in name}
    return sum(abs(ours.get(name, (0,))[0] - theirs.get(name, (0,))[0]) for name in names)
