"""Reading Java objects, which a collector may move at any moment.

There are two ways to read them from a live VM. `undisturbed` reads while it runs, and again if a
collection came between. `while_held` reads in a pause between collections. Only this module pauses
a JVM. Every read of an object also goes through `Guard.check`, which makes the answer partial if
neither could be had, as in a core that was taken inside a collection.
"""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import NamedTuple, TypeVar

from sa.errors import CollectionUnderWay, Damaged, NoMatch, Unreadable, Unsupported, give_notices
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.progress import report_progress
from sa.target.steady import until_steady
from sa.types import per_vm

T = TypeVar("T")
# Seconds to wait for a collection to end. Most answers are of some use from inside one, and a hung
# VM may never finish it. A walk over the heap is of none.
PATIENCE, HEAP_PATIENCE = 3, 60
_ATTEMPTS, _ATTEMPTS_WITHOUT_PAUSE = 3, 50
_MOMENTS = 8  # between collections, that are tried for one that suits the caller
_POLL = 0.0002  # seconds; a VM that is short of memory rests only briefly between collections
_UNDER_WAY = (
    "a garbage collection was under way, so whatever comes from Java objects, such as names, "
    "values, locks and their counts, may be wrong or missing"
)
_JOB = "Waiting for a collection to end"


class Moment(NamedTuple):
    """When an object's address was read."""

    epoch: Hashable
    is_collecting: bool


class _GaveUp(NamedTuple):
    moment: Moment
    patience: int
    time: float


class Guard:
    """The one check that every read of a Java object goes through."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self.is_held = False
        self._gave_up: _GaveUp | None = None
        self._moment = None if vm.target.is_live else self.look()

    def look(self) -> Moment:
        """The VM's present moment."""
        # Old snapshots may lack it, and a verb that reads no object needs no known collector.
        with suppress(Unreadable, Unsupported):
            collector = collector_of(self._vm)
            is_collecting = collector.collections().is_under_way
            return Moment(collector.epoch() if self._vm.target.is_live else None, is_collecting)
        return Moment(None, False)

    def now(self) -> Moment:
        """The moment as of which objects are being read."""
        return self._moment or self.look()

    def check(self, found_at: Moment | None = None) -> None:
        """Make the answer partial if a collection may have spoilt the read of an object.

        `found_at` is the moment of its address, if that is older.
        """
        now = self._moment or self.look()
        if now.is_collecting or (found_at and found_at is not now and found_at != now):
            give_notices([CollectionUnderWay(_UNDER_WAY)])

    def is_outwaited(self, moment: Moment, patience: int, began: float) -> bool:
        """Whether to give up on a collection. A query with many reads waits only once."""
        now, last = time.monotonic(), self._gave_up
        if now >= began + patience:
            self._gave_up = _GaveUp(moment, patience, now)
            return True
        if last is None or last.patience < patience:
            return False
        return last.moment == moment or now < last.time + last.patience

    @contextmanager
    def as_of(self, moment: Moment) -> Iterator[None]:
        """Take all reads inside the block to be of one moment. The caller sees to it."""
        outer, self._moment = self._moment, moment
        try:
            yield
        finally:
            self._moment = outer


guard_of = per_vm(Guard)


def undisturbed(vm: HotSpot, read: Callable[[], T], *, may_pause: bool = True) -> T:
    """The result of a `read` that no collection overlapped. It pauses only if it keeps failing.

    `read` may run several times, and must find its objects anew from the VM's roots each time.
    Without `may_pause`, it is tried more often, and at last the answer is partial.
    """
    guard = guard_of(vm)
    if guard.is_held or not vm.target.is_live:
        return read()

    def regardless() -> tuple[T, bool]:
        with guard.as_of(Moment(None, is_collecting=True)):
            return read(), True

    def attempt() -> tuple[T, bool]:
        if not await_rest(vm):
            return regardless()
        are_in_place = collector_of(vm).watch()
        with guard.as_of(guard.look()):
            return read(), are_in_place()

    def at_last() -> tuple[T, bool]:
        if may_pause or not vm.target.is_running:  # one that is stopped loses nothing
            return while_held(vm, read), True
        return regardless()

    attempts = _ATTEMPTS if may_pause else _ATTEMPTS_WITHOUT_PAUSE
    return until_steady(vm.target, attempt, itemgetter(1), attempts=attempts, otherwise=at_last)[0]


def while_held(vm: HotSpot, read: Callable[[], T]) -> T:
    """The result of `read` in a pause between collections. It runs again if that is broken off."""

    def attempt() -> T:
        with paused(vm):
            return read()

    return until_steady(vm.target, attempt, attempts=1)


@contextmanager
def paused(
    vm: HotSpot,
    patience: int = PATIENCE,
    suits: Callable[[], bool] = lambda: True,
    *,
    patient: bool = False,
) -> Iterator[None]:
    """Hold a live VM between collections, or inside one that outlasts `patience` seconds.

    It never waits while the VM is held. If `suits` turns a moment down, a few more are tried.
    Unless it is `patient`, the block belongs inside `until_steady`, as `Target.paused` says.
    """
    guard = guard_of(vm)
    if guard.is_held or not vm.target.is_live:
        yield
        return
    began, moments_left = time.monotonic(), _MOMENTS
    while True:
        is_last = not await_rest(vm, patience, began) or not vm.target.is_running
        moment = None
        try:
            with vm.target.paused(patient=patient), guard.as_of(moment := guard.look()):
                guard.is_held = True
                moments_left -= not moment.is_collecting
                if moment.is_collecting:
                    is_taken = is_last or guard.is_outwaited(moment, patience, began)
                else:
                    is_taken = is_last or not moments_left or suits()
                    began = time.monotonic()  # being choosy must not end inside a collection
                if is_taken:
                    yield
                    return
        except (Damaged, NoMatch):
            if moment and moment.is_collecting:  # the notices of a pause that fails are dropped
                give_notices([CollectionUnderWay(_UNDER_WAY)])
            raise
        finally:
            guard.is_held = False
        time.sleep(10 * _POLL)


def await_rest(vm: HotSpot, patience: int = PATIENCE, began: float | None = None) -> bool:
    """Wait until no collection is under way. False if that cannot be had."""
    guard, shown = guard_of(vm), 0
    began = began or time.monotonic()
    while (moment := guard.look()).is_collecting and vm.target.is_running:
        if guard.is_outwaited(moment, patience, began):
            break
        if (waited := int(time.monotonic() - began)) > shown:
            report_progress(_JOB, shown := waited, patience)
        time.sleep(_POLL)
    if shown:
        report_progress(_JOB, 1, 1)
    return not moment.is_collecting
