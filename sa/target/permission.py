"""Why the kernel refuses access to a process, in terms of what the user can change."""

import os
from contextlib import suppress

from sa.errors import BadTarget
from sa.target import procfs
from sa.target.tracer import TRACER_NAME

_CAP_SYS_PTRACE = 1 << 19


def is_paused_by_sa(tid: int) -> bool:
    """A tracer in a pid namespace that cannot be seen from here is taken for an `sa`."""
    with suppress(OSError):
        status = procfs.status(tid)
        if tracer := int(status["TracerPid"]):
            return procfs.read_text(f"/proc/{tracer}/comm").strip() == TRACER_NAME
        return status["State"][0] == "t"
    return False


def explain_refusal(pid: int, action: str) -> BadTarget:
    yama = 0
    with suppress(OSError):
        yama = int(procfs.read_text("/proc/sys/kernel/yama/ptrace_scope"))
    theirs = procfs.status(pid)
    # The kernel hands the /proc files of a process that is not dumpable to root.
    dumpable = os.stat(f"/proc/{pid}/mem").st_uid == int(theirs["Uid"].split()[1])
    with suppress(OSError):  # the kernel names the tracer's thread, and the user knows its process
        theirs["TracerPid"] = procfs.status(theirs["TracerPid"])["Tgid"]
    cause, remedy = diagnose(theirs, procfs.status("self"), yama, dumpable, action)
    return BadTarget(f"no permission to {action} process {pid}: {cause}", remedy)


def diagnose(
    theirs: dict[str, str], ours: dict[str, str], yama: int, dumpable: bool, action: str
) -> tuple[str, str]:
    """The cause and the remedy, from both processes' status, in the order the kernel checks."""
    privileged = int(ours["CapEff"], 16) & _CAP_SYS_PTRACE
    grant = "run sa as root with CAP_SYS_PTRACE (in a container, --cap-add SYS_PTRACE)"
    if action == "pause" and (tracer := int(theirs["TracerPid"])):
        return f"another tracer, process {tracer}, holds it", "Detach that debugger first."
    if yama == 3:
        return "Yama forbids all tracing (ptrace_scope is 3)", "Read a core file instead."
    if not privileged:
        for kind in ("Uid", "Gid"):
            mine = ours[kind].split()[0]
            if other := set(theirs[kind].split()[:3]) - {mine}:
                name = kind.lower()
                cause = f"it runs with {name} {other.pop()} and sa with {name} {mine}"
                return cause, f"Run sa as that user, or {grant}."
        if not dumpable or int(theirs["CapPrm"], 16) & ~int(ours["CapEff"], 16):
            cause = "it has or had a capability that sa lacks, so CAP_SYS_PTRACE is needed"
            return cause, f"To read it, {grant}."
        if yama:
            cause = f"Yama restricts tracing (ptrace_scope is {yama})"
            return cause, f"Run `sysctl kernel.yama.ptrace_scope=0`, or {grant}."
    cause = "a security policy (seccomp, SELinux, AppArmor or a user namespace) forbids it"
    return cause, "Run sa outside the sandbox, or read a core file."
