"""What sampling costs the target, beside other profilers, and what it costs `sa`."""

import argparse
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial

from tests.harness import vms
from tests.harness.cli import ENV, SA
from tests.harness.java import PROGRAMS, Java, compiled
from tests.harness.sampling import SAMPLERS

SETTLING, MEASURING, WARMING = 1, 3, 10  # seconds
RUNS = 5


@contextmanager
def program(release, name, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        command = ["-XX:+UseG1GC", "-Xmx256m", "-cp", compiled(name), name, *arguments]
        java = Java(vms.jdk(release), command, folder)
        try:
            java.wait_for("READY")
            yield java
        finally:
            java.kill()


def record(java, *options, sampler="perf_events"):
    command = [*SA, "record", *map(str, (java.pid, *options))]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    return subprocess.Popen(command, env=ENV, **streams, **SAMPLERS[sampler])


def missing_time(java):
    """In percent."""
    for seconds in (SETTLING, MEASURING):
        time.sleep(seconds)
        java.send()
        millionths = int(java.read_line())
    return millionths / 10_000


def under_sa(java, rate, sampler):
    child = record(java, "--seconds", 0, "--rate", rate, sampler=sampler)
    missing = missing_time(java)
    child.send_signal(signal.SIGINT)
    child.communicate()
    return missing


def under_jfr(java, rate):
    """With its execution samples alone."""
    event = "+jdk.ExecutionSample#"
    settings = ("settings=none", f"{event}enabled=true", f"{event}period={1000 // rate}ms")
    assert "Started" in java.jcmd("JFR.start", "name=it", *settings)
    missing = missing_time(java)
    java.jcmd("JFR.stop", "name=it")
    return missing


def under_async_profiler(java, rate, asprof):
    def command(*words):
        subprocess.run([asprof, *words, str(java.pid)], check=True, capture_output=True)

    command("start", "-e", "cpu", "-i", f"{1000 // rate}ms")
    missing = missing_time(java)
    command("stop")
    return missing


def added_losses(java, rate, profilers):
    """What goes missing without a profiler drifts, so it is measured beside each."""
    return [under(java, rate) - missing_time(java) for under in profilers]


def cost_to_target(options):
    profilers = {f"`sa`, {each}": partial(under_sa, sampler=each) for each in SAMPLERS}
    profilers["JFR"] = under_jfr
    if options.asprof:
        profilers["async-profiler"] = partial(under_async_profiler, asprof=options.asprof)
    print(f"| Rate (Hz) | {' | '.join(profilers)} |\n|--:{'|--:' * len(profilers)}|")
    with program(21, "Robbed") as java:
        for rate in (100, 1000):
            runs = [added_losses(java, rate, profilers.values()) for _ in range(RUNS)]
            found = map(statistics.median, zip(*runs, strict=True))
            print(f"| {rate:,} | {' | '.join(f'{it:.2f}%' for it in found)} |", flush=True)


def cost_to_sa(options):
    print("| JDK | Seconds | Samples | Lost | Broken | Cut | CPU a sample (µs) | Peak (MB) |")
    print("|--:" * 8 + "|")
    sources = [PROGRAMS / f"{name}.java" for name in ("Crash", "Stacks", "Service")]
    for release in options.jdks:
        with program(release, "Busy", "javac", *sources) as java:
            time.sleep(WARMING)
            child = record(java, "--seconds", options.seconds, "--rate", 1000)
            said = child.stdout.read().replace(",", "")
            usage = os.wait4(child.pid, 0)[2]
        pattern = r"(\d+) CPU samples.*?(\S+) of the stacks.*?(\S+) are cut; (\d+) samples"
        samples, broken, cut, lost = re.match(pattern, said, re.S).groups()
        each = 1e6 * (usage.ru_utime + usage.ru_stime) / int(samples)
        cells = [release, options.seconds, f"{int(samples):,}", lost, broken, cut, round(each)]
        print(f"| {' | '.join(map(str, cells))} | {usage.ru_maxrss >> 10} |", flush=True)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.sampling", description=__doc__)
    parser.add_argument("whose", choices=("target", "sa"), help="whose cost to measure")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--jdks", type=int, nargs="+", default=[21, 25])
    parser.add_argument("--asprof", help="async-profiler's program, to measure it too")
    options = parser.parse_args()
    (cost_to_target if options.whose == "target" else cost_to_sa)(options)


if __name__ == "__main__":
    main()
