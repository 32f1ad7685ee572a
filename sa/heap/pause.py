"""Stopping a live VM at a moment when its whole heap can be read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sa.gc.moving import HEAP_PATIENCE, guard_of, paused
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import java_threads


class Pauses:
    """The pauses of one query about the heap."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._guard = guard_of(vm)
        self._held_before = vm.target.held_seconds

    @property
    def seconds(self) -> float:
        """How long the VM was held."""
        return self._vm.target.held_seconds - self._held_before

    @contextmanager
    def at_rest(self, suits: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Hold the VM outside a collection and, if it can soon be had, between allocations."""
        with paused(self._vm, HEAP_PATIENCE, lambda: is_outside_vm(self._vm) and suits()):
            self._guard.check()
            yield


def is_outside_vm(vm: HotSpot) -> bool:
    """Whether no thread is inside the VM, where an object, a class or code may be half made."""
    return all(thread.state != "in_vm" for thread in java_threads(vm))
