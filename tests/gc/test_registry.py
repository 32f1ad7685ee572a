"""Which collector a VM is taken to have."""

import pytest

import sa
from sa.errors import Unsupported
from sa.gc import registry
from tests.harness import vms
from tests.harness.answers import answer, ask
from tests.harness.java import running


def test_an_unknown_collector_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.delitem(registry._BY_FLAG, "UseParallelGC")
    flags = ["-XX:+UseParallelGC"]
    with running(vms.jdk(21), "Neighbours", 1, folder=tmp_path, flags=flags) as java:
        for verb in ("histo", "props"):
            outcome = ask(verb, java.pid)
            assert outcome.status == 1 and "-XX:+UseParallelGC" in outcome.stderr
        assert answer("info", java.pid)["gc"] == "ParallelGC"
        assert answer("methods", java.pid, "java.lang.String.*")["methods"]
        with sa.attach(java.pid) as vm, pytest.raises(Unsupported):
            vm.histogram()


def test_a_small_machines_jdk_8_has_serial_without_saying_so(tmp_path):
    flags = ["-XX:+NeverActAsServerClassMachine"]
    with running(vms.jdk(8), "Neighbours", 1, folder=tmp_path, flags=flags) as java:
        assert "GC" not in java.jcmd("VM.flags")
        assert answer("histo", java.pid)["heap"]["gc"] == "Serial"
