from benchmarks.bench import Job
from tests.harness.java import PROGRAMS

ONE = "java.util.HashMap.putVal"
UNWATCHED = ("--seconds", "0")


def _options(verb):
    return UNWATCHED if verb == "why" else ()


def jobs(bench):
    with bench.service() as java:
        for kind in ("live", "kernel"):
            target = java.target(kind)
            where = "live" if kind == "live" else "core"
            printmdo = bench.clhsdb(target, "printmdo -a")
            goal = 5 if kind == "live" else 3
            for arguments in (
                ("profile", "--json"),
                ("profile", "-n", "0"),
                ("deopts",),
                ("why", *UNWATCHED),
            ):
                command = bench.sa(arguments[0], target, *arguments[1:])
                least = max(goal, 4) if arguments[0] == "why" else goal
                yield Job(f"{' '.join(arguments)}, {where}", command, printmdo, least)
            for verb in ("profile", "deopts", "why"):
                yield Job(
                    f"{verb} of one method, {where}",
                    bench.sa(verb, target, ONE, *_options(verb)),
                    printmdo,
                    10,
                )
            for call in ("vm.profiles()", "vm.deopts()", "vm.findings(seconds=0)"):
                yield Job(f"{call}, {where}", bench.api(target, call), printmdo, goal)
    with bench.running("Busy", "javac", PROGRAMS / "Heap.java", flags=["-Xmx256m"]) as java:
        yield Job("why with its watch, busy javac", bench.sa("why", java.pid))
    if bench.large:
        # -Xcomp profiles all that runs, which gives several times the profiles.
        flags = ["-Xmx256m", "-Xcomp", "-XX:TieredStopAtLevel=3"]
        with bench.running("Service", 1, 1, PROGRAMS / "Heap.java", flags=flags) as java:
            for verb in ("profile", "deopts", "why"):
                yield Job(
                    f"{verb} --json, all profiled",
                    bench.sa(verb, java.pid, "--json", *_options(verb)),
                )
