"""What a report holds and leaves out, on every JDK."""

import stat

import sa
from sa.render.report import as_html
from tests.harness import vms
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


def test_a_core_gives_every_part_and_no_secret(jdk, tmp_path):
    with markup(jdk, tmp_path) as java:
        core = java.kernel_core()
    with sa.open_core(core) as vm:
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

    assert any(PIN in text for text in logged)
    assert not any(PIN in event.text for event in report.info.crash.events)
    page = as_html(report)
    assert "s3cr3t" not in page and "java.class.path" not in page and str(tmp_path) not in page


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
    assert answer["bytes"] == page.stat().st_size and answer["secrets"]
    assert all(text in page.read_text() for text in (*SECRETS.values(), "java.class.path"))
