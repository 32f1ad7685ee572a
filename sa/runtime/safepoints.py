"""Whether the VM is at a safepoint or on its way to one, and which threads it still waits for.

This is the VM's own account, needs no symbol, and holds for a core too.
"""

import re
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from sa.errors import Damaged, Unsupported, withhold_notices
from sa.hotspot.layouts.safepoints import Arrival, arrivals, note_offset
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread, java_thread_addresses
from sa.types import per_vm

Phase = Literal["none", "pending", "reached"]

_OLDEST = 6  # threads, among which some of the VM's own always sleep, and so arrive at once
_SAFE_STATES = ("blocked", "in_native")
_LOOK_AGAIN = 0.005  # seconds
_OPERATION = re.compile(r"Executing .*VM operation: (\w+).*?( done)?$")


class AwaitedThread(NamedTuple):
    """A thread that has not reached the safepoint, and so keeps all others standing."""

    address: int  # of its JavaThread, as in `ThreadStack.address`
    tid: int | None
    vm_state: str  # mostly "in_Java" or "in_vm"


class Safepoint(NamedTuple):
    """The VM's progress with a safepoint at one moment."""

    phase: Phase
    awaited: tuple[AwaitedThread, ...] = ()  # while it is pending


class SafepointReader:
    """Between safepoints a look costs two small reads, however many threads there are."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._oldest: list[int] = []
        self._offset: int | None = None

    def look(self) -> Safepoint | None:
        """None if that cannot be told."""
        with suppress(Damaged):
            if self._offset is None or None in (notes := self._notes_of_oldest()):
                self._oldest = list(java_thread_addresses(self._vm)[:_OLDEST])
                self._offset = self._offset or note_offset(self._vm, self._oldest)
                notes = self._notes_of_oldest()
            if "arrived" in notes and self._offset:
                awaited = self._awaited(self._offset)
                return Safepoint("pending" if awaited else "reached", awaited)
            return Safepoint("none") if any(notes) else None
        return None

    def _notes_of_oldest(self) -> list[str | None]:
        return [*arrivals(self._vm, self._oldest, self._offset)] if self._offset else []

    def _awaited(self, offset: int) -> tuple[AwaitedThread, ...]:
        vm = self._vm
        addresses = java_thread_addresses(vm)
        notes = list(zip(addresses, arrivals(vm, addresses, offset), strict=True))

        def unsafe(wanted: Arrival) -> list[AwaitedThread]:
            threads = (JavaThread(vm, at) for at, note in notes if note == wanted)
            found = (AwaitedThread(each.address, each.tid, each.state) for each in threads)
            return [each for each in found if each.vm_state not in _SAFE_STATES]

        # An older VM lets no thread report its arrival until it has seen them all stop.
        awaited = unsafe("unseen") or unsafe("expected")
        # The VM takes the notes one by one, and clears them likewise before any thread goes on.
        is_still_on = not awaited or "arrived" in self._notes_of_oldest()
        return tuple(awaited) if is_still_on else ()


safepoint_reader = per_vm(SafepointReader)


def awaited_threads(vm: HotSpot, seconds: float = 0.1) -> list[AwaitedThread]:
    """Those that a pending safepoint waits for: in a running VM, at every look for `seconds`.

    It returns at once if none is pending. A core shows one moment, which may be a harmless one.
    """
    reader, deadline = safepoint_reader(vm), time.monotonic() + seconds
    awaited = list(now.awaited) if (now := reader.look()) else []
    while awaited and vm.target.is_running and time.monotonic() < deadline:
        time.sleep(_LOOK_AGAIN)
        still = {each.address for each in now.awaited} if (now := reader.look()) else set()
        awaited = [each for each in awaited if each.address in still]
    return awaited


def recent_operations(vm: HotSpot) -> list[tuple[str, bool]]:
    """The last VM operations in the event log, oldest first, and whether each entry is its end."""
    from sa.runtime.events import recent_events  # each thread dump loads this module

    with suppress(Damaged, Unsupported), withhold_notices():
        found = (_OPERATION.match(event.text) for event in recent_events(vm))
        return [(each[1], bool(each[2])) for each in found if each]
    return []


def current_operation(vm: HotSpot) -> str | None:
    """What the VM wants its safepoint for, such as "G1CollectFull", if its event log says."""
    operations = recent_operations(vm)
    return operations[-1][0] if operations and not operations[-1][1] else None
