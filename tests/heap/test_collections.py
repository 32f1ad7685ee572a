"""Collections in `inspect`, beside what their own iterators give; and paths with keys."""

import pytest

import sa
from sa.gc.registry import collector_of
from sa.heap import large_trees
from sa.heap.fields import JavaValues, OverBudget
from sa.heap.tree import Node
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.java import running
from tests.harness.rest import resting
from tests.heap.planted import COMMON, calm_flags, cases

UNORDERED = (
    "ImmutableCollections$Set",
    "ImmutableCollections$Map",
    "Hashtable",
    "Properties",
    "Weak",
)


def containers(version, gc, folder):
    return resting(vms.jdk(version), "Containers", folder=folder, flags=calm_flags(gc))


def as_java_prints(node):
    own = "null" if node.value is None else str(node.value)
    return f"{as_java_prints(node.key)}={own}" if node.key else own


@pytest.mark.parametrize("version, gc, flags", cases((None, "G1"), (21, "GenerationalZGC")))
def test_contents_are_those_of_the_iterators(version, gc, flags, tmp_path):
    with containers(version, gc, tmp_path) as java, sa.attach(java.pid) as vm:
        found = vm.inspect("Containers.ALL", depth=2, limit=None, view="contents").elements
    printed = [line.split("\t") for line in java.output if "\t" in line]
    assert len(printed) > 60
    for node, (name, kind, *items) in zip(found, printed, strict=True):
        order = sorted if any(each in name for each in UNORDERED) else list
        assert (node.key.value, node.collection, node.size) == (name, kind, len(items))
        if not node.is_repeat:
            assert order(map(as_java_prints, node.elements)) == order(items), name


@pytest.fixture(scope="module")
def java(scratch):
    with containers(21, "Serial", scratch()) as java:
        yield java


def test_each_key_that_is_shown_leads_to_its_value(vm):
    shown = vm.inspect("Containers.KEYS").elements
    assert sorted(each.value for each in shown) == list(range(11))
    for each in shown:
        assert vm.inspect(f"Containers.KEYS{each.name}").value == each.value


@pytest.mark.parametrize(
    "path, value",
    [
        ('KEYS["db.url"]', 0),
        ("KEYS['db.url']", 0),
        ("KEYS[db.url]", 0),
        ("KEYS[“db.url”]", 0),
        ('KEYS["0xff"].value', 2),
        ("KEYS[-5000000000L]", 5),
        ("KEYS[RED]", 8),
        ('HASHED["k24999"]', 24_999),
        ('OLD["key number 24998"]', 24_998),
        ("SORTED[74997]", 24_999),
        ('ALL["java.util.ArrayList 0"][1]', 1037),
        ('ALL["java.util.Stack 2"].elementData[1]', 1037),
        ('ALL["java.util.LinkedHashSet 8"][1]', 1037),
    ],
)
def test_paths(vm, path, value):
    assert vm.inspect(f"Containers.{path}").value == value


@pytest.mark.parametrize(
    "path, message",
    [
        ('KEYS["db.uri"]', 'It has: "db.url"'),
        ('KEYS["7"]', "has no key"),
        ('HASHED["k25000"]', 'has no key "k25000"\\.'),
        ('KEYS["db.url', "not closed"),
        ('KEYS.get("db.url")', "calls a method"),
        ("SORTED[1]", "has no key 1"),
        ('ALL["java.util.ArrayList 0"][40]', "list of 40 elements"),
        ("KEYS[7][0]", "no array or collection"),
    ],
)
def test_paths_that_lead_nowhere(vm, path, message):
    with pytest.raises(sa.SaError, match=message):
        vm.inspect(f"Containers.{path}")


def test_paths_start_from_any_address(vm):
    keys, (loaded,) = vm.inspect("Containers.KEYS").address, vm.classes("Containers")
    for start in (
        hex(keys),
        f"<{keys:#018x}>",
        f"java.util.HashMap at {keys:#x}",
        f"{loaded.address:#x}.KEYS",
    ):
        assert vm.inspect(f"{start}.size").value == 11
        assert vm.inspect(f'{start}["db.url"]').value == 0
    assert vm.inspect(f"{loaded.loader.id:#x}.name").value == "app"
    assert vm.path_to(loaded.address).steps[-1].type == "class Containers"
    for typed, message in [
        (f"{keys:#x}.sise", "Nearest: size"),
        ("0x10.size", "outside the Java"),
        (f"{keys:#x}..size", "is no path"),
        (f"{keys:#x}[7", "is no path"),
    ]:
        with pytest.raises(sa.SaError, match=message):
            vm.inspect(typed)


