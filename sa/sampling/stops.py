"""The time for which a running VM keeps its Java threads standing, and what they allocate.

The VM's counters are exact, but they grow only when a stop ends, and a VM may have none. So each
look also notes whether a stop is under way, and the time between two looks into the same stop is
booked at once.
"""

import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged, Unsupported
from sa.gc.registry import collector_of
from sa.hotspot.layouts.collections import counter_addresses, full_collections
from sa.hotspot.layouts.safepoints import safepoint_time_has_sync_time
from sa.hotspot.vm import HotSpot
from sa.runtime.allocation import allocated_by_thread
from sa.runtime.java_thread import JavaThread
from sa.runtime.safepoints import Safepoint, safepoint_reader
from sa.sampling.threads import between_collections
from sa.schema import Key, json_form
from sa.stacks.thread_objects import thread_fields
from sa.target.memory import WORD

_COUNT, _SYNC, _TOTAL = (f"sun.rt.safepoint{end}" for end in ("s", "SyncTime", "Time"))
_FREQUENCY = "sun.os.hrt.frequency"
_OLD_USED, _OLD_MOST = "sun.gc.generation.1.space.0.used", "sun.gc.generation.1.maxCapacity"
_COLLECTOR = "sun.gc.collector."
_WANTED = "|".join(
    (_COUNT, _SYNC, _TOTAL, _FREQUENCY, _OLD_USED, _OLD_MOST, rf"{_COLLECTOR}\d\.time")
)
_SECONDS = Key(via=lambda seconds: round(seconds, 6))


@json_form(times="count", seconds=_SECONDS)
class CollectionTime(NamedTuple):
    """The garbage collections of one interval."""

    times: int | None  # that began; None for an older Shenandoah, which does not count them
    full: int | None  # of those
    seconds: float  # for which they stopped the Java threads
    allocated: int | None  # bytes, by the threads that were still there at the end
    old_used: int | None  # bytes in the old generation at the end; None without jstat's counters
    old_limit: int | None


@json_form(seconds=_SECONDS)
class Straggler(NamedTuple):
    """A thread that safepoints were seen to wait for."""

    thread: str
    seconds: float


@json_form(times="count", seconds=_SECONDS, pending_seconds=_SECONDS)
class SafepointTime(NamedTuple):
    """The safepoints of one interval, those of collections included."""

    times: int | None  # that began; None without jstat's counters
    seconds: float  # from each request to the release of the threads
    pending_seconds: float  # of those, until the last thread had stopped
    is_pending: bool  # at the end
    stragglers: list[Straggler]  # longest first


class Stops(NamedTuple):
    """What stopped the Java threads in one interval."""

    seconds: float
    collections: CollectionTime
    safepoints: SafepointTime


class _Clock:
    """The time in one kind of stop."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._counted: float | None = None
        self._ahead = 0.0  # booked, but not yet in the counter
        self._was_on = False

    def advance(self, passed: float, is_on: bool, counted: float | None) -> None:
        if counted is None or self._counted is None:
            self.seconds += passed * is_on
        elif counted != self._counted:
            self.seconds += min(max(counted - self._counted - self._ahead, 0), passed)
            self._ahead = 0.0
        elif is_on and self._was_on:
            self.seconds += passed
            self._ahead += passed
        self._counted, self._was_on = counted, is_on

    def take(self) -> float:
        seconds, self.seconds = self.seconds, 0.0
        return seconds


class StopMeter:
    """Each `take` covers the time since the one before. The more `look`s in between, the better."""

    def __init__(self, vm: HotSpot) -> None:
        self.awaited: frozenset[str] = frozenset()  # the threads' names, as of the last look
        self._vm = vm
        self._places = counter_addresses(vm, _WANTED)
        self._collecting, self._pending, self._stopped = _Clock(), _Clock(), _Clock()
        self._stragglers: dict[str, float] = defaultdict(float)
        self._counters: dict[str, int] = {}
        self._allocated = self._read_allocated()
        self._since = self._looked_at = time.monotonic()
        self.look()
        self._begun = self._read_begun()

    def look(self) -> None:
        vm = self._vm
        safepoint = safepoint_reader(vm).look() or Safepoint("none")
        is_collecting = collector_of(vm).collections().is_under_way
        values = vm.target.unpack_each(WORD, list(self._places.values()))
        self._counters = {name: it[0] for name, it in zip(self._places, values, strict=True) if it}
        now = time.monotonic()
        passed, self._looked_at = now - self._looked_at, now
        is_pending = safepoint.phase == "pending"
        collectors = [name for name in self._places if name.startswith(_COLLECTOR)]
        self._collecting.advance(passed, is_collecting, self._seconds(*collectors))
        booked = self._pending.seconds
        self._pending.advance(passed, is_pending, self._seconds(_SYNC))
        if safepoint_time_has_sync_time(vm):
            self._stopped.advance(passed, safepoint.phase != "none", self._seconds(_TOTAL))
        else:
            self._stopped.advance(passed, safepoint.phase == "reached", self._seconds(_TOTAL))
        earlier, self.awaited = (
            self.awaited,
            frozenset(self._name(it.address) for it in safepoint.awaited),
        )
        for name in self.awaited or earlier:
            self._stragglers[name] += self._pending.seconds - booked

    def take(self) -> Stops:
        self.look()
        seconds, self._since = self._looked_at - self._since, self._looked_at
        before, self._begun = self._begun, self._read_begun()
        total, full, safepoints = (
            None if now is None or then is None else now - then
            for now, then in zip(self._begun, before, strict=True)
        )
        pending, stopped = self._pending.take(), self._stopped.take()
        if not safepoint_time_has_sync_time(self._vm):
            stopped += pending
        stopped = min(max(stopped, pending), seconds)
        # Shenandoah's counters also have the time in which it works beside the program.
        collecting = min(self._collecting.take(), stopped - pending)
        waits, self._stragglers = self._stragglers, defaultdict(float)
        stragglers = sorted(map(Straggler._make, waits.items()), key=lambda each: -each.seconds)
        old = self._counters.get(_OLD_USED), self._counters.get(_OLD_MOST)
        return Stops(
            seconds,
            CollectionTime(total, full, collecting, self._take_allocated(), *old),
            SafepointTime(safepoints, stopped, pending, bool(self.awaited), stragglers),
        )

    def _seconds(self, *names: str) -> float | None:
        frequency = self._counters.get(_FREQUENCY)
        if not (frequency and names and self._counters.keys() >= set(names)):
            return None
        return sum(self._counters[name] for name in names) / frequency

    def _read_begun(self) -> tuple[int | None, ...]:
        """Collections, full ones and safepoints."""
        collector = collector_of(self._vm)
        total, safepoints = collector.collections().total, self._counters.get(_COUNT)
        if collector.moves_concurrently:
            return (
                total if total or not self._vm.flags.get("UseShenandoahGC") else None,
                None,
                safepoints,
            )
        return total, full_collections(self._vm, collector.address), safepoints

    def _read_allocated(self) -> dict[tuple[int, int], int] | None:
        for _ in range(3):
            with suppress(Damaged, Unsupported):  # the list of threads changed under the walk
                return allocated_by_thread(self._vm)
        return None

    def _take_allocated(self) -> int | None:
        before, self._allocated = self._allocated, self._read_allocated()
        if before is None or self._allocated is None:
            return None
        return sum(max(now - before.get(key, 0), 0) for key, now in self._allocated.items())

    def _name(self, address: int) -> str:
        vm = self._vm
        name = between_collections(
            vm, lambda: thread_fields(vm).name(JavaThread(vm, address).object_address)
        )
        return name or f"the thread at {address:#x}"
