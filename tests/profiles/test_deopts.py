import os
import re

import pytest

import sa
from sa.profiles.deopts import parse_event
from sa.runtime.events import Event
from tests.harness import vms
from tests.harness.cli import run_sa, sa_json
from tests.harness.java import PROGRAMS
from tests.harness.rest import resting

LOGGED = ("-Xbatch", "-XX:+UnlockDiagnosticVMOptions", "-XX:+LogCompilation", "-XX:LogFile=log.xml")
# Each method is compiled on its own, and the rings keep every event.
APART = ("-XX:CompileCommand=exclude,Traps::main", "-XX:LogEventsBufferEntries=2000")


def logged_traps(folder):
    """(class, name, signature, bci, reason) of each trap that LogCompilation saw being taken."""
    log = (folder / "log.xml").read_text(errors="replace").replace("&lt;", "<").replace("&gt;", ">")
    taken = r"<uncommon_trap thread.*? reason='(\w+)'.*\n"
    taken += r"<jvms bci='(\d+)' method='(\S+) (\S+) (\S+)'"
    return [
        (holder.replace("/", "."), name, signature, int(bci), reason.partition("_or_")[0])
        for reason, bci, holder, name, signature in re.findall(taken, log)
    ]


def traps_in(answer):
    return {
        (method["class"], method["name"], method["signature"], trap["bci"], trap["reason"])
        for method in answer["methods"]
        for trap in method["traps"]
    }


def test_traps_and_events_equal_log_compilation(jdk, tmp_path):
    with resting(jdk, "Traps", folder=tmp_path, flags=LOGGED + APART) as java:
        answer = sa_json("deopts", java.pid, "Traps")
        assert sa_json("deopts", java.gcore(), "Traps") == answer
        with sa.attach(java.pid) as vm:
            without_events = {
                (p.method.name, t.bci, t.reason) for p in vm.profiles("Traps") for t in p.traps
            }
        java.send()
        java.finish()
    logged = [trap for trap in logged_traps(tmp_path) if trap[0] == "Traps"]
    keys = ("class", "name", "signature", "bci", "reason")
    events = [tuple(map(event.get, keys)) for event in answer["events"] if event["kind"] == "trap"]
    assert events == logged
    # The interpreter also notes the exception that `sum` ends in.
    assert {trap[1::3] for trap in traps_in(answer) ^ set(logged)} <= {("sum", "range_check")}
    for _, name, _, bci, reason in logged:
        assert {(name, bci, reason), (name, None, reason)} & without_events
    methods = {method["name"]: method for method in answer["methods"]}
    places = {(name, t["line"], t["reason"]) for name, m in methods.items() for t in m["traps"]}
    assert places >= {
        ("branch", 11, "unstable_if"),
        ("length", 12, "null_check"),
        ("element", 13, "range_check"),
        ("divide", 14, "div0_check"),
        ("call", 15, "class_check"),
        ("call", 15, "bimorphic"),
    }
    assert (methods["call"]["decompiles"], methods["branch"]["decompiles"]) == (2, 1)
    assert methods["branch"]["traps"][0]["recompiled"] and "steady" not in methods
    story = [(e["kind"], e["tier"]) for e in answer["events"] if e["name"] == "branch"]
    assert story[-2:] == [("compile", 4), ("trap", None)]


@pytest.mark.skipif("SA_TEST_LARGE" not in os.environ, reason="set SA_TEST_LARGE=1")
def test_the_profiles_of_javac_account_for_every_logged_trap(jdk, tmp_path):
    sources = [PROGRAMS / f"{name}.java" for name in ("Crash", "Heap", "Service")]
    flags = (*LOGGED, "-Xmx256m")
    with resting(jdk, "Profiled", "-d", tmp_path, *sources, folder=tmp_path, flags=flags) as java:
        with sa.attach(java.pid) as vm:
            ours = {profile[:3]: profile for profile in vm.profiles()}
        java.send()
        java.finish()
    logged = {trap for trap in logged_traps(tmp_path) if trap[:3] in ours}
    assert len(logged) > 10
    for *method, bci, reason in logged:
        traps = ours[tuple(method)].traps
        here = {name for t in traps if t.bci in (bci, None) for name in (t.reason, *t.candidates)}
        assert reason in here, (method, bci, traps)


def test_text_and_a_vm_without_events(tmp_path):
    flags = ("-Xbatch", APART[0], "-XX:+UnlockDiagnosticVMOptions", "-XX:-LogEvents")
    with resting(vms.jdk(21), "Traps", folder=tmp_path, flags=flags) as java:
        done = run_sa("deopts", java.pid, "Traps")
        assert "has trapped" in run_sa("deopts", java.pid, "Traps.steady").stdout
    assert re.search(r"1 +11 +ifge 8 +unstable_if +yes +a branch went a way", done.stdout)
    assert "-XX:-LogEvents" in done.stderr


def test_an_event_that_the_vm_cut_off():
    text = "Uncommon trap: reason=bimorphic_or_optimized_type_check action=none pc=0x7f method=a.B"
    whole = parse_event(Event(1.5, "", 0, f"{text}$$Lambda/0x08.<init>(La/B;)V @ 12 c2"))
    assert (str(whole.method), whole.bci) == ("a.B$$Lambda/0x08.<init>(La/B;)V", 12)
    cut = parse_event(Event(1.5, "", 0, f"{text}.run(Ljava/lang/Str"))
    assert (cut.method.name, cut.method.signature, cut.bci, cut.reason) == (
        "run",
        "",
        None,
        "bimorphic",
    )