def test_the_three_views(java):
    text = run_sa("inspect", java.pid, "Containers.SORTED", "-n", "2").stdout
    assert ", 25,000 entries\n  [0] = 0\n  [3] = 1\n  24,998 more" in text and "root" not in text
    raw = run_sa("inspect", java.pid, "Containers.SORTED", "--raw").stdout
    assert "size = 25000" in raw and "[3]" not in raw
    both = sa_json("inspect", java.pid, "Containers.SORTED")
    assert (both["collection"], both["size"], len(both["elements"])) == ("map", 25_000, 25_000)
    entries = [(each["key"]["value"], each["value"]) for each in both["elements"]]
    assert entries == [(3 * number, number) for number in range(25_000)]
    assert both["fields"] == sa_json("inspect", java.pid, "Containers.SORTED", "--raw")["fields"]
    own = run_sa("inspect", java.pid, "Containers$Cache", "--instances", "-d", "1").stdout
    assert "75 entries\n  size = -1\n  [" in own
    assert "is a path" in refusal("inspect", java.pid, "0x10.size", "--type", "Klass")


@pytest.fixture
def read_in_pause(monkeypatch):
    """The elements that were read from a VM while it was held."""

    def noted(values, name, held):
        target = getattr(held.vm.target, "process", held.vm.target) if held else None
        if target and target.is_paused:
            names.append(name)
        return of_element(values, name, held)

    of_element, names = JavaValues.of_element, []
    monkeypatch.setattr(JavaValues, "of_element", noted)
    monkeypatch.setattr("sa.heap.large_trees._FEW_VALUES", 20)
    return names


@pytest.mark.parametrize("version, gc, flags", cases((8, "G1"), (25, "GenerationalZGC")))
def test_many_values_are_read_after_the_pause(version, gc, flags, tmp_path, read_in_pause):
    with containers(version, gc, tmp_path) as java, sa.attach(java.pid) as vm:
        found = vm.inspect("Containers.SORTED", limit=2000).elements
    assert [each.value for each in found] == list(range(2000))
    assert 0 < len(read_in_pause) < 200


def test_a_map_at_rest_needs_no_copy_of_the_heap(vm, monkeypatch, read_in_pause):
    monkeypatch.setattr("sa.heap.large_trees.from_whole_copy", None)
    assert len(vm.inspect("Containers.OLD", limit=2000).elements) == 2000
    assert len(read_in_pause) < 200


def test_a_collection_under_the_rehearsal_makes_no_long_pause(tmp_path, monkeypatch, read_in_pause):
    def after_a_collection(process):
        java.jcmd("GC.run")
        return rehearsal(process)

    rehearsal = large_trees._Rehearsal
    monkeypatch.setattr(large_trees, "_Rehearsal", after_a_collection)
    with containers(21, "G1", tmp_path) as java, sa.attach(java.pid) as vm:
        found = vm.inspect("Containers.SORTED", limit=2000).elements
    assert [each.value for each in found] == list(range(2000))
    assert len(read_in_pause) < 1000


@pytest.mark.parametrize("changes", [0, 1])
def test_the_rehearsal_is_the_answer_only_if_its_memory_has_not_changed(changes, tmp_path):
    def open_tree(source, start, budget):
        if budget:
            raise OverBudget
        readings.append(collector_of(source).collections().total)
        if len(readings) == changes:
            java.jcmd("GC.run")
        return Node("", "int", value=readings[-1])

    readings = []
    with containers(21, "Serial", tmp_path) as java, sa.attach(java.pid) as vm:
        tree = large_trees.open_at_one_moment(vm, lambda: None, open_tree)
    assert (tree.value, len(readings)) == (readings[0] + changes, 1 + changes)


def test_a_list_behind_a_struct_of_the_vm_is_read_after_the_pause(vm, read_in_pause):
    (keeper,) = [each for each in vm.threads() if each.name == "keeper"]
    tree = vm.inspect(keeper.address, ctype="JavaThread", depth=3, limit=2000)
    numbers = tree["_threadObj"]["numbers"]
    assert [each.value for each in numbers.elements] == list(range(2000))
    assert len(read_in_pause) < 200


def test_instances_with_many_values_are_read_after_the_pause(vm, monkeypatch, read_in_pause):
    monkeypatch.setattr("sa.heap.large_trees._BYTES_PER_VALUE", 1 << 40)
    (cache,) = vm.inspect_instances("Containers$Cache", depth=1, limit=None).shown
    assert len(cache.elements) == 75 and len(read_in_pause) < 75


@pytest.mark.parametrize("bytes_per_value", [1, 1 << 40], ids=["held", "copied"])
def test_a_queue_that_keeps_changing_is_of_one_moment(bytes_per_value, tmp_path, monkeypatch):
    monkeypatch.setattr("sa.heap.large_trees._BYTES_PER_VALUE", bytes_per_value)
    with (
        running(vms.jdk(21), "Turnover", 3000, folder=tmp_path, flags=COMMON) as java,
        sa.attach(java.pid) as vm,
    ):
        numbers = [each.value for each in vm.inspect("Turnover.NUMBERS", limit=None).elements]
    assert len(numbers) in (3000, 3001)
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))


@pytest.mark.parametrize("path", ["SORTED", "OLD.table"])
def test_an_answer_past_the_limit_is_partial(vm, path, monkeypatch):
    monkeypatch.setattr("sa.heap.fields.MAX_NODES", 600)
    with pytest.warns(sa.Incomplete, match="limit of 600 elements"):
        node = vm.inspect(f"Containers.{path}", limit=None, view="contents")
    assert len(node.members) == 600
