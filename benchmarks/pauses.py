"""How long each verb holds its target, as the target measures it: `python -m benchmarks.pauses`."""

import statistics
import tempfile

from tests.harness import vms
from tests.harness.cli import run_sa
from tests.harness.java import Java, compiled

DUMP, SNAPSHOT = ("heapdump", "-o", "dump", "--force"), ("snapshot", "-o", "small.gz", "--force")
# The target, its threads and its orders of six objects each, and the verbs.
CASES = (
    ("200 threads", 200, 0, [("methods",), ("why",), ("ci",), ("threads",), SNAPSHOT]),
    ("2,000 threads", 2000, 0, [("threads",)]),
    ("6M objects", 0, 1_000_000, [("histo",), DUMP]),
)


def longest_gap(java, verb, *options):
    java.send()
    java.read_line()
    run_sa(verb, java.pid, *options, cwd=java.folder)
    java.send()
    return int(java.read_line()) / 1000


def main():
    print("| Verb | Target | Longest gap (ms) |\n|---|---|--:|")
    classes = compiled("Ticker", "Service", "Heap")
    for target, threads, orders, verbs in CASES:
        with tempfile.TemporaryDirectory() as folder:
            command = ["-XX:+UseG1GC", "-Xmx400m", "-cp", classes, "Ticker", threads, orders]
            java = Java(vms.debian_jdk(), command, folder)
            try:
                java.wait_for("READY")
                for verb in verbs:
                    gaps = [longest_gap(java, *verb) for _ in range(1 if verb == SNAPSHOT else 5)]
                    print(f"| {verb[0]} | {target} | {statistics.median(gaps):.0f} |", flush=True)
            finally:
                java.kill()


if __name__ == "__main__":
    main()
