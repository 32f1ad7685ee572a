import pytest

import sa
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.rest import resting
from tests.harness.self_counting import jar_of

NO_OSR = ("-Xbatch", "-XX:CompileCommand=exclude,Counts::main")
# Once a sweeper has freed any code, a tiny method may have had some that counts nothing.
TIER_3 = (*NO_OSR, "-XX:TieredStopAtLevel=3", "-XX:-MethodFlushing")
# Invocations, backedges, throwouts and tier, by the arithmetic of Counts.main.
EXPECTED = {
    "cold": (37, 37 * 11, 0, 0),
    "warm": (100_000, 700_000, 0, 3),
    "thrower": (60, 0, 20, 0),
    "grüße_世界_𝒳": (12_345, 0, 0, 3),
    "warmThrower": (1_060, 0, 15, 3),
    "never": (0, 0, 0, 0),
    "caller": (200_000, 0, 0, 3),
    "leaf": (200_000, 0, 0, 0),  # inlined into caller before it is compiled itself
}


@pytest.fixture(scope="module")
def counts(jdk, scratch):
    with resting(jdk, "Counts", folder=scratch(), flags=TIER_3) as java:
        yield java


@pytest.mark.parametrize("kind", ["live", "gcore", "kernel"])
def test_counts_are_exact(jdk, kind, tmp_path):
    with resting(jdk, "Counts", folder=tmp_path, flags=TIER_3) as java:
        rows = sa_json("methods", java.target(kind))["methods"]
    ours = {row["name"]: row for row in rows if row["class"] == "Counts"}
    for name, expected in EXPECTED.items():
        row = ours[name]
        assert (row["invocations"], row["backedges"], row["throwouts"], row["tier"]) == expected
        assert not row["lower_bound"]
        assert (row["code_size"] > 0) == (row["tier"] == 3)
    assert ours["warm"]["throwouts_lower_bound"]
    heat = [row["invocations"] + row["backedges"] for row in rows]
    assert heat == sorted(heat, reverse=True)


def test_a_lambda_has_the_name_that_java_gives_it(counts):
    name = next(line.split()[1] for line in counts.output if line.startswith("LAMBDA"))
    with sa.attach(counts.pid) as vm:
        (method,) = vm.methods(f"{name}.run")
    assert (method.class_name, method.invocation_count) == (name, 5)


def test_tier_4_code_and_its_inlinees_are_lower_bounds(jdk, tmp_path):
    with resting(jdk, "Counts", folder=tmp_path, flags=NO_OSR) as java, sa.attach(java.pid) as vm:
        ours = {method.name: method for method in vm.methods("Counts")}
        text = run_sa("methods", java.pid, "Counts.caller").stdout
    assert ours["caller"].tier == 4 and ours["caller"].invocation_count < 200_000
    assert ours["caller"].is_lower_bound and ours["leaf"].is_lower_bound
    assert not ours["cold"].is_lower_bound and ours["cold"].invocation_count == 37
    assert f"≥{ours['caller'].invocation_count:,}" in text


@pytest.mark.parametrize("flag", ["-Xint", "-XX:-TieredCompilation", "-XX:TieredStopAtLevel=1"])
def test_a_count_is_exact_or_marked_in_every_mode(jdk, flag, tmp_path):
    with resting(jdk, "Counts", folder=tmp_path, flags=("-Xbatch", flag)) as java:
        rows = sa_json("methods", java.pid, "Counts")["methods"]
    for row in (row for row in rows if row["name"] in EXPECTED):
        calls, loops, _, _ = EXPECTED[row["name"]]
        assert row["invocations"] <= calls and row["backedges"] <= loops, row
        assert row["lower_bound"] or (row["invocations"], row["backedges"]) == (calls, loops), row


