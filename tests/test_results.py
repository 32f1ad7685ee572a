"""Results are plain, documented values, and the source has one meaning for each class name."""

import ast
import dataclasses
import pickle
import re
from collections import Counter

import pytest

import sa
from sa import results
from sa.dart import DartVm
from tests.harness import vms
from tests.harness.java import ROOT
from tests.harness.rest import resting

TYPES = {name: kind for name, kind in vars(results).items() if isinstance(kind, type)}
CLASSES = [
    node.name
    for path in (ROOT / "sa").rglob("*.py")
    for node in ast.parse(path.read_text()).body
    if isinstance(node, ast.ClassDef)
]
# These read the VM when they are used, and the manual says so.
VIEWS = {"JavaObject", "Sampler", "StackSampler", "StructView", "Tie"}


def words(annotation):
    return set(re.findall(r"\w+", re.sub(r"Tie\[.*\]", "", str(annotation))))


def parts(value):
    """Every result inside a value."""
    pending, seen = [value], set()
    for each in pending:
        if id(each) in seen or isinstance(each, str | bytes | int | float | None):
            continue
        seen.add(id(each))
        if isinstance(each, dict):
            pending += [*each, *each.values()]
        elif isinstance(each, list | tuple):
            pending += each
        elif dataclasses.is_dataclass(each):
            pending += [getattr(each, field.name) for field in dataclasses.fields(each)]
        if hasattr(each, "_fields") or dataclasses.is_dataclass(each):
            yield each


def test_a_class_name_has_one_meaning():
    public = Counter(name for name in CLASSES if not name.startswith("_"))
    assert [name for name, count in public.items() if count > 1] == []


def test_whatever_a_query_returns_is_listed():
    queries = [getattr(vm, name) for vm in (sa.Jvm, DartVm) for name in dir(vm) if name[0] != "_"]
    annotations = [getattr(each, "__annotations__", {}).get("return") for each in queries]
    annotations += [each for kind in TYPES.values() for each in kind.__annotations__.values()]
    named = set().union(*map(words, annotations)) & set(CLASSES)
    assert len(named) > 80 and named - VIEWS - set(TYPES) == set()


@pytest.mark.parametrize("name", TYPES)
def test_a_result_is_documented_and_names_its_kinds(name):
    kind = TYPES[name]
    assert name in results.__all__ and not kind.__doc__.startswith(f"{name}(")
    # A Dart function's kind is whatever the target's own table says.
    if "kind" in kind.__annotations__ and name != "DartFunction":
        assert "str" not in words(kind.__annotations__["kind"])


def check_plain(answers):
    for name, answer in answers.items():
        found = list(parts(answer))
        assert found and {type(each) for each in found} <= set(TYPES.values()), name
        assert results.as_json(pickle.loads(pickle.dumps(answer))) == results.as_json(answer), name


def test_the_results_of_a_crash_outlive_their_vm():
    with sa.open_core(ROOT / "fixtures" / "c2-crash.core") as vm:
        answers = {"info": vm.info(), "ci": vm.compilations(), "replay": vm.replay()}
    check_plain(answers)
    (compilation,) = pickle.loads(pickle.dumps(answers["ci"]))
    assert compilation == answers["ci"][0] and compilation.inline_tree[0].method.name == "hot"
    with pytest.raises(sa.SaError, match="before the VM is closed"):
        compilation.replay()


def test_the_results_of_a_live_vm_outlive_it(tmp_path):
    program = resting(vms.jdk(21), "Counts", folder=tmp_path, flags=["-Xbatch"])
    with program as java, sa.attach(java.pid) as vm:
        code = vm.nmethods("Counts.warm")[-1]
        answers = {
            "flags": vm.list_flags(),
            "perf": vm.perf_counters(),
            "methods": vm.methods("Counts.*"),
            "profiles": (profiles := vm.profiles("Counts.*")),
            "graph": vm.flow_graph(profiles[0]),
            "deopts": vm.deopts(),
            "events": vm.events(),
            "code": [code, vm.code_heaps(), vm.code_at(code.code_begin), vm.code_blobs()],
            "disasm": list(vm.disassemble("Counts.warm")),
            "classes": vm.classes(),
            "bytecodes": vm.bytecodes("Counts.*"),
            "threads": vm.threads(native=True, locals=True),
            "histo": vm.histogram(),
            "inspect": [vm.inspect("java.lang.System"), vm.path_to("java.lang.System.out")],
            "memory": [vm.whatis(code.code_begin), vm.words(code.address), vm.memory_map()],
            "types": vm.find_types("Method"),
        }
    check_plain(answers)
    with pytest.raises(sa.SaError, match="before the VM is closed"):
        answers["classes"][0].class_file()
