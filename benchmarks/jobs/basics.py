import sa
from benchmarks.bench import Job
from tests.harness.crashes import crash
from tests.harness.java import PROGRAMS


def jobs(bench):
    with bench.service() as java:
        for kind in ("live", "kernel"):
            target = java.target(kind)
            where = "live" if kind == "live" else "core"
            goal = 15 if kind == "live" else 5
            printmdo = bench.clhsdb(target, "printmdo -a")
            jinfo = bench.jhsdb("jinfo", target, "--flags")
            yield Job(f"flags, {where}", bench.sa("flags", target), jinfo, 1.5)
            yield Job(
                f"methods --json, {where}", bench.sa("methods", target, "--json"), printmdo, goal
            )
            yield Job(f"methods, {where}", bench.sa("methods", target), printmdo, goal)
            one = bench.sa("replay", target, "--method", "HashMap.putVal")
            every = bench.sa("methods", target, "--json")._replace(label="sa methods --json")
            yield Job(f"replay --method, {where}", one, every, 1 / 1.5)
            yield Job(f"snapshot, {where}", bench.sa("snapshot", target, "-o", "out.gz", "--force"))
            yield Job(f"vm.methods(), {where}", bench.api(target, "vm.methods()"), printmdo, goal)
    core = _compiler_crash(bench)
    dump = bench.clhsdb(core, "dumpreplaydata -a")
    yield Job("replay, crash core", bench.sa("replay", core), dump, 2)
    yield Job("ci, crash core", bench.sa("ci", core))
    with bench.running("Counts") as java:
        printmdo = bench.clhsdb(java.pid, "printmdo -a")
        yield Job("methods --json, small VM", bench.sa("methods", java.pid, "--json"), printmdo, 2)
        yield Job("snapshot, small VM", bench.sa("snapshot", java.pid, "-o", "small.gz", "--force"))
    if bench.large:
        with bench.running("ManyMethods", 300_000, "/usr/share/java/js.jar") as java:
            for verb, *options in (["methods"], ["classes"], ["why", "--seconds", "0"]):
                yield Job(
                    f"{verb} --json, 300,000 methods", bench.sa(verb, java.pid, "--json", *options)
                )


def _compiler_crash(bench):
    """Debian's libjvm has no symbol to patch, so C2 is made to fail by a limit of its own."""
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+AbortVMOnCompilationFailure"]
    flags += ["-XX:-TieredCompilation", "-XX:MaxNodeLimit=1000", "-XX:NodeLimitFudgeFactor=100"]
    sources = [PROGRAMS / "Heap.java"]
    core = crash(bench.jdk, bench.new_folder(), "Service", 99, 0, *sources, flags=flags).core
    with sa.open_core(core) as vm:
        assert vm.compilations()
    return core
