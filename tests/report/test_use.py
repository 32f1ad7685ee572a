"""What a user does with the page, in Chromium and in Firefox."""

import re
import shutil

import pytest

from tests.harness import jstack, vms
from tests.harness.answers import answer, ask
from tests.harness.browser import chromium
from tests.harness.firefox import firefox
from tests.harness.java import ROOT, running
from tests.harness.tab import tab_of

WARM = ("-Xbatch", "-XX:CompileCommand=exclude,Warm::main", "-XX:+PrintCompilation")
LONG_LOG = ("-XX:+UnlockDiagnosticVMOptions", "-XX:LogEventsBufferEntries=200")
FOUND = "#methods tbody a"
OPEN, CLOSED = "dialog[open] .panel", "dialog:not([open])"
ON_FIRST_SCREEN = "it.getBoundingClientRect().bottom <= innerHeight"
TEXT_AND_LINES = """{
    const range = new Range();
    range.selectNodeContents(it);
    return [it.textContent, range.getClientRects().length];
}"""


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request):
    with request.param() as started:
        yield started


@pytest.fixture(scope="module")
def bank(scratch):
    """The page, the command's answer and jcmd's dump."""
    folder = scratch()
    with running(vms.jdk(21), "Bank", "busy", folder=folder) as java:
        written = answer("report", java.pid, "-o", folder / "report.html", "--holders")
        return folder / "report.html", written, java.jcmd("Thread.print", "-l")


@pytest.fixture(scope="module")
def warm(scratch):
    """The page, one of the same program on another JDK, and the VM's log of compilations."""
    folder = scratch()
    with running(vms.jdk(21), "Warm", folder=folder, flags=WARM + LONG_LOG) as java:
        answer("report", java.pid, "-o", folder / "live.html", "--seconds", 0)
        log = "\n".join(java.output)
    with running(vms.jdk(17), "Warm", folder=folder, flags=["-Xint"]) as java:
        answer("report", java.pid, "-o", folder / "other.html", "--seconds", 0, "--no-histogram")
    return folder / "live.html", folder / "other.html", log


@pytest.fixture(scope="module")
def recorded(scratch):
    """The page of a snapshot that lacks much, made from the folder above the snapshot's."""
    folder = scratch()
    (folder / "my cores").mkdir()
    shutil.copy(ROOT / "fixtures" / "c2-crash.core", folder / "my cores")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert ask("report", "my cores/c2-crash.core", "-o", "report.html").status == 3
    return folder / "report.html"


def open_method(tab, name):
    tab.paste("#methods input", name)
    assert len(tab.texts(FOUND)) == 1
    tab.click(FOUND)
    tab.wait_for(OPEN)


def close_method(tab):
    tab.click("dialog header button")
    tab.wait_for(CLOSED)


def test_it_opens_with_what_is_wrong(browser, bank):
    file, written, _ = bank
    first, *others = written["summary"]
    assert first["severe"] and first["label"] == "deadlock" and "transfer-ab" in first["message"]
    by_label = {each["label"]: each["message"] for each in others}
    assert by_label.keys() == {"holder", "blocked"}
    assert "Bank.LEDGER" in by_label["holder"] and by_label["blocked"].startswith("23 threads")
    with tab_of(browser, file) as tab:
        assert tab.texts(".symptom > div") == [each["message"] for each in written["summary"]]
        assert all(tab.each(".symptom > div", ON_FIRST_SCREEN))
        assert sorted(tab.texts("#hangs .names")) == ["transfer-ab", "transfer-ba"]
        assert "Bank.count" in tab.text("#cpu .flame-boxes div")
        assert "the Java heap" in tab.text("#footprint tbody")
        held_by, retained, *_ = tab.texts("#holders tbody tr:first-child td")
        assert "Bank.LEDGER" in held_by and retained == f"{200 * 100_016 / 2**20:.1f} MB"


