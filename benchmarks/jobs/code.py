from benchmarks.bench import Job
from tests.harness.java import PROGRAMS

ONE = "java.util.HashMap.putVal"


def jobs(bench):
    with bench.service() as java:
        for kind in ("live", "kernel"):
            target = java.target(kind)
            where = "live" if kind == "live" else "core"
            printmdo = bench.clhsdb(target, "printmdo -a")
            for name, ours, goal in (
                ("code", bench.sa("code", target), 5),
                ("code --json", bench.sa("code", target, "--json"), 5),
                ("vm.nmethods()", bench.api(target, "vm.nmethods()"), 5),
                ("code of one method", bench.sa("code", target, ONE), 10),
                ("disasm of one method", bench.sa("disasm", target, ONE), 10),
                ("vm.disassemble()", bench.api(target, f"list(vm.disassemble({ONE!r}))"), 10),
            ):
                yield Job(f"{name}, {where}", ours, printmdo, goal)
    if bench.large:
        # -Xcomp compiles all that runs, which gives several times the nmethods.
        flags = ["-Xmx256m", "-Xcomp", "-XX:TieredStopAtLevel=3"]
        with bench.running("Service", 1, 1, PROGRAMS / "Heap.java", flags=flags) as java:
            yield Job("code --json, all compiled", bench.sa("code", java.pid, "--json"))
