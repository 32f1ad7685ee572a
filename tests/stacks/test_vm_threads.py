"""The names of the threads that run no Java code."""

import re
import struct

import sa
from tests.harness import foreign, jstack
from tests.harness.answers import answer, ask
from tests.harness.cores import overwrite
from tests.harness.hangs import settle

WATCHER = "VM Periodic Task Thread"


def vm_threads(text):
    """Their addresses by name."""
    rows = re.findall(r'^"(.*)" os_prio=.* tid=(\w+)', text, re.M)
    return {name: int(address, 16) for name, address in rows}


def test_stale_memory_behind_the_watcher_is_not_its_name(jdk, tmp_path):
    async_log = ["-Xlog:async"] if jdk.release >= 17 else []
    with jstack.stacks(jdk, tmp_path, "-XX:+UseSerialGC", *async_log) as java:
        theirs = vm_threads(java.jcmd("Thread.print"))
        settle(java.pid)
        core = java.kernel_core()
    with sa.open_core(core) as vm:
        offset = vm.types["NamedThread"]["_name"].offset
        text = vm.target.word(theirs["VM Thread"] + offset)
    overwrite(core, {theirs[WATCHER] + offset: struct.pack("<Q", text)})
    assert ask("snapshot", core, "-o", tmp_path / "snapshot").status == 0
    for target in (core, tmp_path / "snapshot"):
        ours = vm_threads(ask("threads", target).stdout)
        assert ours.items() >= theirs.items()
        assert ours.keys() - theirs.keys() <= {"AsyncLog Thread"}  # which older dumps leave out
        assert ("AsyncLog Thread" in ours) == bool(async_log)
        with_natives = answer("threads", target, "--native")["threads"]
        assert {each["name"] for each in with_natives} >= ours.keys()


def test_on_aarch64():
    core = foreign.core("aarch64", "Stacks", flags=jstack.STACKS_FLAGS)
    assert {WATCHER, "VM Thread"} <= vm_threads(ask("threads", *core.target).stdout).keys()