def test_each_thread_has_the_locks_and_the_holder_that_jcmd_gives_it(browser, bank):
    file, _, dump = bank
    expected = {
        name: [line for line in lines if line.startswith("- ")]
        for name, lines in jstack.parse(dump).items()
        if re.match("reader|flusher|transfer|cache", name)
    }
    owners = {
        line.split()[2]: name
        for name, lines in expected.items()
        for line in lines
        if line.startswith("- locked")
    }
    assert len(expected) == 29 and len(owners) == 7
    with tab_of(browser, file) as tab:
        tab.paste("#threads input", "Bank.read(")
        assert tab.texts("#threads .held") == ["wait for 5 different threads"]
        tab.click("#threads summary")
        tab.click("#threads .members .more")
        shown = tab.each("#threads .member", "[...it.children].map((each) => each.textContent)")
        assert len(shown) == 20
        for name, holder, lock in shown:
            assert [lock] == expected[name] and holder == f" waits for {owners[lock.split()[4]]}"

        for name in ("reader-13", "flusher-3", "transfer-ba", "cache-reader"):
            tab.paste("#threads input", name)
            tab.click("#threads summary")
            tab.wait_for("#threads .lock")
            assert tab.texts("#threads .lock") == expected[name]
        assert tab.texts("#threads .held") == ["waits for cache-refresher"]
        tab.paste("#threads input", "reader-13")
        assert tab.texts("#threads .held") == ["waits for flusher-3"]

        for name, owned in jstack.synchronizers(dump).items():
            tab.paste("#threads input", name)
            tab.click("#threads summary")
            tab.wait_for("#threads .lock")
            shown = re.findall(
                r"synchronizer +<(\w+)> \(a (.*)\)", "\n".join(tab.texts("#threads .lock"))
            )
            assert sorted((int(address, 16), name) for address, name in shown) == sorted(owned)
        assert "may own more" not in tab.texts("#threads")[0]

        address = re.search("<(.*)>", expected["reader-13"][0])[1]
        for typed in (address, f"<{address}>", hex(int(address, 16))):
            tab.paste("#threads input", typed)
            assert tab.texts("#threads .names")[1:] == ["flusher-3"]
            assert tab.texts("#threads summary b") == ["4 ×"]
        tab.paste("#threads input", "Bank$Shard")
        assert tab.texts("#threads summary b") == ["20 ×", "5 ×"]


def test_locks_that_were_not_looked_for_are_not_shown_as_none(browser, warm):
    with tab_of(browser, warm[1]) as tab:
        assert "may own more java.util.concurrent locks" in tab.texts("#threads")[0]


def test_overloads_keep_their_own_compilations(browser, warm):
    file, _, log = warm
    started = re.findall(r"(\d) +Warm::price \((\d+) bytes\)$", log, re.M)
    small, large = sorted({int(size) for _, size in started})
    with tab_of(browser, file) as tab:
        for name, size in (("Warm.price(long)", small), ("Warm.price(int, int)", large)):
            open_method(tab, name)
            events = [it for it in tab.texts("dialog td") if it.startswith("compiled")]
            assert events == [f"compiled at tier {tier}" for tier, n in started if int(n) == size]
            assert "It may lack small callees" in tab.text("dialog .list")
            close_method(tab)


def test_type_profiles_have_counts_failures_and_nulls(browser, warm):
    with tab_of(browser, warm[0]) as tab:
        open_method(tab, "Warm.kind")
        counts = [int(each.replace(",", "")) for each in tab.texts("dialog .seen .hits")]
        seen = dict(zip(tab.texts("dialog .seen > :last-child"), counts, strict=True))
        # Of six values, one is a String, one is null and four fail. The first calls go unprofiled.
        assert 400 < seen["java.lang.String"] <= 500
        assert seen["failed"] == pytest.approx(4 * seen["java.lang.String"], abs=4)
        assert "null seen" in tab.text("dialog td")


def test_no_text_is_squeezed_in_a_narrow_window(browser, warm, bank, recorded):
    def check(tab, scope):
        cells = tab.each(f"{scope} .plain :is(code, td:not(:has(*)))", TEXT_AND_LINES)
        assert cells and not [text for text, count in cells if count > 2 + len(text) / 14]
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390
        tables = f"{scope} .scroll:has(.plain)"
        assert not any(tab.each(tables, "it.scrollWidth > it.clientWidth"))

    with tab_of(browser, warm[0], width=390) as tab:
        for name in ("Warm.area", "Warm.price(int,int)"):
            open_method(tab, name)
            check(tab, "dialog")
            close_method(tab)
    with tab_of(browser, bank[0], width=390) as tab:
        check(tab, "main")
    with tab_of(browser, recorded, width=390) as tab:
        tab.click("#crash summary", "Last events")
        tab.wait_for("#crash td")
        check(tab, "#crash")


