"""The diagnoses that follow from what the threads of a dump wait for. They read no memory."""

from collections import defaultdict
from collections.abc import Iterator

from sa.stacks.cycles import awaited_by, cycles_of_waits
from sa.stacks.results import INITIALIZING, ObjectRef, ThreadStack
from sa.triage.hangs.diagnosis import (
    Diagnosis,
    object_name,
    place_of,
    quoted,
    timeout_of,
    verb,
)

_LINKS = {
    "owner": "waits{place} for {lock}, which {other} holds",
    "reader": "waits{place} to write-lock {lock}, which {other} holds for reading",
    "writer": "waits{place} to read-lock {lock}, behind the writer {other}",
    "initializer": "waits{place} for the class {detail}, which {other} is initializing",
    "joined": "waits{place} until {other} ends",
    "runner": "waits{place} for the result of {lock}, which {other} is running",
}
_RETAKING = "was signalled{place}, and must take {lock} again, which {other} holds"
_UNKNOWN = ObjectRef(None, None)


class WaitGraph:
    """Who waits for whom."""

    def __init__(self, threads: list[ThreadStack]) -> None:
        self._threads = threads
        self._waiters: dict[ThreadStack, list[ThreadStack]] = defaultdict(list)
        for thread in threads:
            for other in awaited_by(thread):
                self._waiters[other].append(thread)

    def diagnoses(self) -> Iterator[Diagnosis]:
        cycles = cycles_of_waits(self._threads)
        upgraders: dict[ObjectRef, list[ThreadStack]] = defaultdict(list)
        for cycle in cycles:
            if len(cycle) == 1 and _role(cycle[0], cycle[0]) == "reader":
                upgraders[_awaited(cycle[0])] += cycle
            else:
                yield self._cycle(cycle)
        yield from (self._upgrade(lock, threads) for lock, threads in upgraders.items())
        yield from self._abandoned_locks()
        yield from self._starved_pools()

    def stalled_initializers(self) -> Iterator[tuple[Diagnosis, ThreadStack]]:
        """Each that waits without a timeout while its own code, on other threads, waits for it."""
        in_cycles = {thread for cycle in cycles_of_waits(self._threads) for thread in cycle}
        for thread, waiters in self._waiters.items():
            if thread.state != "WAITING" or thread in in_cycles or awaited_by(thread):
                continue
            if helpers := [each for each in waiters if _runs_code_of_awaited_class(each)]:
                name = _awaited(helpers[0]).detail
                message = (
                    f"The initializer of {name} waits in {quoted([thread])}, while code of that "
                    f"class in {quoted(helpers)} cannot run until it has finished."
                )
                evidence = [f"{quoted([thread])} waits{place_of(thread)}, without a timeout."]
                evidence += [_link(each, thread) for each in helpers]
                yield Diagnosis.of("class_init", [thread, *helpers], message, evidence), thread

    def _cycle(self, cycle: list[ThreadStack]) -> Diagnosis:
        pairs = list(zip(cycle, [*cycle[1:], cycle[0]], strict=True))
        classes = [_awaited(a).detail or "?" for a, b in pairs if _role(a, b) == "initializer"]
        message = f"{verb(cycle, 'wait')} for {'each other' if cycle[1:] else 'itself'}"
        if classes:
            message += f", through the initialization of {' and '.join(classes)}"
        elif any(_role(*pair) == "reader" for pair in pairs):
            message += ", through a read lock"
        evidence = [*(_link(*pair) for pair in pairs), *self._behind(cycle)]
        return Diagnosis.of("class_init" if classes else "deadlock", cycle, f"{message}.", evidence)

    def _upgrade(self, lock: ObjectRef, threads: list[ThreadStack]) -> Diagnosis:
        message = (
            f"{verb(threads, 'want')} the write lock of {object_name(lock)} while holding its read "
            "lock, which cannot be upgraded."
        )
        evidence = [*(_link(each, each) for each in threads), *self._behind(threads)]
        return Diagnosis.of("lock_upgrade", threads, message, evidence)

    def _abandoned_locks(self) -> Iterator[Diagnosis]:
        for holder, waiters in self._waiters.items():
            by_lock: dict[ObjectRef, list[ThreadStack]] = defaultdict(list)
            for waiter in waiters if holder.state == "TERMINATED" else ():
                if _role(waiter, holder) in ("owner", "reader") and not waiter.blocked_by:
                    by_lock[_awaited(waiter)].append(waiter)
            for lock, stuck in by_lock.items():
                message = (
                    f"{quoted([holder])} has ended without releasing {object_name(lock)}, "
                    f"for which {verb(stuck, 'wait')}."
                )
                evidence = [f"{quoted([holder])} #{holder.id} is TERMINATED."]
                evidence += [*(_link(each, holder) for each in stuck), *self._behind(stuck)]
                yield Diagnosis.of("abandoned_lock", stuck, message, evidence)

    def _starved_pools(self) -> Iterator[Diagnosis]:
        pools: dict[ObjectRef, list[ThreadStack]] = defaultdict(list)
        for thread in self._threads:
            if thread.queued_task:
                pools[thread.queued_task.pool].append(thread)
        for pool, workers in pools.items():
            message = (
                f"Every worker of {object_name(pool)} waits for a task in that pool's own queue, "
                "and none is free to run it."
            )
            evidence = [
                f"{quoted([each])} waits{place_of(each)} for {object_name(queued.task)}, "
                f"number {queued.position:,} in the queue{timeout_of(each)}."
                for each in workers
                if (queued := each.queued_task)
            ]
            yield Diagnosis.of("starved_pool", workers, message, evidence + self._behind(workers))

    def _behind(self, threads: list[ThreadStack]) -> list[str]:
        stuck, seen = list(threads), set(threads)
        for thread in stuck:
            new = [each for each in self._waiters.get(thread, ()) if each not in seen]
            stuck += new
            seen.update(new)
        others = stuck[len(threads) :]
        return [f"{verb(others, 'wait')} behind that."] if others else []


def _retaken(thread: ThreadStack) -> ObjectRef | None:
    return next((each.retaken for each in thread.waits_for), None)


def _awaited(thread: ThreadStack) -> ObjectRef:
    return _retaken(thread) or (thread.awaits.object if thread.awaits else _UNKNOWN)


def _role(thread: ThreadStack, other: ThreadStack) -> str:
    return next((each.role for each in thread.waits_for if each.thread is other), "owner")


def _link(thread: ThreadStack, other: ThreadStack) -> str:
    lock = _awaited(thread)
    # The timeout of a wait on a condition does not cover the taking of its lock.
    words = _RETAKING if _retaken(thread) else _LINKS[_role(thread, other)] + timeout_of(thread)
    deed = words.format(
        place=place_of(thread),
        lock=object_name(lock),
        detail=lock.detail,
        other="it" if other is thread else quoted([other]),
    )
    return f"{quoted([thread])} {deed}."


def _runs_code_of_awaited_class(thread: ThreadStack) -> bool:
    """Such as a lambda, which only the initializer can have handed out."""
    if not (thread.awaits and thread.awaits.action == INITIALIZING and thread.frames):
        return False
    return thread.frames[0].class_name.startswith(f"{thread.awaits.object.detail}$$Lambda")
