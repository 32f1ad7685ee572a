import sa
from benchmarks.bench import Job

JAVAC = "com.sun.tools.javac.*"  # about 1,000 classes
REFRESHES = "s = vm.sampler()\nfor _ in range({}): s.sample()"


def jobs(bench):
    with bench.service() as java:
        with sa.attach(java.pid) as vm:
            names = [each.name for each in vm.classes(JAVAC) if not each.is_hidden]
            address = hex(vm.nmethods("HashMap.putVal")[0].code_begin + 64)
        # The difference between these two rows is 100 refreshes.
        yield Job("top: start", bench.api(java.pid, REFRESHES.format(0)))
        yield Job("top: start and 100 refreshes", bench.api(java.pid, REFRESHES.format(100)))
        for kind in ("live", "kernel"):
            target = java.target(kind)
            where = "live" if kind == "live" else "core"
            script = "".join(f"dumpclass {name} theirs\n" for name in names) + "quit\n"
            peer = bench.jhsdb("clhsdb", target, stdin=script)._replace(label="clhsdb dumpclass")
            what = f"{len(names):,} classes, {where}"
            ours = bench.sa("dumpclass", target, JAVAC, "-o", "ours", "--force")
            yield Job(f"dumpclass, {what}", ours, peer, 5)
            code = f"vm.dump_classes('ours.jar', {JAVAC!r}, force=True)"
            yield Job(f"vm.dump_classes() to a jar, {what}", bench.api(target, code), peer, 5)
            listing = bench.clhsdb(target, "classes")
            yield Job(f"classes, {where}", bench.sa("classes", target), listing, 2)
            whatis = bench.clhsdb(target, f"whatis {address}")._replace(label="clhsdb whatis")
            yield Job(f"whatis, {where}", bench.sa("whatis", target, address), whatis, 2)
            types = bench.clhsdb(target, "vmstructsdump")
            yield Job(f"types, {where}", bench.sa("types", target, "*"), types, 2)
            if bench.large:
                everything = bench.sa("dumpclass", target, "-o", "all.jar", "--force")
                yield Job(f"dumpclass, every class, {where}", everything)
