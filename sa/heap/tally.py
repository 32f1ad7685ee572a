"""Adding up objects by class."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sa.heap.shapes import Ints, Shapes
from sa.heap.view import HeapView
from sa.schema import json_form

if TYPE_CHECKING:
    from sa.heap.owned_locks import OwnedLocks

_CHECK_INTERVAL = 0.002  # seconds; collections are further apart, and a check takes many reads


@json_form(address=None)
class ClassUsage(NamedTuple):
    """The objects of one class."""

    name: str  # as `Class.getName()` gives it
    instances: int
    bytes: int
    address: int  # of the Klass, which tells apart classes of one name


class Tally:
    """Instances and words by kind."""

    def __init__(self, shapes: Shapes, with_locks: bool = False) -> None:
        self._shapes = shapes
        self.locks: OwnedLocks | None = None
        if with_locks:
            from sa.heap import owned_locks  # with the stack walker, which is slow to load

            self.locks = owned_locks.OwnedLocks(shapes)
        self._counts: Ints = np.zeros(shapes.room, np.int64)
        self._words: Ints = np.zeros(shapes.room, np.int64)

    @property
    def in_free_chunks(self) -> int:
        return 8 * int(self._words[0])

    def classes(self) -> list[ClassUsage]:
        shapes, counts, words = self._shapes, self._counts, self._words
        return [
            ClassUsage(shapes.name(kind), int(counts[kind]), 8 * int(words[kind]), klass.address)
            for kind, klass in shapes.classes.items()
            if kind in shapes.names and counts[kind]
        ]

    def add(self, view: HeapView, check: Callable[[], None] = lambda: None) -> None:
        """Count a view's objects. `check` is called often, and raises if they have moved."""
        due = 0.0
        for found in view.objects():
            np.add.at(self._counts, found.kinds, 1)
            np.add.at(self._words, found.kinds, found.sizes)
            if self.locks:
                self.locks.note(found)
            if (now := time.monotonic()) >= due:
                check()
                due = now + _CHECK_INTERVAL
        check()
        if self.locks:
            self.locks.read_owners(view.vm)
            check()
        for kind, size in view.parser.strangers:
            self._counts[kind] += 1
            self._words[kind] += size
