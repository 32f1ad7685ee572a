from benchmarks.bench import Job

ORDERS = 1_000_000  # of six objects each


def jobs(bench):
    yield from _jobs(bench, ORDERS, "6M objects", with_jhsdb=True)
    with bench.running("Chain", 10_000_000, flags=["-XX:+UseG1GC", "-Xmx1g"]) as java:
        yield Job("histo --live, a list of 10M nodes", bench.sa("histo", java.pid, "--live"))
    if bench.large:
        yield from _jobs(bench, 10 * ORDERS, "60M objects", with_jhsdb=False)


def _jobs(bench, orders, size, with_jhsdb):
    dump = bench.folder / "heap.hprof"
    flags = ["-XX:+UseG1GC", f"-Xmx{400 * orders // ORDERS}m"]
    with bench.running("Heap", orders, flags=flags) as java:
        for kind, where, goal in (("live", "live", 100), ("kernel", "core", 80)):
            target, name = java.target(kind), f"{size}, {where}"
            histo = bench.sa("histo", target)
            heapdump = bench.sa("heapdump", target, "-o", dump, "--force")
            jmap = bench.jhsdb("jmap", target, "--histo")
            binary = bench.jhsdb("jmap", target, "--binaryheap", f"--dumpfile={dump}.jhsdb")
            peer = (jmap, goal) if with_jhsdb else ()
            yield Job(f"histo, {name}", histo, *peer)
            yield Job(f"vm.histogram(), {name}", bench.api(target, "vm.histogram()"), *peer)
            yield Job(f"histo --live, {name}", bench.sa("histo", target, "--live"))
            is_compared = with_jhsdb and kind == "live"
            yield Job(f"heapdump, {name}", heapdump, *((binary, 50) if is_compared else ()))
            yield Job(
                f"inspect --instances, {name}", bench.sa("inspect", target, "Order", "--instances")
            )
            yield Job(
                f"inspect --referrers, {name}",
                bench.sa("inspect", target, "Heap.ORDERS", "--referrers"),
            )
            if kind == "live":
                own = bench.jcmd(target, "GC.class_histogram", "-all")
                yield Job(f"histo beside jcmd, {name}", histo, own, 1)
                own = bench.jcmd(target, "GC.heap_dump", "-all", "-overwrite", f"{dump}.jcmd")
                yield Job(f"heapdump beside jcmd, {name}", heapdump, own, 1)
    for file in bench.folder.glob("heap.hprof*"):
        file.unlink()
