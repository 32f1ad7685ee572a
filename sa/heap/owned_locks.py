"""The java.util.concurrent locks that have an owner. Only a walk over the heap finds them all."""

from collections import defaultdict
from functools import partial

import numpy as np

from sa.errors import Damaged, incomplete
from sa.gc.moving import undisturbed
from sa.heap.shapes import Ints, Objects, Shapes
from sa.hotspot.vm import HotSpot
from sa.oops.object_batch import ObjectBatch, sparing_the_sound
from sa.stacks.capture import OWNER
from sa.stacks.results import ObjectRef
from sa.target.batch import read_batch

_OWNABLE = "java/util/concurrent/locks/AbstractOwnableSynchronizer"


class OwnedLocks:
    """Picks the locks out of the blocks of a walk. Their owners are read before it has moved on."""

    def __init__(self, shapes: Shapes) -> None:
        self.by_owner: dict[int, list[ObjectRef]] = defaultdict(list)  # by the thread's id
        self._code = "I" if shapes.model.compressed_oops else "q"
        self._is_lock = np.zeros(shapes.room, np.bool_)
        self._found: list[Ints] = []
        self._offset = 0
        pending = [kind for kind, name in shapes.names.items() if name == _OWNABLE]
        if pending:
            self._offset = shapes.field_offset(pending[0], OWNER)
        for kind in pending:
            self._is_lock[kind] = True
            below = (shapes.kind_of.get(each.address) for each in shapes.classes[kind].subclasses())
            pending += [each for each in below if each and not self._is_lock[each]]

    def note(self, found: Objects) -> None:
        self._found.append(found.origin + 8 * found.starts[self._is_lock.take(found.kinds)])

    def read_owners(self, vm: HotSpot) -> None:
        """Of the locks noted so far, which the caller keeps in place. Their owners may move."""
        locks, self._found = np.sort(np.concatenate([np.zeros(0, np.int64), *self._found])), []
        stored = read_batch(vm.target, locks + self._offset, np.dtype(self._code).itemsize)
        taken = locks[(stored.column(0, self._code) != 0) | (stored.offsets < 0)].tolist()
        read = partial(sparing_the_sound, partial(_with_owners, vm), taken, _lost)
        for owner, lock in filter(None, undisturbed(vm, read, may_pause=False)):
            self.by_owner[owner].append(lock)


def _with_owners(vm: HotSpot, addresses: list[int]) -> list[tuple[int, ObjectRef] | None]:
    locks = ObjectBatch(vm, addresses)
    owners = locks.refs(OWNER)
    ids = iter(ObjectBatch(vm, list(filter(None, owners))).numbers("tid", "J"))
    return [
        (next(ids), ObjectRef(address, locks.classes[klass].name)) if owner else None
        for address, klass, owner in zip(addresses, locks.class_addresses, owners, strict=True)
    ]


def _lost(address: int, error: Damaged) -> None:
    incomplete(f"the owner of the lock at {address:#x} is missing: {error.cause}")
