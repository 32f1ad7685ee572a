"""Roots: the references that keep objects alive from outside the heap."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

NO_THREAD = NO_FRAME = -1


class RootKind(IntEnum):
    """What holds an object. Of its several roots, the first in this order explains it best."""

    CLASS = 0  # that is never unloaded, such as one of the boot or the application loader
    FRAME = 1
    THREAD = 2
    JNI_LOCAL = 3
    JNI_GLOBAL = 4
    LAUNCHER = 5  # a JNI local of the native code that started the thread's Java code
    VM = 6
    LOADER = 7  # what the VM holds for a loader that is never unloaded
    CODE = 8  # a constant of compiled code that is on a stack
    HANDLE = 9  # of a thread that is inside the VM
    WEAK = 10  # such as an interned string


class Roots(NamedTuple):
    """A table with a row for each root. An object may have several."""

    objects: NDArray[np.int64]  # ids in an ObjectGraph, and addresses before there is one
    kinds: NDArray[np.uint8]  # of RootKind
    threads: NDArray[np.int32]  # indexes into the list of threads that goes with the table
    depths: NDArray[np.int32]  # of the frames; the innermost is 0
    are_guesses: NDArray[np.bool_]  # the word may be stale, or no reference at all

    @classmethod
    def of(
        cls,
        kind: ArrayLike,
        objects: ArrayLike,
        threads: ArrayLike = NO_THREAD,
        depths: ArrayLike = NO_FRAME,
        are_guesses: ArrayLike = False,
    ) -> "Roots":
        """Roots from their columns. A single value stands for a whole column."""
        held = np.asarray(objects, np.int64)

        def column(values: ArrayLike, dtype: type[np.generic]) -> NDArray[Any]:
            return np.broadcast_to(np.asarray(values, dtype), held.shape)

        return cls(
            held,
            column(kind, np.uint8),
            column(threads, np.int32),
            column(depths, np.int32),
            column(are_guesses, np.bool_),
        )

    @classmethod
    def joined(cls, tables: Iterable["Roots"]) -> "Roots":
        return cls(*map(np.concatenate, zip(cls.of(RootKind.VM, []), *tables, strict=True)))

    def select(self, rows: NDArray[Any]) -> "Roots":
        return Roots(*(column[rows] for column in self))

    def are(self, *kinds: RootKind) -> NDArray[np.bool_]:
        return np.isin(self.kinds, kinds)

    def at(self, held: int) -> "Roots":
        """The roots of one object, the best explanation first."""
        own = self.select(self.objects == held)
        return own.select(np.argsort(own.kinds, kind="stable"))
