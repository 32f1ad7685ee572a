"""The VM's note, for each Java thread, of whether it has reached the present safepoint.

The tables leave it out. It is a small struct that names its thread, and the thread points to it
from one of the words after its state.
"""

import struct
from collections.abc import Sequence
from typing import Literal

from sa.hotspot.layouts import feature_release
from sa.hotspot.layouts.probing import words_at
from sa.hotspot.vm import HotSpot
from sa.target.memory import WORD

# "unseen" is also the note of every thread between two safepoints.
Arrival = Literal["unseen", "expected", "arrived"]

_NOTE = struct.Struct("<xB6xQB")  # whether it has called back, its thread, and its mark
_CALL_BACK = 2  # the mark with which older VMs let a thread finish its work in the VM
_WORDS_SEARCHED = 8


def note_offset(vm: HotSpot, threads: Sequence[int]) -> int | None:
    """The offset in a JavaThread of the pointer to its note of safepoints.

    It is None if no note can be read, as in an old snapshot.
    """
    first = vm.types["JavaThread"]["_thread_state"].offset + 8 & ~7
    for thread in threads:
        for index, word in enumerate(words_at(vm.target, thread + first, _WORDS_SEARCHED)):
            if words_at(vm.target, word + 8, 1) == (thread,):
                return first + 8 * index
    return None


def arrivals(vm: HotSpot, threads: Sequence[int], offset: int) -> list[Arrival | None]:
    """Whether and how each thread has reached the safepoint; None for one that has ended."""
    pointers = vm.target.unpack_each(WORD, [thread + offset for thread in threads])
    notes = vm.target.unpack_each(_NOTE, [row[0] if row else 0 for row in pointers])
    return [
        _arrival(thread, *note) if note else None
        for thread, note in zip(threads, notes, strict=True)
    ]


def _arrival(thread: int, has_called_back: int, owner: int, mark: int) -> Arrival | None:
    if owner != thread or mark > _CALL_BACK:
        return None
    if mark == _CALL_BACK and not has_called_back:
        return "expected"
    return "arrived" if mark else "unseen"


def safepoint_time_has_sync_time(vm: HotSpot) -> bool:
    """Whether the counter sun.rt.safepointTime runs from the request, or only from the arrival."""
    return feature_release(vm) < 13
