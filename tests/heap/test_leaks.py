"""`leaks` on planted leaks, beside the program's arithmetic, VisualVM and jcmd."""

import pickle
import re
import subprocess
from typing import NamedTuple

import pytest

import sa
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.java import compiled, kernel_core_in, running
from tests.harness.rest import resting
from tests.harness.visualvm import visualvm_command
from tests.heap.planted import COLLECTORS, COMMON, cases

THREADS, REQUESTS, PLUGINS, PAGES = 4, 20_000, 100, 4000  # as in Leaky.java
CONTEXTS = (
    '4 × thread "pool-1-thread-*" → ThreadLocal Leaky.CTX → Leaky$RequestContext.seen → HashMap, '
)
VARIANTS = cases(
    (None, "G1"),
    (8, "CMS"),
    (8, "Parallel"),
    (11, "Epsilon"),
    (17, "Shenandoah"),
    (17, "ZGC"),
    (25, "GenerationalZGC"),
    (25, "Serial", "-XX:+UseCompactObjectHeaders"),
)


class Sizes(NamedTuple):
    """Of objects, as HotSpot lays them out."""

    header: int
    reference: int

    @classmethod
    def of(cls, vm):
        is_small = vm.flags.get("UseCompressedClassPointers", True)
        header = 8 if vm.flags.get("UseCompactObjectHeaders") else 12 if is_small else 16
        return cls(header, 4 if vm.flags["UseCompressedOops"] else 8)

    def instance(self, references=0, ints=0):
        return -(-(self.header + 4 * ints + self.reference * references) // 8) * 8

    def array(self, size):
        return -(-(self.header + 4 + size) // 8) * 8

    def array_list(self, count):
        capacity = 10
        while capacity < count:
            capacity += capacity >> 1
        return self.instance(1, 2) + self.array(capacity * self.reference)


def leaky(version, gc, folder, *arguments, flags=(), start=resting, **options):
    flags = [*COMMON, *COLLECTORS[gc][0], "-Xmx128m", *flags]
    return start(vms.jdk(version), "Leaky", *arguments, folder=folder, flags=flags, **options)


def starting(holders, text):
    (found,) = (each for each in holders if each.held_by.startswith(text))
    return found


@pytest.mark.parametrize("version, gc, flags", VARIANTS)
def test_holders_and_their_sizes(version, gc, flags, tmp_path):
    with leaky(version, gc, tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        leaks, size = pickle.loads(pickle.dumps(vm.leaks())), Sizes.of(vm)
    contexts, listeners, *rest = leaks.holders
    entry = size.instance(3, 1) + size.instance(ints=1) + size.array(400)
    table = size.instance(4, 4) + size.array(8192 * size.reference)
    assert (contexts.held_by, contexts.class_name) == (
        CONTEXTS + "20,000 entries",
        "java.util.HashMap",
    )
    assert contexts.retained == REQUESTS * entry + THREADS * table
    assert (contexts.instances, contexts.objects) == (THREADS, 3 * REQUESTS + 2 * THREADS)
    assert listeners.held_by == "Leaky.LISTENERS → ArrayList, 2,000 entries"
    assert listeners.retained == size.array_list(2000) + 2000 * size.array(1000)
    # A soft and a weak reference lead into this one, and take nothing from it.
    chain = starting(rest, "Leaky.chain → Leaky$Link")
    assert chain.retained == PAGES * (size.instance(2) + size.array(200))
    assert starting(rest, "Leaky.SORTED → TreeMap, 4,000 entries").objects == 3 * PAGES + 1
    assert starting(rest, "Leaky.BACKLOG → LinkedBlockingQueue, 4,000").objects > 2 * PAGES
    assert "(softly)" in starting(rest, "Leaky.onlySoftly").held_by
    (shared,) = (each for each in rest if each.is_shared)
    assert re.fullmatch(r"Leaky\$(Left|Right).PAGES → ArrayList, 4,000 entries", shared.held_by)
    assert shared.retained == PAGES * size.array(320)
    assert sum(each.retained for each in leaks.holders) <= leaks.live_bytes
    # Each loader has two instances in the list, so it is the list that retains it.
    assert starting(rest, "Leaky.HOOKS → ArrayList, 200").retained > PLUGINS * size.array(8000)
    (loaders,) = leaks.loaders
    assert (loaders.instances, loaders.example, loaders.copies) == (
        PLUGINS,
        "Leaky$Plugin",
        PLUGINS,
    )
    assert loaders.held_by == (
        "100 × Leaky.HOOKS → ArrayList → Leaky$Plugin → class Leaky$Plugin → Leaky$PluginLoader"
    )
    assert loaders.retained > PLUGINS * size.array(8000)


@pytest.mark.parametrize("version, gc, flags", cases((8, "Parallel"), (21, "G1"), (25, "Serial")))
def test_the_core_of_an_out_of_memory_error(version, gc, flags, tmp_path):
    flags = ["-Xmx32m", "-XX:+CrashOnOutOfMemoryError"]
    with leaky(version, gc, tmp_path, "die", flags=flags, start=running, ready=None) as java:
        java.finish()
    contexts, listeners, *_ = sa_json("leaks", kernel_core_in(tmp_path))["holders"]
    assert contexts["held_by"].startswith(CONTEXTS) and contexts["class"] == "java.util.HashMap"
    assert contexts["retained"] > 400 * contexts["entries"] > 8 << 20
    assert listeners["held_by"].startswith("Leaky.LISTENERS → ArrayList")


@pytest.fixture(scope="module")
def java(scratch):
    with leaky(21, "Serial", scratch()) as java:
        yield java


def test_retained_sizes_equal_visualvms(java, vm, tmp_path):
    java.jcmd("GC.heap_dump", str(dump := tmp_path / "dump.hprof"))
    output = subprocess.check_output(visualvm_command("HprofRetained", dump, "Leaky"), text=True)
    theirs, ours = dict(map(str.split, output.splitlines())), vm.inspect("Leaky", retained=True)
    for name in ("LISTENERS", "SORTED", "BACKLOG", "CTX", "weakly", "softly"):
        assert ours[name].retained == int(theirs[name]), name
    # For VisualVM the weak reference to the second link is another way to the rest.
    assert ours["chain"].retained == PAGES * int(theirs["chain"])


def test_metaspace_of_loaders_equals_jcmds(java, vm):
    rows = re.findall(r"(\d+) +Leaky\$PluginLoader", java.jcmd("VM.classloader_stats"))
    groups = {each.class_name: each for each in vm.loader_groups()}
    assert len(rows) == PLUGINS and groups["Leaky$PluginLoader"].metaspace == sum(map(int, rows))
    assert groups[None].held_by == "never unloaded" and not groups[None].is_suspect


def test_going_down(vm):
    size = Sizes.of(vm)
    (table,) = vm.holder(vm.leaks().holders[0].addresses[0], depth=3).parts
    assert (table.class_name, table.member) == ("[Ljava.util.HashMap$Node;", "table")
    assert table.objects == 1 + 3 * REQUESTS // THREADS
    assert table.parts[0].parts[0].class_name == "[B"
    hooks = {each.class_name: each for each in vm.holder("Leaky.HOOKS.elementData", 1).parts}
    assert hooks["Leaky$Plugin"].retained == 2 * PLUGINS * size.instance()
    assert hooks["java.lang.Class"].retained > PLUGINS * size.array(8000)


def test_by_class_and_by_instance(vm):
    size, rows = Sizes.of(vm), {each.class_name: each for each in vm.retained_by_class()}
    link = size.instance(2) + size.array(200)
    assert rows["Leaky$Link"][1:] == (PAGES, PAGES * size.instance(2), PAGES * link)
    links = vm.inspect_instances("Leaky$Link", limit=2, retained=True)
    assert [each.retained for each in links.shown] == [PAGES * link, (PAGES - 1) * link]


def test_the_verb(java):
    text = run_sa("leaks", java.pid, "--depth", "2").stdout
    assert CONTEXTS in text and "× java.util.HashMap$Node\n" in text and "look like a leak" in text
    core = java.gcore()
    (holder,) = sa_json("leaks", core, "Leaky.SORTED")["holders"]
    assert (holder["objects"], holder["parts"][0]["member"]) == (3 * PAGES + 1, "root")
    assert "(loaded 100 times)" in run_sa("leaks", core, "--loaders").stdout
    assert "Leaky$RequestContext" in run_sa("leaks", core, "--classes").stdout
    assert "retains 937.5 KB" in run_sa("inspect", core, "Leaky.chain", "--retained").stdout
    assert "is 4000, and no object" in refusal("leaks", core, "Leaky.PAGES")
    run_sa("leaks", core, "--classes", "--loaders", status=2)


def test_holders_that_are_hard_to_name(tmp_path):
    jdk = vms.jdk(21)
    classes = compiled("OddHolders", jdk=jdk)
    with (
        resting(jdk, "OddHolders", folder=tmp_path, classes=classes) as java,
        sa.attach(java.pid) as vm,
    ):
        lines = [re.sub(r"\(\w+.java:\d+\)", "", each.held_by) for each in vm.leaks().holders]
    assert {line for line in lines if "the VM" not in line} == {
        "OddHolders.BLOCKS → ArrayList, 12 entries",
        "OddHolders.SESSIONS → ConcurrentHashMap → OddHolders$Session.uploads → ArrayList, "
        "2,000 entries",
        "OddHolders.RECENT → LinkedHashMap, 2,000 entries",
        "OddHolders.far → OddHolders$Link",
        '100 × thread "worker-*" → ThreadLocal OddHolders.BUFFER → byte[], 2,000,000 elements',
        'thread "upload" → local of OddHolders.park → ArrayList, 1,500 entries',
        'thread "main" → local of OddHolders.main → ArrayList, 1,200 entries',
        'thread "main" → stale ThreadLocal → ArrayList, 700 entries',
    }
