"""All diagnoses of a thread dump."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sa.errors import Damaged, incomplete
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.runtime.safepoints import safepoint_reader
from sa.stacks.dump import RawDump
from sa.stacks.results import ThreadStack
from sa.target.steady import until_steady
from sa.triage.hangs.diagnosis import Diagnosis
from sa.triage.hangs.vm_state import held_mutexes, stalled_safepoint

# What is ordinary for a moment must last this long in a running VM.
_SECONDS = 0.2
_OLD_SNAPSHOT = "an earlier sa wrote this snapshot, without the bytes that would tell"


class Diagnoses(NamedTuple):
    """What holds threads up, and what could not be looked for."""

    diagnoses: list[Diagnosis]
    unchecked: dict[str, str]  # by kind of diagnosis, why not


def diagnose(vm: HotSpot, dump: RawDump) -> Diagnoses:
    """The threads' names are taken as they are now, so masked ones give masked diagnoses."""
    threads, unchecked = dump.threads, dict(dump.unchecked)
    found: list[Diagnosis] = []

    def look_for(kind: str, search: Callable[[], Iterable[Diagnosis]]) -> None:
        try:
            found.extend(search())
        except Damaged as error:
            unchecked[kind] = error.cause

    safepoint = until_steady(vm.target, safepoint_reader(vm).look, bool)  # a thread may just end
    if not safepoint:
        unchecked["safepoint"] = "the VM's notes on its threads' arrival cannot be found"
    elif safepoint.phase == "pending":
        look_for("safepoint", lambda: stalled_safepoint(vm, dump, _SECONDS))
    if any(thread.blocked_by or thread.waits_for or thread.queued_task for thread in threads):
        from sa.triage.hangs.waits import WaitGraph

        found += (graph := WaitGraph(threads)).diagnoses()
        stalled = graph.stalled_initializers()
        look_for("class_init", lambda: (it for it, thread in stalled if _stays(vm, thread)))
    if any(thread.parallelism for thread in threads):
        from sa.triage.hangs.carriers import pinned_carriers

        look_for("pinned", lambda: pinned_carriers(vm, threads, _SECONDS))
    if _is_old_snapshot(vm):
        # It answers all that it was taken for, and so keeps its exit status.
        return Diagnoses(found, dict.fromkeys([*unchecked, "vm_mutex"], _OLD_SNAPSHOT))
    look_for("vm_mutex", lambda: held_mutexes(vm, dump, _SECONDS))
    for kind, cause in unchecked.items():
        incomplete(f"a diagnosis of the kind {kind} may be missing: {cause}")
    return Diagnoses(found, unchecked)


def _stays(vm: HotSpot, thread: ThreadStack) -> bool:
    """Whether a thread that waits is still in the same frame a little later."""
    if not (vm.target.is_running and (address := (thread.carrier or thread).address)):
        return True
    time.sleep(_SECONDS)
    record = JavaThread(vm, address)
    return record.state == "blocked" and record.anchor.sp == (thread.carrier or thread).last_java_sp


def _is_old_snapshot(vm: HotSpot) -> bool:
    manifest = getattr(vm.target, "manifest", None)
    return bool(manifest and not manifest.header)
