"""A VM that an AOT cache gives the profiles of a training run. Trained.main has the arithmetic."""

import json

import pytest

import sa
from sa.render.report.data import page_data
from tests.harness.answers import answer, ask
from tests.harness.rest import resting
from tests.harness.self_counting import jar_of, trained


@pytest.fixture(scope="module")
def start(jdk, scratch):
    if jdk.release < 25:
        pytest.skip("this VM's caches hold no profiles")
    jar = jar_of("Trained", scratch())
    cache = trained(jdk, jar, "Trained", "train", flags=["-Xbatch"])
    return lambda *flags: resting(
        jdk, "Trained", folder=scratch(), flags=(*cache, *flags), classes=jar
    )


def by_name(verb, target):
    return {row["name"]: row for row in answer(verb, target, "Trained")["methods"]}


@pytest.mark.parametrize("kind", ["live", "kernel", "snapshot"])
def test_only_this_run_is_shown(start, kind, tmp_path):
    with start("-Xbatch") as java:
        if kind == "snapshot":
            answer("snapshot", java.pid, "-o", target := tmp_path / "snapshot")
        else:
            target = java.target(kind)
        counts, profiles = by_name("methods", target), by_name("profile", target)
        deopts, findings = (
            by_name("deopts", target),
            answer("why", target, "--seconds", "0")["findings"],
        )
    work = counts["work"]
    assert (work["invocations"], work["backedges"]) == (300, 600)
    assert counts["rare"]["invocations"] == 0 and profiles["work"]["trained"]
    assert not any(site["count"] for site in profiles["rare"]["sites"])
    assert profiles["work"]["sites"][0]["not_taken"] == 0
    assert not deopts and not findings


def test_a_report_shows_only_this_run(start):
    with start("-Xbatch") as java, sa.attach(java.pid) as vm:
        java.send()
        java.wait_for("DONE")
        data = page_data(vm.report("Trained", histogram=False, seconds=0))
    own = data["classes"].index(("Trained", ""))
    ids = {row[1]: index for index, row in enumerate(data["methods"]) if row[0] == own}
    counts = {name: data["methods"][ids[name]][3:5] for name in ("work", "rare", "divide")}
    assert counts == {"work": [300, 600], "rare": [50, 0], "divide": [9, 0]}
    work, rare = data["graphs"][ids["work"]], data["graphs"][ids["rare"]]
    assert work["trained"] and not work["blocks"][1].hits  # where only the training run went
    assert [block.hits for block in rare["blocks"]] == [50, 9, 41, 50]
    seen = [site["receivers"] for site in rare["typeProfiles"]]
    assert seen == [[("Trained$Triangle", 9)], [("Trained$Triangle", 41)]]
    assert "Trained$Square" not in str(work["typeProfiles"])
    assert not data["deopts"].keys() & ids.values() and not data["findings"] + data["summary"]


def test_what_this_run_adds_to_a_trained_profile(start):
    """`rare` got its profile when `work` was compiled, and `later` gets one between two samples."""
    with start("-Xbatch") as java, sa.attach(java.pid) as vm:
        sampler = vm.sampler()
        java.send()
        java.wait_for("DONE")
        sample = sampler.sample()
        (rare,), (later,) = vm.profiles("Trained.rare"), vm.profiles("Trained.later")
    assert rare.is_trained and rare.counts.invocation_count == rare.profiled_calls == 50
    assert (rare.sites[0].not_taken, rare.sites[0].taken) == (9, 41)
    receivers = [[it[:2] for it in site.receivers] for site in rare.sites if site.receivers]
    assert receivers == [[("Trained$Triangle", 9)], [("Trained$Triangle", 41)]]
    rates = {each.method.name: round(each.calls * sample.seconds) for each in sample.methods}
    assert later.is_trained and (rates["later"], rates["rare"]) == (300, 50)


def test_without_the_cache_nothing_of_a_trained_profile_is_shown(start, jdk, tmp_path):
    jar = jar_of("Trained", tmp_path)
    flags = ("-Xbatch", *trained(jdk, jar, "Trained", "train", flags=["-Xbatch"]))
    with resting(jdk, "Trained", folder=tmp_path, flags=flags, classes=jar) as java:
        core = java.gcore()
    (cache,) = tmp_path.glob("*.aot")
    cache.unlink()
    work = by_name("methods", core)["work"]
    assert work["lower_bound"] and work["invocations"] <= 300
    outcome = ask("profile", core, "Trained.work", "--json")
    assert outcome.status == 3 and "AOT cache" in outcome.stderr
    assert json.loads(outcome.stdout)["methods"][0]["sites"] == []
