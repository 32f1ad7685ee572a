"""The longest stall that a thread of the target feels under each verb, and under jcmd."""

import argparse
import re
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.harness import vms
from tests.harness.cli import run_sa
from tests.harness.java import Java, compiled


class Job(NamedTuple):
    verb: str
    jcmd: str | None = None  # the command that does the same
    goal: float | None = None  # the largest ratio of our stall to jcmd's


class Target(NamedTuple):
    name: str
    arguments: str  # of fixtures/programs/Ticker.java
    flags: str
    jobs: list[Job]
    jdk: int = 21


HISTO = Job("histo", "GC.class_histogram -all", 0.5)
LIVE = Job("histo --live", "GC.heap_dump out", 1)
DUMP = Job("heapdump -o out", "GC.heap_dump out", 1)
LEAKS = Job("leaks", "GC.heap_dump out", 1)
THREADS = Job("threads", "Thread.print")
SMALL_JOBS = [Job("methods"), Job("why"), Job("ci"), THREADS, Job("snapshot -o out")]
VIRTUAL_JOBS = [DUMP._replace(goal=4), LIVE._replace(goal=4), Job("threads")]


def old_heap(gigabytes, collector):
    flags = f"-XX:+Use{collector}GC -Xms{gigabytes + 1}g -Xmx{gigabytes + 1}g"
    flags += "" if collector == "G1" else " -Xmn512m"
    jobs = [HISTO, LIVE, DUMP, LEAKS] if collector == "G1" else [HISTO]
    return Target(f"{gigabytes} GB, {collector}", f"megabytes {1024 * gigabytes}", flags, jobs)


G1 = "-XX:+UseG1GC -Xmx1g"
TARGETS = [
    Target("200 threads", "threads 200", G1, SMALL_JOBS),
    Target("2,000 threads", "threads 2000", G1, [THREADS._replace(goal=0.5)]),
    Target("100,000 virtual threads", "virtual 100000", G1, VIRTUAL_JOBS, jdk=25),
    *(old_heap(size, collector) for size in (1, 4) for collector in ("G1", "Parallel", "Serial")),
]


def longest_stall(java, runs, act):
    """In milliseconds: the median over the runs."""
    stalls = []
    for _ in range(runs):
        java.send()
        java.read_line()
        act()
        java.send()
        stalls.append(int(java.read_line()) / 1000)
        Path(java.folder, "out").unlink(missing_ok=True)
    return statistics.median(stalls)


def row(java, target, job, runs):
    verb, *options = job.verb.split()
    ours = longest_stall(java, runs, lambda: run_sa(verb, java.pid, *options, cwd=java.folder))
    cells = [job.verb.removesuffix(" -o out"), target.name, f"{ours:,.0f}", "", "", ""]
    if job.jcmd:
        theirs = longest_stall(java, runs, lambda: java.jcmd(*job.jcmd.split()))
        verdict = f"{job.goal}{'' if ours <= job.goal * theirs else ', missed'}" if job.goal else ""
        cells[3:] = f"{theirs:,.0f}", f"{ours / theirs:.2f}", verdict
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.pauses", description=__doc__)
    parser.add_argument("rows", nargs="?", default="", help='a regex, as in "histo on 1 GB, G1"')
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print("| Verb | Target | `sa` (ms) | jcmd (ms) | Ratio | Goal |\n|---|---|--:|--:|--:|--:|")
    classes = compiled("Ticker", "Service", "Heap")
    for target in TARGETS:
        named = {f"{job.verb.removesuffix(' -o out')} on {target.name}": job for job in target.jobs}
        if not (jobs := [job for name, job in named.items() if re.search(options.rows, name)]):
            continue
        with tempfile.TemporaryDirectory() as folder:
            command = [*target.flags.split(), "-cp", classes, "Ticker", *target.arguments.split()]
            java = Java(vms.jdk(target.jdk), command, folder)
            try:
                java.wait_for("READY")
                for job in jobs:
                    print(row(java, target, job, options.runs), flush=True)
            finally:
                java.kill()


if __name__ == "__main__":
    main()
