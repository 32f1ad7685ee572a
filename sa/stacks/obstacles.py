"""What threads wait for, beyond a lock that has one living owner.

This is read from objects after the pause. Most of it cannot have changed while the thread went on
waiting. The readers of a lock can, and so can the lock of a condition, so a cycle through either
is read again in a pause.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import NamedTuple

from sa.errors import Damaged
from sa.gc.moving import while_held
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject
from sa.runtime.java_thread import JavaThread
from sa.stacks.capture import OWNER, ThreadCopy, Wait, owner_of, parked_on, wait_of
from sa.stacks.cycles import cycles_of_waits
from sa.stacks.lock_queues import CONDITIONS, held_locks_of, queued_threads
from sa.stacks.object_fields import ObjectFields
from sa.stacks.parked import virtual_status
from sa.stacks.pools import awaits_future, mark_starved_workers
from sa.stacks.read_locks import READ_WRITE_LOCK, ReadLocks, wants_to_write
from sa.stacks.results import PARKING, WAITING, ObjectRef, Obstacle, ThreadStack
from sa.stacks.sites import shared_sites
from sa.stacks.thread_objects import BLOCKED, TERMINATED, thread_fields
from sa.stacks.values import FrameContext, frame_values
from sa.stacks.walk import Frame

# Only their owner can release these. Any thread may release a synchronizer of another kind.
_OWNED_LOCKS = ("java.util.concurrent.locks.ReentrantLock$", READ_WRITE_LOCK)
_WORKER, _CARRIER = "java.util.concurrent.ForkJoinWorkerThread", "jdk.internal.misc.CarrierThread"


class Decoded(NamedTuple):
    """The threads of a dump, and what they were made from."""

    threads: list[ThreadStack]
    waits: dict[ThreadStack, Wait]
    copies: dict[ThreadStack, ThreadCopy]
    frames: dict[ThreadStack, list[Frame]]  # of those that wait for a future


class Obstacles:
    """Sets `waits_for`, `queued_task` and `parallelism`. What it cannot goes to `unchecked`."""

    def __init__(self, vm: HotSpot, decoded: Decoded, unchecked: dict[str, str]) -> None:
        self._vm = vm
        self._threads, self._waits, self._copies, self._frames = decoded
        self._unchecked = unchecked
        self._fields = ObjectFields(vm)
        self._by_object = {thread.object_address: thread for thread in self._threads}
        self._ended: dict[int, ThreadStack] = {}

    def find(self) -> None:
        locks: dict[int, list[ThreadStack]] = defaultdict(list)
        conditions: dict[int, list[ThreadStack]] = defaultdict(list)
        futures = []
        for thread, wait in self._waits.items():
            if wait.action == WAITING:
                self._note_join(thread, wait)
            elif wait.action == PARKING and thread.awaits and not thread.blocked_by:
                if (thread.awaits.object.class_name or "").startswith(_OWNED_LOCKS):
                    locks[wait.object_address].append(thread)
                elif thread.awaits.object.class_name in CONDITIONS:
                    conditions[wait.object_address].append(thread)
                elif awaits_future(thread):
                    futures.append(thread)
        with self._checking("starved_pool"):
            unstarted = [thread for thread in futures if not self._note_runner(thread)]
            mark_starved_workers(self._fields, unstarted, self._pool_of)
        with self._checking("lock_upgrade", "deadlock"):
            self._note_readers({at: each for at, each in locks.items() if self._is_shared(each[0])})
        with self._checking("abandoned_lock"):
            for lock, waiters in locks.items():
                self._note_ended_holder(lock, waiters)
        with self._checking("deadlock", "abandoned_lock"):
            self._note_signalled(conditions)
        if any(each.carries and each.vm_state == "blocked" for each in self._threads):
            with self._checking("pinned"):
                self._note_carriers()

    @contextmanager
    def _checking(self, *kinds: str) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            self._unchecked |= dict.fromkeys(kinds, error.cause)

    def _note_carriers(self) -> None:
        fields = self._fields
        for thread in self._threads:
            frame = thread.frames[-1] if thread.kind == "platform" and thread.frames else None
            own = thread.object_address if frame and frame.class_name == _WORKER else None
            if own and fields.klass(own).name == _CARRIER and (pool := fields.ref(own, "pool")):
                thread.parallelism = fields.number(pool, "parallelism")

    def _note_join(self, thread: ThreadStack, wait: Wait) -> None:
        if joined := self._by_object.get(wait.object_address):
            names = ((frame.class_name, frame.name) for frame in thread.frames[:5])
            if ("java.lang.Thread", "join") in names:
                thread.waits_for = [Obstacle("joined", joined)]

    def _note_runner(self, thread: ThreadStack) -> bool:
        runner = self._fields.ref(self._waits[thread].object_address, "runner")
        if runner and runner in self._by_object:
            thread.waits_for = [Obstacle("runner", self._by_object[runner])]
        return bool(runner)

    def _pool_of(self, thread: ThreadStack) -> int:
        """The pool whose worker a thread is, or 0.

        It comes from the frame of the worker's loop, since a thread factory may wrap the worker.
        """
        frames, copy = self._frames.get(thread, []), self._copies.get(thread)
        address = copy.thread.address if copy and copy.thread else 0
        for callee, frame in zip([None, *frames], frames, strict=False):
            for depth, java in enumerate(frame.site.frames):
                if java.name == "runWorker" and java.class_name.endswith(".ThreadPoolExecutor"):
                    values = frame_values(
                        FrameContext(shared_sites(self._vm), address, frame, callee)
                    )
                    for each in filter(None, values.references(depth)):
                        if self._fields.klass(each).name == f"{java.class_name}$Worker":
                            return self._fields.ref(each, "this$0")
        return 0

    def _is_shared(self, waiter: ThreadStack) -> bool:
        name = waiter.awaits.object.class_name if waiter.awaits else None
        return (name or "").startswith(READ_WRITE_LOCK) and not self._waits[waiter].owner

    def _note_readers(self, locks: dict[int, list[ThreadStack]]) -> None:
        read_locks = ReadLocks(self._fields, self._threads)
        found: dict[ThreadStack, list[Obstacle]] = {}
        for lock, waiters in locks.items():
            found |= read_locks.obstacles(lock, waiters)
        for thread, obstacles in found.items():
            thread.waits_for = obstacles
        if found and self._vm.target.is_running:
            for cycle in self._broken(self._cycles_through(set(found))):
                for thread in found.keys() & cycle:
                    thread.waits_for = []

    def _note_signalled(self, conditions: dict[int, list[ThreadStack]]) -> None:
        """A signal moves a thread to the lock's queue, while it stays parked on the condition.

        That is ordinary for a moment, so it is noted only where the owner will never let go.
        """
        fields, found = self._fields, {}
        queue_of = cache(lambda lock: set(queued_threads(fields, lock)))
        for condition, (lock, at) in held_locks_of(fields, list(conditions)).items():
            ended = self._ended_holder(partial(fields.ref, lock, OWNER))
            owner = ended or self._by_object.get(at)
            if not owner or (owner.state == "RUNNABLE" and not owner.waits_for):
                continue
            obstacle = Obstacle("owner", owner, ObjectRef(lock, fields.klass(lock).name))
            for thread in conditions[condition]:
                if thread is not owner and thread.object_address in queue_of(lock):
                    found[thread] = obstacle
        for thread, obstacle in found.items():
            thread.waits_for = [obstacle]
        doubtful = {thread for thread, it in found.items() if it.thread.state != "TERMINATED"}
        try:
            cycles = self._cycles_through(doubtful) if doubtful else []
            broken = self._broken(cycles) if self._vm.target.is_running else []
            doubtful.difference_update(*(cycle for cycle in cycles if cycle not in broken))
        finally:
            for thread in doubtful:
                thread.waits_for = []

    def _cycles_through(self, threads: set[ThreadStack]) -> list[list[ThreadStack]]:
        return [cycle for cycle in cycles_of_waits(self._threads) if not threads.isdisjoint(cycle)]

    def _broken(self, cycles: list[list[ThreadStack]]) -> list[list[ThreadStack]]:
        def look() -> list[list[ThreadStack]]:
            return [cycle for cycle in cycles if not self._still_holds(cycle)]

        return while_held(self._vm, look) if cycles else []

    def _still_holds(self, cycle: list[ThreadStack]) -> bool:
        read_locks = ReadLocks(self._fields, cycle)
        for thread, following in zip(cycle, [*cycle[1:], cycle[0]], strict=True):
            if (wait := self._waits.get(thread)) and self._wait_now(thread) != wait:
                return False
            if wait and self._is_shared(thread):
                waiters = [each for each in cycle if each.awaits == thread.awaits]
                obstacles = read_locks.obstacles(wait.object_address, waiters).get(thread, [])
                if following not in (each.thread for each in obstacles):
                    return False
            for lock in (each.retaken.address or 0 for each in thread.waits_for if each.retaken):
                is_queued = thread.object_address in queued_threads(self._fields, lock)
                if not is_queued or self._fields.ref(lock, OWNER) != following.object_address:
                    return False
        return True

    def _wait_now(self, thread: ThreadStack) -> Wait | None:
        vm, own, before = self._vm, thread.object_address or 0, self._waits[thread]
        if (copy := self._copies.get(thread)) and copy.thread and before.owner_source:
            status = thread_fields(vm).status(copy.object_address)
            return wait_of(JavaThread(vm, copy.thread.address), status, own)
        if before.action == PARKING:
            return parked_on(vm, own)
        # Only its frames name the monitor, which is still held if its owner still waits.
        is_blocked = self._status(copy.object_address if copy else own) & BLOCKED
        return before if is_blocked or before.action == WAITING else None

    def _note_ended_holder(self, lock: int, waiters: list[ThreadStack]) -> None:
        vm, wait = self._vm, self._waits[waiters[0]]

        def holder() -> int:
            if wait.owner:
                return owner_of(vm, PARKING, wait.owner_source)
            return self._fields.ref(lock, "firstReader")

        if ended := self._ended_holder(holder):
            obstacle = Obstacle("owner" if wait.owner else "reader", ended)
            for thread in waiters:
                if wait.owner or wants_to_write(thread):
                    thread.waits_for = [*thread.waits_for, obstacle]

    def _ended_holder(self, holder: Callable[[], int]) -> ThreadStack | None:
        # It may have let go just before it ended, so the lock is read once more after that.
        address = holder()
        if not address or address in self._by_object or self._status(address) != TERMINATED:
            return None
        if holder() != address:
            return None
        if address not in self._ended:
            fields = thread_fields(self._vm)
            self._ended[address] = ThreadStack(
                fields.name(address),
                "virtual" if self._is_virtual(address) else "platform",
                "TERMINATED",
                id=fields.id(address),
                object_address=address,
            )
        return self._ended[address]

    def _is_virtual(self, thread: int) -> bool:
        return self._fields.klass(thread).name == "java.lang.VirtualThread"

    def _status(self, thread: int) -> int:
        if self._is_virtual(thread):
            return virtual_status(JavaObject(self._vm, thread))
        return thread_fields(self._vm).status(thread)
