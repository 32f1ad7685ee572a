from benchmarks.bench import Job


def jobs(bench):
    for count in (200, 2000) if bench.large else (200,):
        with bench.service(count) as java:
            for kind in ("live", "kernel"):
                target = java.target(kind)
                where = f"{count:,} threads, {'live' if kind == 'live' else 'core'}"
                jstack = bench.jhsdb("jstack", target)
                yield Job(f"threads, {where}", bench.sa("threads", target), jstack, 10)
                yield Job(f"vm.threads(), {where}", bench.api(target, "vm.threads()"), jstack, 10)
                if count == 200:
                    yield from _small_jobs(bench, target, where)


def _small_jobs(bench, target, where):
    mixed = bench.jhsdb("jstack", target, "--mixed")
    yield Job(f"threads --native, {where}", bench.sa("threads", target, "--native"), mixed, 2)
    sysprops = bench.jhsdb("jinfo", target, "--sysprops")
    yield Job(f"props, {where}", bench.sa("props", target), sysprops, 2)
    yield Job(f"perf, {where}", bench.sa("perf", target), bench.jhsdb("jsnap", target, "--all"), 2)
    yield Job(f"info, {where}", bench.sa("info", target))
