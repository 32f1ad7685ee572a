import zipfile
from pathlib import Path

from benchmarks.bench import Command, Job
from tests.harness import vms
from tests.harness.java import compiled
from tests.harness.visualvm import visualvm_command

H2 = Path("/usr/share/java/h2.jar")
FLAGS = ["-XX:+UseG1GC", "-Xmx1g"]
VISUALVM_SECONDS = 60


def jobs(bench):
    if not H2.exists():
        vms.missing("libh2-java")
    path, dump = f"{compiled('Hoard', jdk=bench.jdk)}:{H2}", bench.folder / "heap.hprof"
    heaps = {
        "H2": (["h2"], 1 / 4),
        "javac": (["javac", _java_base(bench.folder)], 1 / 4),
        "a LinkedList": (["list"], 1 / 10),
        "a LinkedHashMap": (["map"], None),
    }
    for name, (arguments, goal) in heaps.items():
        with bench.running("Hoard", *arguments, flags=FLAGS, classes=path) as java:
            leaks, own = (
                bench.sa("leaks", java.pid),
                bench.jcmd(java.pid, "GC.heap_dump", "-overwrite", dump),
            )
            yield Job(f"leaks, {name}, live", leaks, own, goal)
            if bench.large:
                dump.unlink(missing_ok=True)
                java.jcmd("GC.heap_dump", str(dump))
                yield Job(f"leaks beside VisualVM, {name}", leaks, _visualvm(dump))
            yield Job(f"leaks, {name}, core", bench.sa("leaks", core := java.kernel_core()))
            yield Job(
                f"vm.retained_by_class(), {name}, core", bench.api(core, "vm.retained_by_class()")
            )
            core.unlink()
    for orders in (1_000_000, 10_000_000)[: 1 + bench.large]:
        with bench.running("Heap", orders, flags=[FLAGS[0], f"-Xmx{orders // 2500}m"]) as java:
            yield Job(f"leaks, {6 * orders // 10**6}M objects, live", bench.sa("leaks", java.pid))


def _visualvm(dump):
    """It is ended after a while, which its time then shows."""
    java = visualvm_command("HprofRetained", dump, flags=["-Xmx4g"])
    script = f'rm -rf "{dump}.hwcache"; timeout {VISUALVM_SECONDS} "$@" || [ $? = 124 ]'
    return Command("VisualVM", ["sh", "-c", script, "sh", *java])


def _java_base(folder):
    with zipfile.ZipFile(vms.jdk(17).home / "lib" / "src.zip") as sources:
        sources.extractall(folder, [n for n in sources.namelist() if n.startswith("java.base/")])
    return folder / "java.base"
