"""The sums and the files, from recordings that are made up."""

import json
import pickle
import random

import pytest
from playwright.sync_api import expect

from sa.oops.method_names import MethodName
from sa.render.record.files import write_recording
from sa.render.record.names import remarks
from sa.sampling.results import Recording, SampledFrame, SampledStack
from sa.sampling.summary import method_times
from sa.sampling.tally import StackTally, pack
from sa.sampling.threads import SampledThread
from tests.harness.browser import chromium, opened

HOSTILE = "</script><img src=x onerror=alert(1)>;\n"


def java(name, tier, line=1, kind="compiled"):
    return SampledFrame(kind, MethodName("acme.App", name, "()V", 0), line, 0, tier)


def stack(count, *frames, thread="main", kind="java"):
    return SampledStack(thread, kind, "running", count, "whole", frames)


MAIN = java("main", 0, kind="interpreted")
KERNEL = SampledFrame("kernel", symbol="[kernel]")
COPY = SampledFrame("native", symbol="copy", library="libjvm.so")
STACKS = [
    stack(50, java("hash", 4, 7, "inlined"), java("get", 4), MAIN),
    stack(20, java("hash", 3, 8), java("put", 3), java("put", 3, 2), MAIN),
    stack(20, KERNEL, COPY, thread="GC Thread#0", kind="collector"),
    stack(10, java(HOSTILE, 1), MAIN),
]
RECORDING = Recording(
    1.0, 100, "perf_events", False, "time", 100, 0, 0, 0, 1.0, True, True, False, STACKS, [], []
)


def test_time_by_method():
    rows = {
        each.method.name if each.method else each.symbol: each[3:] for each in method_times(STACKS)
    }
    assert list(rows)[:2] == ["hash", "copy"]
    assert rows["hash"] == (70, 70, 7, 4, True)
    assert rows["copy"][:2] == (20, 20)
    assert rows["put"][:2] == (0, 20)  # a recursion counts once
    assert rows["main"] == (0, 80, 1, 0, False)
    assert pickle.loads(pickle.dumps(RECORDING)) == RECORDING


def test_remarks_are_made_only_where_they_apply():
    assert list(remarks(RECORDING)) == []
    (remark,) = remarks(RECORDING._replace(cpu_seconds=2.0, has_kernel=False))
    assert "cover 50% of the 2.0 s" in remark and "in the kernel" in remark


@pytest.mark.parametrize("seed", range(3))
def test_thinning_bounds_the_stacks_and_keeps_the_shares(seed):
    chance, tally, thread = random.Random(seed), StackTally(limit=1000), SampledThread(1)
    frames = [(SampledFrame("stub", symbol=str(label)),) for label in range(1000)]
    for _ in range(20_000):
        leaf, caller = chance.choices([10, 11], [7, 3])[0], chance.choices([20, 21], [1, 9])[0]
        tally.add(thread, "running", pack([leaf, *chance.sample(range(30, 1000), 2), caller]), 1)
    stacks = tally.stacks(frames)
    totals = {each.symbol: each.total for each in method_times(stacks)}
    assert tally.is_thinned and len(stacks) <= 1000 and sum(it.hits for it in stacks) == 20_000
    assert totals["10"] == pytest.approx(14_000, abs=300)
    assert totals["21"] == pytest.approx(18_000, abs=700)


def test_collapsed_stacks_and_speedscope(tmp_path):
    write_recording(RECORDING, tmp_path / "a.folded")
    lines = (tmp_path / "a.folded").read_text().splitlines()
    assert len(lines) == 4 and lines[0].count(";") == 1
    assert lines[1] == "acme.App.main;acme.App.get;acme.App.hash 50"
    write_recording(RECORDING, tmp_path / "a.speedscope.json")
    file = json.loads((tmp_path / "a.speedscope.json").read_text())
    main, collector = file["profiles"]
    assert (main["name"], main["endValue"], main["weights"]) == ("main", 0.8, [0.5, 0.2, 0.1])
    found = [file["shared"]["frames"][index] for index in collector["samples"][0]]
    assert found == [{"name": "copy", "file": "libjvm.so"}, {"name": "[kernel]"}]


def test_the_flame_graph_is_searched_zoomed_and_reversed(tmp_path):
    write_recording(RECORDING, tmp_path / "flame.html", title=HOSTILE)
    with chromium() as browser, opened(browser, tmp_path / "flame.html") as page:
        boxes = page.locator(".flame-boxes div")

        def box(name):
            return boxes.filter(has_text=name)

        def share(name):
            return box(name).bounding_box()["width"] / boxes.first.bounding_box()["width"]

        assert [share("App.get"), share("collector")] == pytest.approx([0.5, 0.2], abs=0.005)
        expect(box("App.get")).to_have_class("flame-tier4")
        expect(page.locator(".flame-boxes .flame-inlined")).to_have_text("acme.App.hash")
        expect(box("onerror")).to_have_count(1)
        for text, matched in (("HASH", "70.0%"), ("/(get|put)$/", "70.0%"), ("/(/", "0.0%")):
            page.get_by_role("searchbox").fill(text)
            expect(page.get_by_role("status")).to_have_text(f"Matched: {matched}")
        box("App.get").click()
        assert share("App.hash") == pytest.approx(1) and box("App.put").count() == 0
        box("App.hash").hover()
        expect(page.locator(".flame-status")).to_contain_text("50 samples, 50.0% · self 50.0%")
        page.get_by_role("button", name="Reset zoom").click()
        assert box("App.put").count() == 2
        page.get_by_label("Reversed").check()
        assert share("App.hash") == pytest.approx(0.7, abs=0.005)
        assert box("App.hash").bounding_box()["y"] < box("App.get").bounding_box()["y"]
        page.get_by_label("By thread").check()
        assert share("GC Thread#0") == pytest.approx(0.2, abs=0.005)
