"""The report, driven in a browser."""

import re
from dataclasses import fields
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from sa.render.report import write_html
from sa.report.results import Report
from tests.harness import vms
from tests.harness.browser import chromium, opened
from tests.harness.cli import run_sa, sa_json
from tests.harness.crashes import crash_in_compiler
from tests.harness.java import PROGRAMS, running

CLASS = "<img src=x onerror=\"alert('1')\">"
METHOD = "\" onclick='x' &lt"
THREAD = '</script><img src=x onerror="alert(1)"><!-- \'&amp; $data \\u202e'
# Without C2, every count is exact.
EXACT = ("-Xbatch", "-XX:TieredStopAtLevel=3")
ROWS = "#methods tbody tr"

# The pairs of blocks that overlap, and the parts of edges that have no coordinates.
FAULTS_OF_ALL_GRAPHS = """() => Object.values(report.graphs).flatMap((graph) => {
    if (!graph.blocks) return [];
    const drawing = flowGraph(graph, new Map())[1];
    const boxes = [...drawing.querySelectorAll(".block")].map((block) => {
        const {e: x, f: y} = block.transform.baseVal[0].matrix;
        const {width, height} = block.querySelector(".body");
        return {x, y, right: x + width.baseVal.value, bottom: y + height.baseVal.value};
    });
    const overlap = (a, b) =>
        a !== b && a.x < b.right && b.x < a.right && a.y < b.bottom && b.y < a.bottom;
    return [
        ...boxes.filter((a) => a.x < 0 || boxes.some((b) => overlap(a, b))),
        ...(drawing.innerHTML.match(/"[^"<>]*(NaN|undefined|Infinity)[^"<>]*"/g) ?? []),
    ];
})"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def report_of(target, folder, *options, status=0):
    run_sa("report", target, "-o", folder / "report.html", *options, status=status)
    return folder / "report.html"


def open_method(page, search):
    page.get_by_label("Search methods").fill(search)
    expect(page.locator(ROWS)).to_have_count(1)
    page.locator(f"{ROWS} a").click()
    expect(page.locator("dialog")).to_be_visible()
    return page.locator("dialog")


def close_method(page):
    page.get_by_label("Close").click()
    expect(page.locator("dialog")).to_be_hidden()


def column(page, section, index):
    cells = page.locator(f"#{section} tbody td:nth-child({index})").all_inner_texts()
    return [int(re.sub(r"\D", "", cell)) for cell in cells]


@pytest.fixture(scope="module")
def javac(browser, scratch):
    """The page of a JVM that has run javac."""
    folder, source = scratch(), PROGRAMS / "Crash.java"
    with running(vms.jdk(21), "Service", 1, 5, source, folder=folder, flags=["-Xmx96m"]) as java:
        file = report_of(java.pid, folder, "String.stripIndent")
    with opened(browser, file) as page:
        yield page


@pytest.fixture(scope="module")
def ailments(browser, scratch):
    folder = scratch()
    with running(vms.jdk(17), "Ailments", folder=folder, flags=["-Xbatch"]) as java:
        file = report_of(java.pid, folder)
    with opened(browser, file, viewport={"width": 390, "height": 800}, color_scheme="dark") as page:
        yield page


def test_a_large_table_is_drawn_in_part(javac):
    status = javac.locator("#methods [role=status]")
    assert int(re.sub(r"\D", "", status.inner_text().partition(" of ")[2])) > 25_000
    assert javac.locator("*").count() < 5000  # which is what keeps it quick to open
    javac.locator("#methods").get_by_text("Show more").click()
    expect(javac.locator(ROWS)).to_have_count(120)


@pytest.mark.parametrize(
    "typed",
    [
        "java.lang.String.charAt",
        " java.lang.string::CHARAT ",
        "java/lang/String.charAt(I)C",
        "\tat java.base/java.lang.String.charAt(String.java:1555)",
        "at java.lang.String.charAt(java.base@21.0.1/String.java:1555)",
        "java.lang.String.charAt(int)",
        "java.*.String#charAt",
    ],
)
def test_search_takes_a_name_as_people_type_it(javac, typed):
    javac.get_by_label("Search methods").fill("qqq")
    expect(javac.locator("#methods [role=status]")).to_have_text("No methods match.")
    javac.get_by_label("Search methods").fill(typed)
    expect(javac.locator(f"{ROWS} a")).to_have_text(["java.lang.String.charAt(int)"])


def test_sorting_takes_all_rows_and_reverses(javac):
    javac.get_by_label("Search methods").fill("")
    hottest_first = column(javac, "methods", 3)
    heading = javac.locator("#methods th").get_by_text("Loops")
    heading.click()
    loops = column(javac, "methods", 3)
    assert loops == sorted(loops, reverse=True) != sorted(hottest_first, reverse=True)
    heading.click()
    assert set(column(javac, "methods", 3)) == {0}


def test_a_pattern_adds_a_graph(javac):
    panel = open_method(javac, "String.stripIndent()")
    expect(panel.locator(".graph")).to_contain_text("invokevirtual String.length")
    javac.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    panel = open_method(javac, "java.lang.Thread.dumpStack")
    expect(panel).to_contain_text("Only notable methods")
    javac.go_back()
    expect(panel).to_be_hidden()


def test_no_blocks_of_any_graph_overlap(javac):
    assert javac.evaluate("Object.keys(report.graphs).length") > 200
    assert javac.evaluate(FAULTS_OF_ALL_GRAPHS) == []


def test_the_treemap_fills_its_area_and_leads_to_methods(javac):
    boxes = javac.locator(".group").evaluate_all("all => all.map((e) => e.getBoundingClientRect())")
    covered = sum(box["width"] * box["height"] for box in boxes)
    area = javac.locator(".treemap").bounding_box()
    assert covered == pytest.approx(area["width"] * area["height"], rel=0.01)
    javac.locator(".group[title^='java.lang:']").click()
    javac.locator(".group[title^='String:'] a.tile").first.click()
    expect(javac.locator("dialog h2")).to_contain_text("java.lang.String.")
    expect(javac.locator("dialog")).to_contain_text("compile id")
    close_method(javac)


def test_threads_with_one_stack_share_a_row(javac):
    javac.locator("#threads input").fill("Service.descend")
    row = javac.locator("#threads summary")
    expect(row).to_contain_text("5 ×")
    row.click()
    expect(javac.locator("#threads .frame", has_text="Service.descend")).to_have_count(31)
    javac.locator("#threads input").fill("worker-4")
    expect(row.locator(".names")).to_have_text("worker-4")


def test_findings_come_first_and_lead_to_the_evidence(ailments):
    assert ailments.locator("main > section").first.get_attribute("id") == "findings"
    ailments.locator("#findings a", has_text="Ailments.flapping").click()
    panel = ailments.locator("dialog")
    expect(panel.locator(".graph .marked", has_text="trap: unstable_if")).to_have_count(5)
    expect(panel.locator("tr", has_text="a branch went a way")).to_have_count(5)
    close_method(ailments)

    open_method(ailments, "Ailments.bimorphic")
    expect(panel.locator(".share code")).to_have_count(2)
    close_method(ailments)

    open_method(ailments, "Ailments.parsesDigits")
    expect(panel.locator(".callee").first).to_contain_text("Integer.parseUnsignedInt")
    close_method(ailments)


def test_a_narrow_window_does_not_scroll_sideways(ailments):
    assert ailments.evaluate("document.documentElement.scrollWidth") == 390


def test_names_stay_text(browser, tmp_path):
    with running(vms.jdk(21), "Markup", "</script>", folder=tmp_path, flags=EXACT) as java:
        file = report_of(java.pid, tmp_path, "--secrets")
    with opened(browser, file) as page:
        expect(page.locator("#hangs summary .held")).to_have_count(2)
        expect(page.locator("#vm")).to_contain_text("Markup </script>")
        page.locator("#threads summary", has_text=THREAD).click()
        expect(page.locator("#threads")).to_contain_text(f"{CLASS}.run(</script><b:")
        page.get_by_label("Search classes").fill("onerror")
        expect(page.locator("#heap tbody code")).to_have_text([CLASS])
        page.locator(".group[title^='(no package)']").click()
        assert CLASS in page.locator(".group[title*=onerror]").get_attribute("title")

        panel = open_method(page, "onclick")
        expect(panel.locator("h2")).to_have_text(f"{CLASS}.{METHOD}(int)")
        expect(panel.locator("header")).to_contain_text("3,000 calls")
        weights = panel.locator(".graph .weight").all_text_contents()
        assert sorted(round(float(weight[:-1])) for weight in weights) == [25, 75]
        assert page.locator("img, [onerror], [onclick]").count() == 0
        assert page.locator("script").count() == 2


def test_a_crash_comes_first(browser, tmp_path):
    core = crash_in_compiler(vms.jdk(21), "c2", tmp_path).core
    with opened(browser, report_of(core, tmp_path)) as page:
        crash = page.locator("main > section").first
        for text in ("SIGILL", "C2 CompilerThread0", "ciEnv::register_method", "sa replay"):
            expect(crash).to_contain_text(text)
        crash.locator("summary a", has_text="Crash.hot").click()
        expect(page.locator("dialog .graph")).to_contain_text("invokestatic Crash.trapping")


def test_a_missing_section_costs_only_itself(browser, tmp_path):
    snapshot = tmp_path / "snapshot.gz"  # which has no heap
    with running(vms.jdk(17), "Markup", "x", folder=tmp_path, flags=["-Xint"]) as java:
        run_sa("snapshot", java.pid, "-o", snapshot)
    answer = sa_json("report", snapshot, "-o", tmp_path / "report.html", status=3)
    assert list(answer["missing"]) == ["histogram"]
    with opened(browser, answer["file"]) as page:
        expect(page.locator(".masthead")).to_contain_text("This report is incomplete")
        expect(page.locator("#heap .missing")).to_contain_text(answer["missing"]["histogram"][1:])
        expect(page.locator(".missing")).to_have_count(1)
        expect(page.locator("#threads")).to_contain_text("left")
        open_method(page, "Markup.main")
    report_of(snapshot, tmp_path, "--no-histogram", "--force")


def test_the_page_stands_with_every_part_missing(browser, tmp_path):
    parts = [field.name for field in fields(Report) if field.default is None]
    report = Report("core", False, True, datetime.now(UTC), missing={p: f"no {p}" for p in parts})
    with opened(browser, write_html(report, tmp_path / "report.html").path) as page:
        expect(page.locator(".missing")).to_have_count(11)
        expect(page.locator(".figure b")).to_have_text(["–"] * 5)
