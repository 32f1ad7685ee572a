"""Who keeps a thread from a ReentrantReadWriteLock that nobody holds for writing.

The lock names its first reader. Each other one counts its holds in a ThreadLocal of the lock's.
"""

from collections.abc import Iterator

from sa.errors import bounded
from sa.oops.objects import JavaObject
from sa.stacks.lock_queues import queued_threads
from sa.stacks.object_fields import ObjectFields
from sa.stacks.results import Obstacle, ThreadStack

READ_WRITE_LOCK = "java.util.concurrent.locks.ReentrantReadWriteLock$"


def wants_to_write(thread: ThreadStack) -> bool:
    return any(frame.class_name == f"{READ_WRITE_LOCK}WriteLock" for frame in thread.frames[:12])


class ReadLocks:
    """Finds whom the waiters of a read-write lock wait for, among `threads`."""

    def __init__(self, fields: ObjectFields, threads: list[ThreadStack]) -> None:
        self._fields = fields
        self._threads = {each.object_address: each for each in threads if each.object_address}
        self._tables: dict[int, int] = {}

    def obstacles(self, lock: int, waiters: list[ThreadStack]) -> dict[ThreadStack, list[Obstacle]]:
        """A writer waits for every reader, and a new reader for the writer that is ahead of it."""
        writers = set(filter(wants_to_write, waiters))
        if not writers:
            return {}
        readers = [Obstacle("reader", each) for each in self._readers(lock)]
        found = dict.fromkeys(writers, readers)
        others, ahead = set(waiters) - writers, None
        for thread in map(self._threads.get, queued_threads(self._fields, lock) if others else ()):
            if thread in writers:
                ahead = thread
            elif ahead and thread in others:
                found[thread] = [Obstacle("writer", ahead)]
        return found

    def _readers(self, lock: int) -> Iterator[ThreadStack]:
        fields = self._fields
        is_wide = fields.klass(lock).extends(
            "java/util/concurrent/locks/AbstractQueuedLongSynchronizer"
        )
        state = fields.number(lock, "state")
        holds = state >> 32 if is_wide else state >> 16 & 0xFFFF
        if first := fields.ref(lock, "firstReader"):
            holds -= fields.number(lock, "firstReaderHoldCount")
            if first in self._threads:
                yield self._threads[first]
        if holds <= 0 or not (key := fields.ref(lock, "readHolds")):
            return
        key_hash = fields.number(key, "threadLocalHashCode")
        for address, thread in self._threads.items():
            counter = self._thread_local(address, key, key_hash) if address != first else 0
            if counter and (count := fields.number(counter, "count")) > 0:
                yield thread
                if (holds := holds - count) <= 0:
                    return

    def _thread_local(self, thread: int, key: int, key_hash: int) -> int:
        fields = self._fields
        if thread not in self._tables:
            self._tables[thread] = fields.ref(thread, "threadLocals", "table")
        if not self._tables[thread]:
            return 0
        table = JavaObject(fields.vm, self._tables[thread])
        length = bounded(table.length, 1 << 24, "the size of a thread's table of locals")
        for step in range(length):
            if not isinstance(entry := table.element((key_hash + step) % length), JavaObject):
                break
            if fields.ref(entry.address, "referent") == key:
                return fields.ref(entry.address, "value")
        return 0
