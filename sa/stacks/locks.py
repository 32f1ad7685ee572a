"""Who waits for which lock, and who holds it."""

from collections import Counter
from collections.abc import Iterator

from sa.stacks.capture import ThreadCopy, Wait
from sa.stacks.results import (
    ENTERING,
    LOCKED,
    PARKING,
    REENTERING,
    WAITING,
    Lock,
    ThreadStack,
)

_ANONYMOUS = 1  # as a monitor's owner: whoever locked the object before it had a monitor


def show_wait(thread: ThreadStack, lock: Lock) -> None:
    """Put the awaited lock first in the newest frame, which may list it as if it were held."""
    thread.awaits = lock
    if thread.frames:
        locks = list(thread.frames[0].locks)
        if lock.action == ENTERING and (held := Lock(LOCKED, lock.object)) in locks:
            locks.remove(held)
        _set_newest_locks(thread, (lock, *locks))


def find_owners(
    threads: list[ThreadStack],
    waits: dict[ThreadStack, Wait],
    copies: dict[ThreadStack, ThreadCopy],
) -> None:
    """Set `blocked_by`. `copies` has, for each platform thread, whatever runs on it now."""
    contended = {
        thread: wait for thread, wait in waits.items() if thread.awaits and wait.action != WAITING
    }
    by_object = {thread.object_address: thread for thread in threads}
    holders = dict(_held_monitors(threads, copies)) if contended else {}
    owners: dict[int, ThreadStack | None] = {0: None}
    for thread, wait in contended.items():
        assert thread.awaits
        target = thread.awaits.object
        if wait.action == PARKING:
            owner = thread.blocked_by = by_object.get(wait.owner) if wait.owner else None
            if owner and target not in owner.synchronizers:
                owner.synchronizers.append(target)
            continue
        if wait.owner not in owners:
            owners[wait.owner] = _named_owner(wait.owner, threads, copies)
        owner = owners[wait.owner] or (holders.get(wait.object_address) if wait.owner else None)
        if owner and owner is not thread:  # or else it has just got the lock
            thread.blocked_by = owner
            if wait.object_address not in _listed(owner) and owner.frames:
                # A frame that is running cannot always tell, nor can one that used JNI for it.
                _set_newest_locks(owner, (*owner.frames[0].locks, Lock(LOCKED, target)))


def may_contradict(threads: list[ThreadStack], late: set[int]) -> bool:
    """Whether JavaThreads that were copied a moment after the rest share a lock with any other."""
    theirs = {each for each in threads if (each.carrier or each).address in late}
    held = {address for thread in theirs for address in _listed(thread)} - {None}
    if any(each.blocked_by and {each, each.blocked_by} & theirs for each in threads):
        return True
    holders = Counter(address for address, _ in _held_monitors(threads, {})) if held else Counter()
    return any(holders[address] > 1 for address in held)


def unknown_owner(action: str, object_address: int) -> Wait:
    """A wait whose owner only the frames of the other threads can tell."""
    return Wait(action, object_address, _ANONYMOUS)


def _named_owner(
    owner: int, threads: list[ThreadStack], copies: dict[ThreadStack, ThreadCopy]
) -> ThreadStack | None:
    for thread, copy in copies.items():
        if copy.thread and (owner == copy.thread.address or copy.thread.stack_holds(owner)):
            return thread
    return next((each for each in threads if each.id == owner != _ANONYMOUS), None)


def _held_monitors(
    threads: list[ThreadStack], copies: dict[ThreadStack, ThreadCopy]
) -> Iterator[tuple[int | None, ThreadStack]]:
    for thread in threads:
        held = _listed(thread) | set(copies[thread].lightweight_locks if thread in copies else ())
        if thread.awaits and thread.awaits.action in (WAITING, REENTERING, ENTERING):
            held.discard(thread.awaits.object.address)
        yield from ((address, thread) for address in held)


def _listed(thread: ThreadStack) -> set[int | None]:
    locks = (lock for frame in thread.frames for lock in frame.locks)
    return {lock.object.address for lock in locks if lock.action == LOCKED}


def _set_newest_locks(thread: ThreadStack, locks: tuple[Lock, ...]) -> None:
    before = thread.frames[0]
    thread.frames[0] = before._replace(locks=locks)
    if thread.mixed_frames:
        thread.mixed_frames[thread.mixed_frames.index(before)] = thread.frames[0]
