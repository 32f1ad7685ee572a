"""The queues of java.util.concurrent's locks, and the locks behind conditions."""

from typing import NamedTuple

from sa.oops.object_batch import ObjectBatch
from sa.stacks.capture import OWNER
from sa.stacks.object_fields import ObjectFields

CONDITIONS = tuple(
    f"java.util.concurrent.locks.AbstractQueued{width}Synchronizer$ConditionObject"
    for width in ("", "Long")
)
_MAX_WAITERS = 1 << 20


class HeldLock(NamedTuple):
    address: int
    owner: int  # the java.lang.Thread


def queued_threads(fields: ObjectFields, lock: int) -> list[int]:
    """Oldest first. Only the links from the tail are always in place."""
    nodes = fields.chain(fields.ref(lock, "tail"), "prev", _MAX_WAITERS)
    threads = [fields.ref(node, "waiter") or fields.ref(node, "thread") for node in nodes]
    return [each for each in reversed(threads) if each]


def held_locks_of(fields: ObjectFields, conditions: list[int]) -> dict[int, HeldLock]:
    """By condition, its lock, if a thread owns that."""
    outer = ObjectBatch(fields.vm, conditions).refs("this$0")
    locks = {condition: lock for condition, lock in zip(conditions, outer, strict=True) if lock}
    owners = ObjectBatch(fields.vm, list(locks.values())).refs(OWNER)
    return {
        condition: HeldLock(lock, owner)
        for (condition, lock), owner in zip(locks.items(), owners, strict=True)
        if owner
    }
