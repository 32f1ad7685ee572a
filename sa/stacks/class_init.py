"""Which class a thread waits for, and which thread initializes it."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from sa.gc.registry import collector_of
from sa.hotspot.layouts.handles import reference_offsets
from sa.hotspot.layouts.probing import rows_at
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.loaders import loaded_classes
from sa.oops.references import object_model
from sa.stacks.capture import ThreadCopy
from sa.stacks.results import WAITING
from sa.target.memory import WORD

_BYTE = struct.Struct("B")


class Initialization(NamedTuple):
    klass: InstanceKlass
    thread: int  # the address of the JavaThread that runs it


class Initializations:
    """The class initializations under way in a VM whose JavaThreads are at `threads`."""

    def __init__(self, vm: HotSpot, threads: set[int]) -> None:
        self._vm = vm
        self._threads = threads
        self._all: list[Initialization] | None = None

    def awaited_by(self, copy: ThreadCopy) -> Initialization | None:
        """The initialization that a thread waits for, if any.

        Most VMs have the thread wait on an array of the class's, and newer ones make a note.
        """
        own = copy.thread and copy.thread.address
        noted = [it for it in self._among(copy.last_words or ()) if it.thread != own]
        if not copy.wait:
            return noted[0] if noted else None
        if copy.wait.action != WAITING:
            return None
        lock = copy.wait.object_address
        return self._with_lock(noted, lock) or self._with_lock(self._under_way(), lock)

    def _under_way(self) -> list[Initialization]:
        if self._all is None:
            self._all = self._among(each.address for each in loaded_classes(self._vm))
        return self._all

    def _among(self, words: Iterable[int]) -> list[Initialization]:
        vm, ctype = self._vm, self._vm.types["InstanceKlass"]
        thread_at, state_at = ctype["_init_thread"].offset, ctype["_init_state"].offset
        under_way = (vm.types.constant("InstanceKlass::being_initialized"),)
        heap = collector_of(vm).reserved
        slots = {word + thread_at for word in words if word not in heap}
        return [
            Initialization(InstanceKlass(vm, slot - thread_at), thread)
            for slot, (thread,) in rows_at(vm.target, WORD, slots)
            if thread in self._threads
            and vm.target.unpack_each(_BYTE, [slot - thread_at + state_at]) == [under_way]
        ]

    def _with_lock(self, candidates: list[Initialization], lock: int) -> Initialization | None:
        """The VM adds the lock to the Class object, in a field that the tables leave out."""
        vm, model = self._vm, object_model(self._vm)
        offsets = reference_offsets(vm, vm.well_known_class("Class"))
        for each in candidates:
            mirror = Klass(vm, each.klass.address).mirror_address
            if any(model.load(mirror + at) == lock for at in offsets):
                return each
        return None
