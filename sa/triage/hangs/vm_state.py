"""Hangs inside the VM: a safepoint that is not reached, and a mutex that is not released."""

import time
from collections.abc import Iterator

from sa.hotspot.layouts.mutexes import ContendedMutex, FutexWait, contended_mutexes
from sa.hotspot.vm import HotSpot
from sa.runtime.safepoints import Phase, awaited_threads, current_operation
from sa.stacks.dump import RawDump
from sa.target.base import NativeThread
from sa.triage.hangs.diagnosis import Diagnosis, place_of, quoted, verb

_LOOKS = 20
_FIRST_ARGUMENT = ("rdi", "x0", "orig_r3")
# A safepoint holds threads back by these, so that a wait for them says nothing of its own.
_OF_SAFEPOINTS = {
    "pending": ("Threads_lock", "Safepoint_lock"),
    "reached": ("Threads_lock", "Safepoint_lock", "Heap_lock"),
}
_DOINGS = {"in_Java": "runs Java code", "in_vm": "runs inside the VM"}


def stalled_safepoint(vm: HotSpot, dump: RawDump, seconds: float) -> list[Diagnosis]:
    by_address = {thread.address: thread for thread in dump.threads}
    awaited = awaited_threads(vm, seconds)
    # In an older VM, a thread needs a mutex to say that it has arrived.
    mutexes = contended_mutexes(vm, futex_waits(vm, _may_want_mutex(dump))) if awaited else []
    arriving = {tid for each in mutexes if each.name == "Safepoint_lock" for tid in each.waiters}
    late = [
        (by_address[each.address], each.vm_state)
        for each in awaited
        if each.address in by_address and each.tid not in arriving
    ]
    if not late:
        return []
    operation = current_operation(vm)
    culprits = [thread.carries or thread for thread, _ in late]
    message = (
        f"A safepoint{f' for {operation}' if operation else ''} waits for {quoted(culprits)}, "
        "and no other Java thread can go on until it is reached."
    )
    evidence = [
        f"{quoted([thread])} {_DOINGS.get(state, 'is changing its state')}{place_of(thread)}"
        f"{', in compiled code' * any(frame.tier for frame in thread.frames[:1])}."
        for thread, (_, state) in zip(culprits, late, strict=True)
    ]
    return [Diagnosis.of("safepoint", culprits, message, [*evidence, _duration(vm, seconds)])]


def held_mutexes(vm: HotSpot, dump: RawDump, phase: Phase, seconds: float) -> Iterator[Diagnosis]:
    natives = _may_want_mutex(dump)
    found = contended_mutexes(vm, futex_waits(vm, natives))
    found = [each for each in found if each.name not in _OF_SAFEPOINTS.get(phase, ())]
    for _ in range(_LOOKS if vm.target.is_running else 0):
        if found:
            time.sleep(seconds / _LOOKS)
            found = _still_held(vm, natives, found)
    if not found:
        return
    from sa.stacks.vm_threads import vm_threads

    threads = [*vm_threads(vm, dump.outside_java), *dump.threads]
    by_address, by_tid = {it.address: it for it in threads}, {it.tid: it for it in threads}
    for mutex in found:
        waiters = [by_tid[tid] for tid in mutex.waiters if tid in by_tid]
        if (owner := by_address.get(mutex.owner)) and waiters:
            name = mutex.name or f"mutex at {mutex.address:#x}"
            message = f"{quoted([owner])} holds the VM's {name}, for which {verb(waiters, 'wait')}."
            evidence = [
                f"{quoted([owner])} owns the mutex at {mutex.address:#x}{place_of(owner)}"
                "; `--native` shows what it does.",
                _duration(vm, seconds),
            ]
            yield Diagnosis.of("vm_mutex", [owner, *waiters], message, evidence)


def _may_want_mutex(dump: RawDump) -> list[NativeThread]:
    """All but those that Java has put to rest, which are most."""
    resting = {
        it.tid for it in dump.threads if it.state not in (None, "RUNNABLE") and not it.carries
    }
    return [each for each in dump.natives if each.tid not in resting]


def futex_waits(vm: HotSpot, natives: list[NativeThread]) -> list[FutexWait]:
    """In a core, each thread is taken for one, and only what its word lies in can tell."""
    if vm.target.is_live:
        from sa.target.tracer.calls import call_of

        calls = ((each.tid, call_of(each.host_tid or each.tid)) for each in natives)
        return [
            FutexWait(tid, call.arguments[0], call.sp)
            for tid, call in calls
            if call and call.name in ("futex", "restart_syscall")
        ]
    return [
        FutexWait(each.tid, registers.named[name], registers.sp)
        for each in natives
        for name in _FIRST_ARGUMENT
        if (registers := each.registers) and name in registers.named
    ]


def _still_held(
    vm: HotSpot, natives: list[NativeThread], before: list[ContendedMutex]
) -> list[ContendedMutex]:
    """Those that have the same owner, with the threads that have waited all along."""
    earlier = {(each.address, each.owner): each.waiters for each in before}
    kept = []
    for each in contended_mutexes(vm, futex_waits(vm, natives), [it.address for it in before]):
        all_along = set(earlier.get((each.address, each.owner), ())).intersection(each.waiters)
        kept += [each._replace(waiters=tuple(sorted(all_along)))] if all_along else []
    return kept


def _duration(vm: HotSpot, seconds: float) -> str:
    if vm.target.is_running:
        return f"It was so at every look for {seconds} seconds."
    return "That is one moment, which does not show for how long it was so."
