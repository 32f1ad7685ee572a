"""Hangs inside the VM: a safepoint that is not reached, and a mutex that is not released."""

import time
from collections.abc import Iterator

from sa.hotspot.layouts.mutexes import ContendedMutex, FutexWait, contended_mutexes
from sa.hotspot.vm import HotSpot
from sa.runtime.safepoints import awaited_threads, current_operation, safepoint_reader
from sa.stacks.dump import RawDump
from sa.stacks.results import ThreadStack
from sa.target.base import NativeThread
from sa.target.tracer.calls import call_of
from sa.triage.hangs.diagnosis import Diagnosis, place_of, quoted, verb

_LOOKS = 20
_FIRST_ARGUMENT = ("rdi", "x0", "orig_r3")
_NO_SYSTEM_CALL = (1 << 64) - 1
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
        "and no other thread can run Java code until it is reached."
    )
    evidence = [
        f"{quoted([thread])} {_DOINGS.get(state, 'is changing its state')}{place_of(thread)}"
        f"{', in compiled code' * any(frame.tier for frame in thread.frames[:1])}."
        for thread, (_, state) in zip(culprits, late, strict=True)
    ]
    return [Diagnosis.of("safepoint", culprits, message, [*evidence, _duration(vm, seconds)])]


def held_mutexes(vm: HotSpot, dump: RawDump, seconds: float) -> Iterator[Diagnosis]:
    natives = _may_want_mutex(dump)
    found = _unusual(vm, contended_mutexes(vm, futex_waits(vm, natives)))
    for _ in range(_LOOKS if vm.target.is_running else 0):
        if found:
            time.sleep(seconds / _LOOKS)
            found = _unusual(vm, _still_held(vm, natives, found))
    if not found:
        return
    from sa.stacks.vm_threads import vm_threads

    threads = [*vm_threads(vm, dump.outside_java), *dump.threads]
    by_address, by_tid = {it.address: it for it in threads}, {it.tid: it for it in threads}
    for mutex in found:
        waiters = [by_tid[tid] for tid in mutex.waiters if tid in by_tid]
        if (owner := by_address.get(mutex.owner)) and waiters and not _is_passing(vm, dump, owner):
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


def _is_passing(vm: HotSpot, dump: RawDump, owner: ThreadStack) -> bool:
    """Whether one moment shows the owner at work, as it is in any ordinary contention."""
    if vm.target.is_running:
        return False
    named = next(
        (it.registers.named for it in dump.natives if it.tid == owner.tid and it.registers), {}
    )
    return named.get("orig_rax") == _NO_SYSTEM_CALL


def _unusual(vm: HotSpot, mutexes: list[ContendedMutex]) -> list[ContendedMutex]:
    """Without those by which each safepoint or collection holds threads back."""
    if not mutexes:
        return []
    phase = now.phase if (now := safepoint_reader(vm).look()) else "none"
    usual = [] if phase == "none" else ["Threads_lock", "Safepoint_lock"]
    # Threads queue for this one around every collection, and one moment cannot tell more.
    if phase == "reached" or (phase == "none" and not vm.target.is_running):
        usual.append("Heap_lock")
    return [each for each in mutexes if each.name not in usual]


def futex_waits(vm: HotSpot, natives: list[NativeThread]) -> list[FutexWait]:
    """Where only registers are known, each thread is taken for one. Its word must then tell."""
    return [wait for native in natives if (wait := _futex_wait(vm, native))]


def _futex_wait(vm: HotSpot, native: NativeThread) -> FutexWait | None:
    if vm.target.is_live and (call := call_of(native.host_tid or native.tid)):
        is_futex = call.name in ("futex", "restart_syscall")
        return FutexWait(native.tid, call.arguments[0], call.sp) if is_futex else None
    # One that the pause has stopped may not have got back into its call yet.
    if registers := native.registers:
        word = next(registers.named[it] for it in _FIRST_ARGUMENT if it in registers.named)
        return FutexWait(native.tid, word, registers.sp) if word else None
    return None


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
