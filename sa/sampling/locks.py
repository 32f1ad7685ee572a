"""Waiting, summed by lock and by who held it meanwhile."""

from collections import Counter
from typing import NamedTuple

from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import instructions
from sa.oops.method import Method
from sa.runtime.java_thread import JavaThread
from sa.sampling.results import LockHolder, LockWait, SampledFrame
from sa.sampling.summary import outside_jdk
from sa.sampling.threads import ThreadBook
from sa.stacks.capture import Wait, owner_of
from sa.stacks.results import ENTERING, PARKING, WAITING
from sa.stacks.thread_objects import thread_fields
from sa.stacks.values import lock_object

_ANONYMOUS, _BEING_DEFLATED = 1, 2  # as a monitor's owner
_MAX_THREAD_ID = 1 << 40
_MAX_NAMESAKES = 8  # locks of one class at one place, which are told apart
_MAX_NAMES = 256  # of the holders of one lock


class Claim(NamedTuple):
    """A thread's attempt to get a lock."""

    wait: Wait
    class_name: str | None
    place: SampledFrame | None


def claim_of(vm: HotSpot, wait: Wait | None, frames: tuple[SampledFrame, ...]) -> Claim | None:
    """None where it waits for an event, as in `Object.wait`, on a condition or at a latch."""
    if not wait or not wait.object_address or wait.action == WAITING:
        return None
    lock = lock_object(vm, wait.object_address)
    name = lock.class_name or ""
    is_lock = wait.owner_source or name.endswith(".StampedLock")
    if not is_lock or name.endswith(".CountDownLatch$Sync"):
        return None
    place = next((frame for frame in outside_jdk(frames) if frame.method), None)
    return Claim(
        wait,
        f"{lock.detail}.class" if name == "java.lang.Class" else lock.class_name,
        place
        and SampledFrame("interpreted", place.method, _line_of(vm, place, wait)),  # in any tier
    )


def _line_of(vm: HotSpot, frame: SampledFrame, wait: Wait) -> int | None:
    """The interpreter has moved on to the next bytecode when it waits in a `monitorenter`."""
    if wait.action == ENTERING and frame.kind == "interpreted" and frame.method and frame.bci:
        method = Method(vm, frame.method.address)
        before = next(
            (it for it in instructions(method.bytecodes) if it.next_bci == frame.bci), None
        )
        if before and before.name == "monitorenter":
            return method.line_at(before.bci)
    return frame.line


def holder_of(vm: HotSpot, threads: ThreadBook, wait: Wait) -> str:
    """The name of who has the lock now, or nothing. It reads Java objects."""
    owner = wait.owner_source and owner_of(vm, wait.action, wait.owner_source)
    if wait.action == PARKING:
        return _name_of(vm, owner) if owner else ""
    if owner in (0, _BEING_DEFLATED):
        return ""
    fields = thread_fields(vm)
    for thread in threads.java_threads():
        current = thread.mounted_address or thread.object_address
        if current and (_owns(thread, owner, wait) or fields.id(current) == owner != _ANONYMOUS):
            return _name_of(vm, current)
    # A virtual thread keeps its monitors while it is parked.
    return f"#{owner}" if _ANONYMOUS < owner < _MAX_THREAD_ID else ""


def _owns(thread: JavaThread, owner: int, wait: Wait) -> bool:
    if owner == _ANONYMOUS:
        return wait.object_address in thread.lightweight_locks()
    return owner == thread.address or thread.stack_holds(owner)


def _name_of(vm: HotSpot, thread: int) -> str:
    fields = thread_fields(vm)
    return fields.name(thread) or f"#{fields.id(thread)}"


class _Lock:
    def __init__(self, claim: Claim) -> None:
        self.class_name, self.action = claim.class_name, claim.wait.action
        self.holders: Counter[str] = Counter()  # the empty name is for none
        self.places: Counter[SampledFrame | None] = Counter()
        self.waiters: set[int] = set()

    def result(self) -> LockWait:
        place = self.places.most_common(1)[0][0]
        return LockWait(
            self.class_name,
            "synchronizer" if self.action == PARKING else "monitor",
            self.places.total(),
            [LockHolder(name, hits) for name, hits in self.holders.most_common() if name],
            len(self.waiters),
            place and place.method,
            place and place.line,
        )


class LockSums:
    """A lock is known by its address and, once a collection has moved it, by class and place."""

    def __init__(self) -> None:
        self._by_address: dict[int, _Lock] = {}
        self._by_place: dict[tuple[str | None, SampledFrame | None], list[_Lock]] = {}

    def forget_addresses(self) -> None:
        self._by_address.clear()

    def add(self, tid: int, claim: Claim, holder: str, hits: int) -> None:
        address = claim.wait.object_address
        namesakes = self._by_place.setdefault((claim.class_name, claim.place), [])
        if not (lock := self._by_address.get(address)):
            taken = set(self._by_address.values())
            free = [each for each in namesakes if each not in taken]
            lock = next((each for each in free if tid in each.waiters), free[0] if free else None)
            lock = lock or (namesakes[-1] if len(namesakes) >= _MAX_NAMESAKES else _Lock(claim))
            self._by_address[address] = lock
        if lock not in namesakes:
            namesakes.append(lock)
        is_listed = holder in lock.holders or len(lock.holders) < _MAX_NAMES
        lock.holders[holder if is_listed else ""] += hits
        lock.places[claim.place] += hits
        lock.waiters.add(tid)

    def results(self) -> list[LockWait]:
        locks = dict.fromkeys(lock for each in self._by_place.values() for lock in each)
        return sorted((lock.result() for lock in locks), key=lambda lock: -lock.hits)
