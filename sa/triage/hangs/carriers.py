"""Virtual threads that cannot run, because every carrier is held by one that waits."""

import time

from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.stacks.results import INITIALIZING, LOCKED, ThreadStack
from sa.triage.hangs.diagnosis import Diagnosis, object_name, place_of, quoted

_LOOKS = 10


def pinned_carriers(vm: HotSpot, threads: list[ThreadStack], seconds: float) -> list[Diagnosis]:
    carriers = [thread for thread in threads if thread.parallelism]
    pinned = [each.carries for each in carriers if each.carries and _waits(each.carries)]
    if not pinned or len(pinned) < max(len(carriers), carriers[0].parallelism or 0):
        return []
    unmounted = (each for each in threads if each.kind == "virtual" and not each.carrier)
    starving = [each for each in unmounted if each.state == "RUNNABLE"]
    if not starving or not _stay_pinned(vm, carriers, seconds):
        return []
    count = f"{len(starving):,} {'is' if len(starving) == 1 else 'are'}"
    message = (
        f"Every carrier is pinned by a virtual thread that waits, and {count} ready to run "
        "but cannot."
    )
    evidence = [f"The scheduler has {len(carriers)} carriers. Ready to run: {quoted(starving)}."]
    evidence += [
        f"{quoted([each.carries])} pins {quoted([each])}. It waits{place_of(each.carries)}"
        f"{_reason(each.carries)}."
        for each in carriers
        if each.carries
    ]
    return [Diagnosis.of("pinned", [*pinned, *carriers], message, evidence)]


def _waits(thread: ThreadStack) -> bool:
    awaits_class = thread.awaits and thread.awaits.action == INITIALIZING
    return bool(awaits_class) or thread.state in ("WAITING", "TIMED_WAITING", "BLOCKED")


def _stay_pinned(vm: HotSpot, carriers: list[ThreadStack], seconds: float) -> bool:
    """Whether they are so at nearly every look. Short waits take turns on a pinned carrier."""
    misses = 0
    for _ in range(_LOOKS if vm.target.is_running else 0):
        time.sleep(seconds / _LOOKS)
        records = (JavaThread(vm, each.address or 0) for each in carriers)
        misses += not all(
            it.state == "blocked" and it.mounted_address != it.object_address for it in records
        )
        if misses > _LOOKS // 5:
            return False
    return True


def _reason(thread: ThreadStack) -> str:
    for index, frame in enumerate(thread.frames):
        if frame.name == "<clinit>":
            return f", inside the initializer of {frame.class_name}"
        if index and frame.is_native:
            return f", below the native method {frame.class_name}.{frame.name}"
    for frame in thread.frames:
        for lock in (each for each in frame.locks if each.action == LOCKED):
            return f", and holds the monitor of {object_name(lock.object)}"
    if thread.awaits and thread.awaits.action == INITIALIZING:
        return f", for the class {thread.awaits.object.detail}"
    return f", for {object_name(thread.awaits.object)}" if thread.awaits else ""
