"""The command line on a Dart VM, and the names that it accepts."""

import subprocess
import sys

import pytest

import sa
from sa.dart.pattern import FunctionPattern
from tests.harness import vms
from tests.harness.cli import ENV, refusal, run_sa, sa_json
from tests.harness.dart import EXACT, SHAPES, running_dart
from tests.harness.java import running
from tests.harness.namespaces import in_own_pid_namespace

URI = SHAPES.as_uri()


@pytest.fixture(scope="module")
def dart(scratch):
    """Started the usual way, through the `dart` command."""
    command = [vms.dart_sdk("3.12") / "bin" / "dart", *EXACT, "run", SHAPES]
    with running_dart(command, scratch()) as dart:
        yield dart


@pytest.fixture(scope="module")
def functions(dart):
    with sa.attach(dart.pid) as vm:
        return [each for each in vm.methods() if not each.group.is_system]


@in_own_pid_namespace
def test_ps(dart):
    (row,) = sa_json("ps")["processes"]
    assert (row["pid"], row["vm"]) == (dart.pid, "Dart")
    assert (dart.folder / row["main"]).samefile(SHAPES)
    assert row["version"].startswith("3.12.")


def test_info(dart):
    answer = sa_json("info", dart.pid)
    assert EXACT[0] in answer["arguments"] and answer["crash"] is None
    assert f"Dart {answer['version']} (JIT)" in run_sa("info", dart.pid).stdout


def test_methods(dart):
    rows = sa_json("methods", dart.pid, "shapes.dart")["methods"]
    assert {row["library"] for row in rows} == {URI}
    by_name = {(row["class"], row["name"]): row for row in rows}
    assert by_name["", "add"]["deoptimizations"] == 2 and by_name["", "steady"]["optimized"]
    assert by_name["", "never"]["usage"] == 0 < by_name["Square", "area"]["usage"]
    assert {row["name"] for row in rows[:3]} == {"add", "pick", "steady"}
    text = run_sa("methods", dart.pid, "shapes.dart", "--sort", "name", "-n", "1").stdout
    assert f"Box.get:_size ({URI}:" in text and f"1 of {len(rows)} functions" in text


def test_profile(dart):
    (row,) = sa_json("profile", dart.pid, "measure (shapes.dart)")["methods"]
    receivers = {each["class"]: each["count"] for each in row["sites"][0]["receivers"]}
    assert row["edges"] == [0, 600] and receivers == {"Square": 300, "Circle": 200, "_Hidden": 100}
    text = run_sa("profile", dart.pid, "measure* (shapes.dart)").stdout
    assert row["blocks"] == [None, 600] and "edges: #0 -   #1 600" in text
    assert "Square 300, Circle 200, _Hidden 100" in text and "megamorphic" in text


def test_deopts(dart):
    answer = sa_json("deopts", dart.pid, "shapes.dart")
    reasons = {row["name"]: [trap["reason"] for trap in row["traps"]] for row in answer["methods"]}
    assert reasons == {"add": ["BinarySmiOp"], "pick": []}
    assert "CheckArrayBound" in answer["reasons_not_kept"]
    assert "BinarySmiOp" not in answer["reasons_not_kept"]
    text = run_sa("deopts", dart.pid, "shapes.dart").stdout
    assert "BinarySmiOp at line" in text and "no reason was kept" in text and "Unbox" in text


def test_disasm(dart):
    (listing,) = sa_json("disasm", dart.pid, "classify", "--sites")["listings"]
    assert sorted(each["counter"]["value"] for each in listing["instructions"]) == [300, 700, 1000]
    text = run_sa("disasm", dart.pid, "classify").stdout
    assert "= 700" in text and "%, 1,000 calls" in text
    assert "has code" in refusal("disasm", dart.pid, "never (shapes.dart)")


def test_types_and_shell(dart):
    assert "usage_counter_" in run_sa("types", dart.pid, "Function").stdout
    assert SHAPES.name in run_sa("shell", dart.pid, "-c", "vm.main").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["flags"], "is a Dart VM, and `sa flags` reads only HotSpot"),
        (["profile", "--dot"], "`sa profile` has no --dot"),
        (["disasm", "classify", "--all"], "`sa disasm` has no --all"),
        (["methods", "--sort", "tier"], "no tier to sort by"),
        (["methods", "clasify"], f"Nearest: classify ({URI}:"),
    ],
)
def test_refusals(dart, arguments, cause):
    assert cause in refusal(arguments[0], dart.pid, *arguments[1:])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Circle.area", ["Circle.area"]),
        (" 'Circle::area'\n", ["Circle.area"]),
        ("_Hidden", ["_Hidden.area", "_Hidden.new"]),
        ("Box.size", ["Box.get:size"]),
        ("Box.size=", ["Box.set:size"]),
        ("S*.area (shapes.dart)", ["Shape.area", "Square.area", "Star.area"]),
        (f"#0      Circle.area ({URI}:14:17)", ["Circle.area"]),
        (f"#12     new Box ({URI}:35:3)", ["Box.new"]),
        ("#0      List.add (dart:core-patch/growable_array.dart:286:5)", ["_GrowableList.add"]),
        ("_GrowableList.[]", ["_GrowableList.[]"]),
        ("Uri.parse (dart:core)", ["Uri.parse"]),
        ("classify (apes.dart)", []),
    ],
)
def test_patterns(functions, text, expected):
    found = FunctionPattern(text).select(functions)
    assert sorted(functions[index].qualified_name for index in found) == expected


def test_a_printed_name_finds_its_function(functions):
    ours = [each for each in functions if each.library == URI]
    assert len(ours) > 30
    for index, function in enumerate(ours):
        assert FunctionPattern(str(function)).select(ours) == [index], function


def test_a_jvm_loads_nothing_of_dart(tmp_path):
    with running(vms.jdk(21), "Counts", folder=tmp_path) as java:
        code = f"import sa.cli.methods, sys; sa.attach({java.pid}); print(*sys.modules)"
        done = subprocess.run([sys.executable, "-c", code], env=ENV, capture_output=True, text=True)
    assert "sa.hotspot" in done.stdout and "dart" not in done.stdout
