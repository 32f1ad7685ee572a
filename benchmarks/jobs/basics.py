from benchmarks.bench import Job


def jobs(bench):
    with bench.service() as java:
        yield Job("ps", bench.sa("ps"))
        for kind in ("live", "kernel"):
            target = java.target(kind)
            where = "live" if kind == "live" else "core"
            printmdo = bench.clhsdb(target, "printmdo -a")
            jinfo = bench.jhsdb("jinfo", target, "--flags")
            yield Job(f"flags, {where}", bench.sa("flags", target), jinfo, 1.5)
            yield Job(
                f"methods --json, {where}", bench.sa("methods", target, "--json"), printmdo, 10
            )
            yield Job(f"methods, {where}", bench.sa("methods", target), printmdo, 10)
            yield Job(f"vm.methods(), {where}", bench.api(target, "vm.methods()"), printmdo, 10)
