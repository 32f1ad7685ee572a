import re

import sa
from tests.harness import vms
from tests.harness.java import compiled, kernel_core_in
from tests.harness.rest import resting


def check_against_the_crash_log(jdk, folder):
    """A VM logs nothing once it is dying, so its core has the very rings that it printed.

    The VM ends itself. A signal would reach the launcher's thread, whose frame pointer holds a
    thread id in pthread_join. JDK 8 follows it if it is aligned, and dies in mid-log.
    """
    flags, classes = ("-Xbatch", "-XX:+CrashOnOutOfMemoryError"), compiled("Traps", "TrapsThenDies")
    with resting(jdk, "TrapsThenDies", folder=folder, flags=flags, classes=classes) as java:
        java.send()
        java.finish()
    log = next(folder.glob("hs_err*.log")).read_text(errors="replace")
    with sa.open_core(kernel_core_in(folder)) as vm:
        events = vm.events()
    printed = re.findall(r"^Event: (\d+\.\d+) (?:Thread (0x\w+) )?(.*)", log, re.M)
    assert len(printed) > 20
    theirs = sorted((time, int(thread or "0", 16), text.strip()) for time, thread, text in printed)
    ours = [(f"{e.time:.3f}", e.thread, e.text.splitlines()[0].strip()) for e in events]
    assert sorted(ours) == theirs
    assert [event.time for event in events] == sorted(event.time for event in events)
    assert all(f"{event.ring} (" in log for event in events)


def test_the_rings_equal_the_crash_log(jdk, tmp_path):
    check_against_the_crash_log(jdk, tmp_path)


def test_the_rings_of_a_stripped_vm(tmp_path):
    check_against_the_crash_log(vms.debian_jdk(), tmp_path)