def test_warnings_leave_the_first_screen_to_the_crash(browser, recorded):
    with tab_of(browser, recorded) as tab:
        assert tab.evaluate("report.warnings.length") > 100
        assert tab.each("#crash .lead", ON_FIRST_SCREEN) == [True]
        assert "This report is incomplete" in tab.text(".summary")
        assert set(tab.texts(".command")) == {"sa replay 'my cores/c2-crash.core' --bundle replay"}


def test_what_cannot_be_read_is_not_shown_as_absent(browser, recorded):
    with tab_of(browser, recorded) as tab:
        panels = tab.evaluate("""countedMethods.filter((it) => it.tier > 0)
            .map((it) => h("div", methodPanel(it, () => {})).textContent)""")
    assert any("Its compiled code cannot be read" in each for each in panels)
    assert not any("no compiled code of its own" in each for each in panels)


def test_search_takes_what_the_command_line_takes(browser, warm):
    get, price = ["java.util.HashMap.get(Object)"], ["Warm.price(int, int)"]
    names = {
        "java.base/java.util.HashMap.get(HashMap.java:1)": get,
        "\tat java.base@21.0.1/java.util.HashMap.get(HashMap.java:1) ~[na:na]": get,
        "java.util.HashMap.get(java.lang.Object)": get,
        "java/util/HashMap.get(Ljava/lang/Object;)Ljava/lang/Object;": get,
        "java.util.HashMap.putAll(Map<K, V> m)": ["java.util.HashMap.putAll(Map)"],
        "java.lang.String.format(String, Object...)": ["java.lang.String.format(String, Object[])"],
        "price(int,int)": price,
        "'Warm.price( int , int )'": price,
        "Warm::price(II)I": price,
        "static int Warm.price(int phase, int i)": price,
        "app//Warm.kind(Warm.java:16)": ["Warm.kind(Object)"],
        "  61    9       3       Warm::kind (13 bytes)": ["Warm.kind(Object)"],
    }
    with tab_of(browser, warm[0]) as tab:
        for typed, expected in names.items():
            tab.paste("#methods input", typed)
            assert tab.texts(FOUND) == expected, typed


def test_an_address_names_the_same_method_in_another_report(browser, warm):
    with tab_of(browser, warm[0]) as tab:
        open_method(tab, "Warm.price(long)")
        fragment = tab.evaluate("location.hash")
    with tab_of(browser, warm[1], fragment) as tab:
        assert tab.texts("dialog[open] h2") == ["Warm.price(long)"]
        close_method(tab)
        assert tab.evaluate("location.hash") == ""
        tab.evaluate("location.hash = '#method=No.such%E0'")
        tab.wait_for(OPEN)
        assert "no such method" in tab.text("dialog header")


def test_back_goes_through_methods_and_never_reopens_a_closed_panel(browser, bank):
    with tab_of(browser, bank[0]) as tab:
        tab.click("nav a", "Methods")
        for close in (close_method, lambda tab: tab.press("Escape")):
            open_method(tab, "Bank.rest()")
            for move, name in (
                ("location.hash = '#method=Bank.count()V'", "count"),
                ("history.back()", "rest"),
                ("history.forward()", "count"),
            ):
                tab.evaluate(move)
                tab.wait_until(f"document.querySelector('dialog h2 b').textContent === '{name}'")
            close(tab)
            tab.wait_for(CLOSED)
            assert tab.evaluate("location.hash") == "#methods"
        tab.evaluate("history.back()")
        tab.wait_until("location.hash === ''")
        assert not tab.texts(OPEN)


def test_show_more_keeps_the_focus(browser, bank):
    with tab_of(browser, bank[0]) as tab:
        tab.each("#methods .more", "it.focus()")
        for rows in (120, 220):
            tab.press("Enter")
            assert len(tab.texts(FOUND)) == rows and tab.texts("#methods .more:focus")

        tab.paste("#methods input", "java.util.HashMap.")
        tab.each("#methods .more", "it.focus()")
        tab.press("Enter")
        assert tab.each("#methods tr:focus", "it.sectionRowIndex") == [20]

        tab.paste("#threads input", "Bank.read(")
        tab.click("#threads summary")
        tab.wait_for("#threads .more")
        tab.each("#threads .more", "it.focus()")
        tab.press("Enter")
        assert tab.texts("#threads .member:focus b") == tab.texts("#threads .member b")[10:11]
