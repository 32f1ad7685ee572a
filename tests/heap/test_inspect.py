import pytest

import sa
from tests.harness.cli import refusal, run_sa, sa_json
from tests.heap.planted import KEPT, by_name, cases, instances, litter, planted

VARIANTS = cases((8, "CMS"), (11, "ZGC"), (17, "Shenandoah"), (21, "G1"), (25, "GenerationalZGC"))


@pytest.mark.parametrize("version, gc, flags", VARIANTS)
def test_values_instances_and_paths(version, gc, flags, tmp_path):
    with planted(version, gc, tmp_path, flags) as java, sa.attach(java.pid) as vm:
        statics = vm.inspect("Planted")
        assert (statics["ANSWER"].value, statics["GREETING"].value) == (42, "grüße\n世界")
        kept = vm.inspect("Planted.kept[7]", depth=2)
        assert {field.name: field.value for field in kept.fields} == {
            "Planted$Base.shadowed": 1,
            "inherited": "from the base",
            "z": True,
            "b": -2,
            "c": "é",
            "s": -300,
            "shadowed": 7,
            "j": -5_000_000_000,
            "f": 1.5,
            "d": -2.25,
            "text": "kept-7",
            "shorts": None,
        }
        assert [each.value for each in kept["shorts"].fields] == [1, -2, 3]
        assert vm.inspect(kept.address, depth=2) == kept

        (needle,) = vm.instances("Planted$Needle")
        path = vm.path_to(needle.address)
        assert path.root.kind == "class" and path.steps[0][1:] == ("class Planted", "chain")
        assert [step.member for step in path.steps[1:]] == ["next"] * 2999 + ["load", None]
        (local,) = vm.inspect_instances("OnStack").shown
        root = vm.path_to(local.address).root
        assert root.thread == "main" and root.frame.startswith("Planted.main(Planted.java:")
        holders = vm.referrers(kept.address).objects
        assert sorted(step.member for step in holders) == ["[599999]", "[7]"]
        by_instance = [step.member for step in vm.path_to("Planted$Doomed").steps]
        # The first ZGC unloads no class, so each is a root.
        assert by_instance == (
            ["foreign", "<class>", None] if vm.flags["ClassUnloading"] else [None]
        )


@pytest.fixture(scope="module")
def java(scratch):
    with planted(21, "Serial", scratch()) as java:
        litter(java)
        yield java


def test_unreachable_and_weakly_reachable_objects(vm):
    dead = vm.inspect_instances("Planted$Litter", limit=2)
    assert (dead.total, len(dead.shown)) == (700, 2)
    assert vm.instances("Planted$Litter", live=True) == []
    assert vm.path_to(dead.shown[0].address).root is None
    weak = vm.path_to("Planted.weak.referent")
    assert weak.is_weak and [step.member for step in weak.steps] == ["weak", "referent", None]
    assert not vm.path_to("Planted.soft.referent").is_weak


def test_addresses_as_people_paste_them(vm):
    address = vm.inspect("Planted.chain").address
    for typed in (f"<{address:#018x}>", f"{address:016x}", str(address), f" {address:#X},"):
        assert vm.inspect(typed).address == address


def test_content_that_looks_like_an_object_is_none(vm):
    decoys = vm.inspect("Planted.decoys", limit=2)
    assert (decoys.length, len(decoys.fields)) == (20_000, 2)
    with pytest.warns(sa.Notice, match="16 bytes into the object"):
        assert vm.inspect(decoys.address + 16).type == "long[]"


def test_a_register_that_points_at_such_content_is_no_root(vm, monkeypatch):
    inside = vm.inspect("Planted.decoys", limit=1).address + 16 + 16 * 9000
    monkeypatch.setattr("sa.heap.thread_roots._loose_words", lambda copy, newest: [inside])
    assert instances(by_name(vm.histogram(live=True))) == KEPT


def test_array_classes_and_cycles(vm):
    assert len(vm.instances("Planted$Kept[]")) == len(vm.instances("[LPlanted$Kept;")) == 2
    main = next(
        n for n in vm.inspect_instances("java.lang.Thread", 1).shown if n["name"].value == "main"
    )
    loader = vm.inspect(main["contextClassLoader"].address, depth=2)
    assert loader["unnamedModule"]["loader"].address == loader.address
    assert vm.inspect(loader.address, depth=3)["unnamedModule"]["loader"].is_repeat


def test_structs_of_the_vm(vm):
    klass = vm.classes("Planted$Kept")[0].address
    node = vm.inspect(klass, depth=2)
    assert (node.type, node["_name"].value) == ("InstanceKlass", "Planted$Kept")
    assert node["_super"]["_name"].value == "Planted$Base"
    assert node["_java_mirror"].value == "Planted$Kept"
    assert vm.inspect(klass, ctype="Klass")["_layout_helper"].value == 64
    assert vm.inspect("Universe::_collectedHeap")["_is_stw_gc_active"].value is False


def test_the_verb(java):
    text = run_sa("inspect", java.pid, "Planted", "-d", "2", "-n", "2").stdout
    assert 'GREETING = "grüße\\n世界"' in text and "4,998 more" in text
    fields = sa_json("inspect", java.pid, "Planted.kept[0].shorts")["fields"]
    assert [field["value"] for field in fields] == [1, -2, 3]
    core = java.gcore()
    assert sa_json("inspect", core, "Planted$Link", "--instances", "-n", "1")["count"] == 3000
    assert "class Planted" in run_sa("inspect", core, "Planted.chain", "--path").stdout
    assert sa_json("inspect", core, "Planted.chain.next", "--referrers")["count"] == 1
    assert "Nearest: kept" in refusal("inspect", core, "Planted.kep")
    run_sa("inspect", core, "Planted", "--path", "--instances", status=2)


@pytest.mark.parametrize(
    "what, message",
    [
        ("Plnted", "Nearest: Planted"),
        ("Planted.kept[5000]", "array of 5000 elements"),
        ("Planted.sink.next", "is null"),
        ("Planted.ANSWER.value", "is 42"),
        ("Planted$*", "classes match"),
        ("0x10", "--type"),
    ],
)
def test_what_names_nothing(vm, what, message):
    with pytest.raises(sa.SaError, match=message):
        vm.inspect(what)
