"""Stopping a live VM at a moment when its heap can be read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sa.errors import incomplete
from sa.hotspot.vm import HotSpot
from sa.oops.moving import is_collecting
from sa.progress import report_progress
from sa.runtime.java_thread import java_threads

_COLLECTION_DEADLINE = 30  # seconds
_ALLOCATION_TRIES = 8
_POLL = 0.0002  # seconds; a VM that is short of memory rests only briefly between collections
_JOB = "Waiting for a collection to end"


class Pauses:
    """`seconds` adds up how long the VM was held."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self.seconds = 0.0

    @contextmanager
    def at_rest(self) -> Iterator[None]:
        """Hold the VM outside a collection and, if it can soon be had, between allocations."""
        vm = self._vm
        deadline = time.monotonic() + (_COLLECTION_DEADLINE if vm.target.is_running else 0)
        tries = 0
        while True:
            self._await_collection(deadline)
            start = time.monotonic()
            try:
                with vm.target.paused():
                    is_late, is_busy = start >= deadline, is_collecting(vm)
                    tries += not is_busy
                    if is_late or not (
                        is_busy or (tries < _ALLOCATION_TRIES and self._allocates())
                    ):
                        if is_busy:
                            incomplete(
                                "the VM is in the middle of a garbage collection, "
                                "so objects may be missing, doubled or half moved"
                            )
                        yield
                        return
            finally:
                self.seconds += time.monotonic() - start if vm.target.is_live else 0
            time.sleep(10 * _POLL)

    def _await_collection(self, deadline: float) -> None:
        shown = 0
        while is_collecting(self._vm) and (left := deadline - time.monotonic()) > 0:
            if (waited := int(_COLLECTION_DEADLINE - left)) > shown:
                report_progress(_JOB, shown := waited, _COLLECTION_DEADLINE)
            time.sleep(_POLL)
        if shown:
            report_progress(_JOB, 1, 1)

    def _allocates(self) -> bool:
        """A thread inside the VM may have taken memory that it has not yet given a header."""
        return any(thread.state == "in_vm" for thread in java_threads(self._vm))
