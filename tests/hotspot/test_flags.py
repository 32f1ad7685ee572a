import re

import pytest

import sa
from tests.harness.cli import refusal, run_sa, sa_json
from tests.harness.namespaces import in_own_pid_namespace
from tests.harness.rest import resting

CHOSEN = ("-XX:MaxInlineLevel=7", "-XX:-UseCompressedOops", "-XX:ErrorFile=a b.log", "-Xint")


@pytest.fixture(scope="module")
def java(jdk, scratch):
    with resting(jdk, "Counts", folder=scratch(), flags=CHOSEN) as java:
        yield java


def test_every_flag_equals_jcmds(java):
    ours = {flag["name"]: flag["value"] for flag in sa_json("flags", java.pid)["flags"]}
    theirs = re.findall(r"^ *(\w+) (\w+) +:?= (.*?) +\{", java.jcmd("VM.flags", "-all"), re.M)
    assert len(theirs) > 400
    for kind, name, text in theirs:
        if kind == "double":
            assert ours[name] == pytest.approx(float(text), abs=1e-6), name
        elif kind != "ccstrlist":
            assert text == (str(ours[name]).lower() if kind == "bool" else str(ours[name])), name


def test_text_shows_what_was_chosen(java):
    text = run_sa("flags", java.pid).stdout
    assert all(re.search(f"command line +{flag}$", text, re.M) for flag in CHOSEN[:3])
    assert "-XX:MaxInlineLevel=7" in run_sa("flags", java.pid, "--", "-XX:maxinlinelevel=9").stdout
    assert "MaxInlineLevel" in refusal("flags", java.pid, "MaxInlineLevle")


@in_own_pid_namespace
def test_ps_lists_it(java):
    version = re.search(r"^java.runtime.version=(.*)", java.jcmd("VM.system_properties"), re.M)[1]
    (row,) = sa_json("ps")["processes"]
    assert (row["pid"], row["main"], row["version"]) == (java.pid, "Counts", version)


def test_the_type_database_is_at_hand(java):
    with sa.attach(java.pid) as vm:
        method = vm.types["Method"]
        assert 0 < method["_code"].offset < method.size
        with pytest.raises(sa.SaError, match="_no_such_field"):
            method["_no_such_field"]
