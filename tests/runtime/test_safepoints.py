import time

import sa
from sa.runtime.safepoints import awaited_threads, current_operation, safepoint_reader
from tests.harness.answers import answer
from tests.harness.java import TIMEOUT, running

# The VM itself then names the threads that it waits for. It does so once, so not for a mere stall.
FLAGS = ("-Xbatch", "-XX:+UseSerialGC", "-XX:+SafepointTimeout", "-XX:SafepointTimeoutDelay=1000")
FLAGS += ("-XX:+IgnoreUnrecognizedVMOptions", "-XX:-UseBiasedLocking")  # it has safepoints too


def test_a_pending_safepoint_and_the_thread_that_it_waits_for(jdk, tmp_path):
    with running(jdk, "Straggler", "polite", folder=tmp_path, flags=FLAGS) as java:
        with sa.attach(java.pid) as vm:
            assert awaited_threads(vm, 1) == []
            deadline = time.monotonic() + TIMEOUT
            while safepoint_reader(vm).look().phase != "none":
                assert time.monotonic() < deadline
            java.send()
            named = java.wait_for('"cruncher"')
            (live,) = awaited_threads(vm)
        assert f"tid={live.address:#018x}" in named and live.vm_state == "in_Java"
        core = java.gcore()
    with sa.open_core(core) as vm:
        assert awaited_threads(vm) == [live]
        operation = current_operation(vm)
    assert operation is None or "Collect" in operation
    assert operation or jdk.release <= 17  # these also stop at intervals, for no operation
    if jdk.release == 21:
        answer("snapshot", core, "-o", tmp_path / "snapshot")
        with sa.open_core(tmp_path / "snapshot") as vm:
            assert awaited_threads(vm) == [live]
