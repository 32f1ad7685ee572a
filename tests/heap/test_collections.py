"""Collections in `inspect`, beside what their own iterators give; and paths with keys."""

import pytest

import sa
from tests.harness import vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.java import running
from tests.heap.planted import COLLECTORS, COMMON, cases

UNORDERED = (
    "ImmutableCollections$Set",
    "ImmutableCollections$Map",
    "Hashtable",
    "Properties",
    "Weak",
)


def containers(version, gc, folder):
    flags = [*COMMON, *COLLECTORS[gc][0]]
    return running(vms.jdk(version), "Containers", folder=folder, flags=flags)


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


@pytest.fixture(scope="module")
def vm(java):
    with sa.attach(java.pid) as vm:
        yield vm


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
    assert (both["collection"], both["size"], len(both["elements"])) == ("map", 25_000, 1000)
    assert (both["elements"][1]["key"]["value"], both["elements"][1]["value"]) == (3, 1)
    assert both["fields"] == sa_json("inspect", java.pid, "Containers.SORTED", "--raw")["fields"]
    own = run_sa("inspect", java.pid, "Containers$Cache", "--instances", "-d", "1").stdout
    assert "75 entries\n  size = -1\n  [" in own
    assert "is a path" in refusal("inspect", java.pid, "0x10.size", "--type", "Klass")
