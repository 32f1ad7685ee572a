"""What `info` says of a crash, beside what hs_err and gdb say."""

import re
import subprocess

from tests.harness import vms
from tests.harness.cli import sa_json


def values_of(crash):
    return {each["name"]: each["value"] for each in crash["registers"]}


def triage(crashed):
    """What `info` says, once the facts that every hs_err file has are seen to agree."""
    report = crashed.hs_err.read_text(errors="replace")
    ours = sa_json("info", crashed.core)["crash"]
    thread = re.search(r'Current thread .*?(?:"(.*)"|VMThread).*?id=(\d+)', report)
    assert (ours["thread"], ours["tid"]) == (thread[1] or "VM Thread", int(thread[2]))
    if fault := re.search(
        r"si_signo: \d+ \((\w+)\), si_code: \d+ \((\w+)\), si_addr: (\w+)", report
    ):
        assert (ours["signal"], ours["code"], ours["address"]) == (
            *fault.groups()[:2],
            int(fault[3], 16),
        )
        assert ours["pc"] == int(re.search(r" at pc=(\w+)", report)[1], 16)
        listed = report.partition("\nRegisters:\n")[2].partition("\n\n")[0]
        theirs = {name.lower(): int(it, 16) for name, it in re.findall(r"(\w+) ?=(0x\w+)", listed)}
        assert len(ours["registers"]) == 18 and values_of(ours).items() <= theirs.items()
        if (action := ours["access"] and ours["access"]["action"]) and theirs["trapno"] == 14:
            assert action == {4: "read", 6: "write", 0x14: "execute"}[theirs["err"] & ~1]
        if library := re.search(
            r"Problematic frame:\n# [VC]  \[([\w.]+?\.so)[^+]*\+(\w+)\]", report
        ):
            # After a call to nowhere, newer VMs name the caller.
            frame = ours["frames"][0 if ours["instruction"] else 1]
            assert frame["library"].startswith(library[1])
            assert frame["library_offset"] == int(library[2], 16)
    interpreted = re.findall(
        r"^j  (?:Fatal|Doomed)\.(\w+)\S*\+(\d+)", report.rpartition("frames: (J")[2], re.M
    )
    assert interpreted == [
        (each["name"], str(each["bci"] or 0))
        for each in ours["frames"]
        if each["kind"] == "interpreted" and each["class"] in ("Fatal", "Doomed")
    ]
    assert ours["events"] and ours["events"][-1]["text"].strip().partition("\n")[0] in report
    return ours, report


def gdb(jdk, core, *commands):
    """What gdb prints for these commands, in the thread that took the last signal."""
    command = [vms.tool("gdb"), "-nx", "-batch", "-iex", "set auto-solib-add off"]
    for each in ("sharedlibrary libdoomed", *commands):
        command += ["-ex", each]
    done = subprocess.run([*command, jdk.tool("java"), core], capture_output=True, text=True)
    return done.stdout
