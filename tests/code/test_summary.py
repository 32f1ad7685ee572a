import pytest

import sa
from tests.harness import foreign
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.rest import resting

FLAGS = (
    "-Xbatch",
    "-XX:+UseSerialGC",
    "-XX:CompileCommand=exclude,Shapes::main",
    "-XX:CompileCommand=dontinline,Shapes::outOfLine",
)


@pytest.fixture(scope="module")
def shapes(jdk, scratch):
    with resting(jdk, "Shapes", folder=scratch(), flags=FLAGS) as java:
        yield java


def check_summaries(*target):
    listings = sa_json("disasm", *target, "Shapes.*")["nmethods"]
    found = {
        it["name"]: it["summary"] for it in listings if it["tier"] == 4 and it["osr_bci"] is None
    }
    assert {name for name, it in found.items() if it["vector_bits"]} == {"add"}
    assert {
        name: [each["allocates"] for each in it["allocations"]]
        for name, it in found.items()
        if it["allocations"]
    } == {"escape": ["Shapes$Pair"], "clear": ["long[]"]}
    assert {
        name: [(each["invokes"], each["dispatch"]) for each in it["calls"]]
        for name, it in found.items()
        if it["calls"]
    } == {
        "viaInterface": [("Shapes$Op.apply", "interface")],
        "viaClass": [("Shapes$Node.size", "virtual")],
        "direct": [("Shapes.outOfLine", "direct")],
    }
    # With this collector C2 drops the poll of a counted loop, and keeps that of any other.
    unpolled = {name for name, it in found.items() if it["loops_without_poll"]}
    assert unpolled - {"clear"} == {"add", "chain", "divide"}
    assert found["chain"]["loop_limit"] is None and "follow" in found and "local" in found


def test_the_summary_follows_from_the_source(shapes):
    check_summaries(shapes.pid)
    text = run_sa("disasm", shapes.pid, "Shapes.viaInterface").stdout
    assert "1 by interface dispatch: Shapes$Op.apply (Shapes.viaInterface:27)" in text
    assert "; interface dispatch (itable stub)" in text and "vtable chunks" not in text


@pytest.mark.parametrize("arch", foreign.ARCHES)
def test_a_foreign_core(arch):
    check_summaries(*foreign.core(arch, "Shapes", flags=FLAGS).target)


def test_lambdas_are_named_by_body_and_line(shapes):
    with sa.attach(shapes.pid) as vm:
        (site,) = vm.profiles("Shapes.viaInterface")[0].sites
    bodies = {f"lambda at Shapes.java:{39 + n} (Shapes.lambda$main${n})" for n in (0, 1)}
    named = {each.body for each in site.receivers}
    assert len(named) == 2 and named <= {*bodies, "Math::abs"}


def test_an_inline_tree_says_that_it_may_lack_callees(shapes):
    text = run_sa("code", shapes.pid, "Shapes.local").stdout
    assert "may lack small callees" in text


def test_the_hot_instruction_is_the_division(shapes):
    assert "no compiled code" in refusal("disasm", shapes.pid, "Shapes.main", "--seconds", 600)
    shapes.send()
    with sa.attach(shapes.pid) as vm:
        listings = [next(vm.disassemble(seconds=1))]
        while sum(line.hits for it in listings for line in it.lines) < 100:
            listings.append(next(vm.disassemble(seconds=1)))
    lines = [line for listing in listings for line in listing.lines]
    assert {listing.nmethod.method.name for listing in listings} == {"divide"}
    dividing = sum(line.hits for line in lines if line.text.startswith("idiv"))
    assert dividing > 0.5 * sum(line.hits for line in lines)
