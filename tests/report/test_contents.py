"""What a report holds and leaves out, on every JDK."""

import stat

import pytest

import sa
from sa.render.report import as_html
from sa.report import masks
from sa.report.events import with_owners
from sa.secrets.policy import Policy
from tests.harness import jstack, vms
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.java import running

PIN = "987654321"
SECRETS = {name: f"s3cr3t-of-{name}" for name in ("argument", "property", "tool", "command")}


def markup(jdk, folder):
    flags = [
        "-Xbatch",
        "-XX:TieredStopAtLevel=3",
        f"-Ddb.password={SECRETS['property']}",
        f"-XX:OnOutOfMemoryError=true {SECRETS['command']}",
    ]
    env = {"JAVA_TOOL_OPTIONS": f"-Dtoken={SECRETS['tool']}", "MALLOC_ARENA_MAX": "1"}
    return running(jdk, "Markup", SECRETS["argument"], folder=folder, flags=flags, env=env)


def test_a_core_gives_every_part_and_no_secret(jdk, tmp_path, monkeypatch):
    with markup(jdk, tmp_path / "dumps") as java:
        core = java.kernel_core().relative_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    with sa.open_core(core) as vm, pytest.warns(sa.Notice, match="which pages were resident"):
        report = vm.report()
        logged = [event.text for event in vm.events()]
    assert report.is_complete and not report.missing and report.properties is None
    (notable,) = (each for each in report.notable if "onclick" in each.profile.method.name)
    assert notable.profile.counts.invocation_count == 3000
    assert len(notable.graph.blocks) == 4
    assert any("onclick" in code.method.name for code in report.nmethods)
    assert {"left", "right"} <= {thread.name for thread in report.threads}
    assert [each.instances for each in report.histogram.classes if "onerror" in each.name] == [1]
    assert {"-Xbatch", "-Ddb.password=" + "*" * len(SECRETS["property"])} < {*report.info.arguments}

    assert [each.kind for each in report.diagnoses] == ["deadlock"]
    assert report.footprint.resident > report.leaks.live_bytes > 0 and report.recording is None
    assert report.info.crash.next_command == f"sa threads {core} --native"

    assert any(PIN in text for text in logged)
    assert not any(PIN in event.text for event in report.info.crash.events)
    page = as_html(report)
    assert "s3cr3t" not in page and "java.class.path" not in page and str(tmp_path) not in page


@pytest.mark.parametrize(
    ("release", "kind", "flag", "holders"),
    [
        (8, "live", "-XX:-UseCompressedOops", False),
        (17, "kernel", "-XX:+UseG1GC", False),
        (21, "live", "-XX:+UseG1GC", True),
        (25, "live", "-XX:+UseZGC", False),
    ],
)
def test_each_thread_owns_the_locks_that_jcmd_lists(release, kind, flag, holders, tmp_path):
    with running(
        vms.jdk(release), "Bank", folder=tmp_path, flags=[flag, "-Xmx256m", "-Xms256m"]
    ) as java:
        expected = jstack.synchronizers(java.jcmd("Thread.print", "-l"))
        target = java.target(kind)
        with (sa.attach if kind == "live" else sa.open_core)(target) as vm, sa.collect_notices():
            report = vm.report(seconds=0, holders=holders)
    names = {each.id: each.name for each in report.threads}
    owned = {names[at]: {lock[:2] for lock in locks} for at, locks in report.owned_locks.items()}
    assert report.is_complete and len(expected["auditor"]) == 2
    if flag == "-XX:+UseZGC":  # it may have moved them meanwhile
        owned, expected = (
            {name: {klass for _, klass in locks} for name, locks in each.items()}
            for each in (owned, expected)
        )
    assert owned == expected
    if holders:  # one pause serves both
        assert report.leaks.pause_seconds > report.histogram.pause_seconds == 0
        assert report.histogram.instances == report.leaks.live_objects


def test_the_verb(tmp_path):
    page = tmp_path / "report.html"
    with markup(vms.jdk(21), tmp_path) as java:
        run_sa("report", java.pid, status=2)
        assert "Markup.main" in refusal("report", java.pid, "Markup.mian", "-o", page)
        assert not page.exists()

        assert "--secrets" in run_sa("report", java.pid, "-o", page).stdout
        assert "s3cr3t" not in page.read_text()
        assert stat.S_IMODE(page.stat().st_mode) == 0o600
        assert "--force" in refusal("report", java.pid, "-o", page, "--secrets")

        answer = sa_json("report", java.pid, "-o", page, "--secrets", "--force")
    assert [each["label"] for each in answer["summary"]] == ["deadlock"]
    assert answer["bytes"] == page.stat().st_size and answer["secrets"]
    assert all(text in page.read_text() for text in (*SECRETS.values(), "java.class.path"))


def test_running_out_of_heap_leads_to_the_holders(tmp_path):
    page = tmp_path / "report.html"
    with running(vms.jdk(21), "Exhausted", "heap", folder=tmp_path) as java:
        live = sa_json("report", java.pid, "-o", page, "--seconds", 0)["summary"]
        core = java.kernel_core()
    assert [(it["label"], it["next"]) for it in live] == [("out of memory", f"sa leaks {java.pid}")]
    crash, error = sa_json("report", core, "-o", page, "--force")["summary"]
    assert (crash["label"], error["section"], error["next"]) == ("crash", "holders", None)


def test_a_compilation_whose_code_is_gone_is_told_by_its_size(tmp_path):
    flags = ["-Xbatch", "-XX:CompileCommand=exclude,Warm::main"]
    with (
        running(vms.jdk(21), "Warm", folder=tmp_path, flags=flags) as java,
        sa.attach(java.pid) as vm,
    ):
        history, methods = vm.deopts("Warm.price"), vm.methods("Warm.price")
        by_id = with_owners(vm, history, methods, vm.nmethods("Warm.price"))
        by_size = with_owners(vm, history, methods, [])
    assert by_size == by_id
    assert {each.method.signature for each in by_id.events} == {"(J)I", "(II)I"}


def test_the_message_of_an_out_of_memory_error_is_left_out(tmp_path):
    with (
        running(vms.jdk(21), "Exhausted", "threads", folder=tmp_path) as java,
        sa.attach(java.pid) as vm,
    ):
        info = vm.info()
        masked = masks.info(info, Policy(vm, secrets=False))
    assert info.out_of_memory[0].message and masked.out_of_memory[0].message is None
