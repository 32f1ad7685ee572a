"""Locks that threads spend much of their time waiting for."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from sa.oops.method_names import MethodName
from sa.sampling.results import LockWait
from sa.why.context import Context
from sa.why.finding import Finding, plural
from sa.why.places import BytecodePlace, commonest, finding_at, own_place, place_text, places_of
from sa.why.watch import Watch

_LEAST_SHARE = 0.05
_LEAST_THREADS = 0.1  # that wait at any moment, on average
_HOLDERS_SHOWN = 3
# Idle threads of a server often queue on a lock, whose holder waits for work.
_AWAITS_WORK = re.compile(r"(socket)?accept0?|epollWait|select|take", re.I)
_DEEPEST_WAIT = 8  # frames


def lock_contention(
    context: Context, watch: Watch, is_wanted: Callable[[MethodName], bool]
) -> Iterator[Finding]:
    """The share is of the time in which Java threads ran, could have run, or waited for a lock."""
    by_place: dict[tuple[str | None, BytecodePlace], list[LockWait]] = defaultdict(list)
    for lock in watch.locks:
        if lock.method:
            by_place[lock.class_name, BytecodePlace(lock.method, None, lock.line)].append(lock)
    awake = sum(
        it.hits for it in watch.stacks if it.thread_kind == "java" and it.state != "waiting"
    )
    whole, one_thread = (
        awake + sum(lock.hits for lock in watch.locks),
        watch.rate * watch.stops.seconds,
    )
    for (class_name, place), locks in by_place.items():
        hits = sum(lock.hits for lock in locks)
        if hits < max(_LEAST_SHARE * whole, _LEAST_THREADS * one_thread) or not is_wanted(
            place.method
        ):
            continue
        holders: Counter[str] = Counter()
        for holder in (holder for lock in locks for holder in lock.holders):
            holders[holder.thread] += holder.hits
        doing, is_idle = _holders_work(watch, set(holders), place)
        if is_idle:
            continue
        what = "the monitor of" if locks[0].kind == "monitor" else "the lock"
        at_a_time = hits / one_thread
        waiters = plural(max(lock.waiters for lock in locks), "thread")
        if locks[1:]:  # one thread may have waited for several of them
            least = max(round(at_a_time), *(lock.waiters for lock in locks))
            waiters = f"at least {plural(least, 'thread')}"
        evidence = [f"{waiters} waited, {at_a_time:.1f} at a time on average"]
        if holders:
            shown = [
                f'"{name}" for {n / hits:.0%}' for name, n in holders.most_common(_HOLDERS_SHOWN)
            ]
            evidence.append(f"of that time it was held by {', '.join(shown)}")
        if doing:
            evidence.append(f"its holders were mostly in {place_text(context, doing)}")
        yield finding_at(
            context,
            place,
            "lock_contention",
            hits / whole,
            f"Threads spend {hits / whole:.0%} of their time waiting in {place.method.short_name} "
            f"for {what} {class_name or 'an unknown object'}.",
            evidence,
            "Do less while holding it, or split it among the threads. If it never changes "
            "hands, sa threads TARGET says why.",
        )


def _holders_work(
    watch: Watch, holders: set[str], lock: BytecodePlace
) -> tuple[BytecodePlace | None, bool]:
    """Where they mostly were, at best within the method that locks, and whether they were idle."""
    stacks = []
    for stack in watch.stacks:
        places = places_of(stack.frames) if stack.thread in holders else []
        if places and (stack.state != "waiting" or not _is_queued(places, lock)):
            stacks.append((stack, places))
    within = [it for it in stacks if any(place.method == lock.method for place in it[1])]
    found: Counter[BytecodePlace] = Counter()
    idle = 0
    for stack, places in within or stacks:
        found[own_place(places)._replace(bci=None)] += stack.hits
        if stack.state == "waiting" and any(
            _AWAITS_WORK.fullmatch(it.method.name) for it in places[:_DEEPEST_WAIT]
        ):
            idle += stack.hits
    return commonest(found), bool(within) and 2 * idle > found.total()


def _is_queued(places: list[BytecodePlace], lock: BytecodePlace) -> bool:
    """Whether a waiting thread with these frames is after the lock itself."""
    own = own_place(places)
    if own == places[0]:  # Java code sleeps only for a monitor
        return own.method == lock.method
    is_in_lock = any(
        it.method.name.startswith(("acquire", "lock")) for it in places[:_DEEPEST_WAIT]
    )
    return is_in_lock and (own.method, own.line) == (lock.method, lock.line)
