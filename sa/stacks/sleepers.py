"""Copying the threads that sleep before the pause, so that it need only copy those that run.

A thread's stack does not change while it sleeps, so an early copy is as good as one from the pause
if the thread has not run by then. The pause ends by checking that, and copies those that have.
"""

import struct
from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.references import object_model
from sa.runtime.java_thread import JavaThread, java_thread_addresses
from sa.stacks.capture import ThreadCopy, capture, copy_threads, is_away, owner_of
from sa.stacks.results import PARKING, WAITING
from sa.target.base import NativeThread


class EarlyCopies:
    """Copies of the sleeping threads, made before the pause.

    `sleepers` is what `Target.sparing_sleepers` gives.
    """

    def __init__(self, vm: HotSpot, sleepers: dict[int, NativeThread]) -> None:
        self.late: set[int] = set()  # the JavaThreads that are of a later moment than the rest
        self._vm = vm
        self._sleepers = sleepers
        self._early: dict[int, tuple[int, ThreadCopy]] = {}  # by host id, with its JavaThread
        with suppress(Damaged):  # the list of threads may change under the walk
            for copy in capture(vm, list(sleepers.values()), with_native=False) if sleepers else ():
                if copy.thread and copy.native and (tid := copy.native.host_tid):
                    if copy.problem or not is_away(copy.thread):  # it takes all its registers
                        del sleepers[tid]
                    else:
                        self._early[tid] = copy.thread.address, copy
        if not self._early:
            sleepers.clear()
        self._contenders = [
            (copy, copy.wait)
            for _, copy in self._early.values()
            if copy.wait and copy.wait.owner_source and copy.wait.action != WAITING
        ]

    def complete(self, *, with_native: bool) -> list[ThreadCopy]:
        """The copies of all threads. Call it in the pause."""
        target = self._vm.target
        if not self._early:
            return capture(self._vm, target.threads(), with_native=with_native)
        stopped: dict[int, ThreadCopy] = {}
        copies = self._with_the_rest(stopped)
        self._renew_owners()
        if target.hold_woken():
            on_time = set(stopped)
            copies = self._with_the_rest(stopped)
            self.late = stopped.keys() - on_time
        return copies

    def _with_the_rest(self, stopped: dict[int, ThreadCopy]) -> list[ThreadCopy]:
        vm, sleepers = self._vm, self._sleepers
        known = dict(early for tid, early in self._early.items() if tid in sleepers) | stopped
        addresses = java_thread_addresses(vm)
        missing = [JavaThread(vm, address) for address in addresses if address not in known]
        copies = copy_threads(vm, missing, vm.target.threads(), with_native=False)
        for thread, copy in zip(missing, copies, strict=True):
            known[thread.address] = copy
            if copy.native:
                stopped[thread.address] = copy
        return [known[address] for address in addresses]

    def _renew_owners(self) -> None:
        """A lock may change hands while those that wait for it sleep."""
        vm = self._vm
        slots = list({wait.owner_source for _, wait in self._contenders if wait.action == PARKING})
        reference = struct.Struct("I" if object_model(vm).compressed_oops else "Q")
        rows = vm.target.unpack_each(reference, slots)  # most latches and the like have no owner
        owners = {slot: 0 for slot, row in zip(slots, rows, strict=True) if row == (0,)}
        for copy, wait in self._contenders:
            if wait.owner_source not in owners:
                owners[wait.owner_source] = owner_of(vm, wait.action, wait.owner_source)
            if (owner := owners[wait.owner_source]) != wait.owner:
                copy.wait = wait._replace(owner=owner)