def test_sort_and_limit(counts):
    rows = sa_json("methods", counts.pid, "Counts.*", "--sort", "throwouts", "-n", 1)["methods"]
    assert [row["name"] for row in rows] == ["thrower"]
    text = run_sa("methods", counts.pid, "Counts", "--sort", "backedges", "-n", 2).stdout
    assert "700,000" in text and "Counts.warm(int)" in text and "2 of " in text


def test_no_match_lists_the_nearest_names(counts):
    assert "Counts.thrower(I)V" in refusal("methods", counts.pid, "Counts.throwr")


def test_a_pasted_frame_picks_the_overload_on_its_line(counts):
    with sa.attach(counts.pid) as vm:
        assert len(vm.methods("Counts.overloaded")) == 2
        (method,) = vm.methods("\tat app//Counts.overloaded(Counts.java:14)")
    assert method.signature == "(Ljava/lang/String;[J)V"


def test_a_lambda_that_is_inlined_without_a_trace_is_a_lower_bound(jdk, tmp_path):
    flags = ("-Xbatch", "-XX:CompileCommand=exclude,Compiling::main")
    with resting(jdk, "Compiling", folder=tmp_path, flags=flags) as java, sa.attach(java.pid) as vm:
        (body,) = vm.methods("Compiling.lambda$static$0")
    assert body.invocation_count < 50_000 and body.is_lower_bound


@pytest.mark.parametrize("flag", ["-XX:TieredStopAtLevel=2", "-XX:TieredStopAtLevel=4"])
def test_calls_that_went_uncounted_make_a_lower_bound(jdk, flag, tmp_path):
    jar = jar_of("Missed", tmp_path)
    flags = ("-Xbatch", flag, f"-javaagent:{jar}")
    with resting(jdk, "Missed", folder=tmp_path, flags=flags, classes=jar) as java:
        rows = {row["name"]: row for row in answer("methods", java.pid, "Missed*")["methods"]}
    for name, calls in {"inlined": 200_000, "step": 103, "late": 77}.items():
        count = rows[name]["invocations"]
        assert count <= calls if rows[name]["lower_bound"] else count == calls, rows[name]
    assert (rows["main"]["invocations"], rows["main"]["lower_bound"]) == (1, False)


@pytest.mark.parametrize("release", [8, 21])
def test_a_class_that_is_being_redefined_stays_listed(release, tmp_path):
    jar = jar_of("Missed", tmp_path)
    flags = (f"-javaagent:{jar}",)
    with (
        resting(vms.jdk(release), "Missed", folder=tmp_path, flags=flags, classes=jar) as java,
        sa.attach(java.pid) as vm,
    ):
        java.send()
        while vm.methods("Missed$Swapped.step")[0].invocation_count:  # until the agent has begun
            pass
        for _ in range(12):
            (step,) = vm.methods("Missed$Swapped.step")
            assert step.is_lower_bound
            assert len(vm.classes("Missed$Swapped")) == 1
        assert step.method.key in {each.method.key for each in vm.methods()}


def test_methods_of_one_name_differ_in_their_loader(tmp_path):
    with resting(vms.jdk(21), "TwoLoaders", folder=tmp_path, flags=TIER_3) as java:
        with sa.attach(java.pid) as vm:
            loaders = {each.loader.id for each in vm.classes("TwoLoaders$Plugin")}
            assert {each.method.loader for each in vm.methods("*Plugin.getAsInt")} == loaders
        ids = {hex(loader) for loader in loaders}
        assert len(ids) == 2
        for verb, key in (("methods", "methods"), ("profile", "methods"), ("code", "nmethods")):
            assert {row["loader"] for row in answer(verb, java.pid, "*Plugin.getAsInt")[key]} == ids
            text = ask(verb, java.pid, "*Plugin.getAsInt").stdout
            assert all(f"getAsInt() in loader {each}" in text for each in ids)
        assert "loader" not in ask("methods", java.pid, "TwoLoaders.hot").stdout
        printed = f"TwoLoaders$Plugin.getAsInt() in loader {min(ids)}"
        assert answer("methods", java.pid, printed)["methods"]
