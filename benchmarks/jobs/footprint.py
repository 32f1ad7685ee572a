from benchmarks.bench import Job
from tests.harness.java import PROGRAMS
from tests.harness.native_memory import MB, library, take

NMT = "-XX:NativeMemoryTracking=summary"


def jobs(bench):
    sources = [PROGRAMS / f"{name}.java" for name in ("Crash", "Heap", "Service")]
    with bench.running("Service", 30, 200, *sources, flags=["-Xmx256m", NMT]) as java:
        jcmd = bench.jcmd(java.pid, "VM.native_memory")
        yield Job("footprint, live", bench.sa("footprint", java.pid), jcmd, 1 / 3)
        yield Job("vm.footprint(), live", bench.api(java.pid, "vm.footprint()"), jcmd, 1 / 3)
        yield Job("footprint, core", bench.sa("footprint", java.kernel_core()))
    if bench.large:
        flags = ["-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch"]
        with bench.running("NativeMemory", library(bench.folder), flags=flags) as java:
            take(java, "direct", 1000, MB)
            take(java, "free", 20_000_000, 200)
            take(java, "stacks", 2000, 100_000)
            name = "footprint, 7 GB with 200,000 free chunks and 2,000 threads"
            yield Job(name, bench.sa("footprint", java.pid))
