"""A VM whose Java objects stay as they were in a pause, while the real one runs on."""

from sa.errors import Unreadable
from sa.gc.registry import collector_of
from sa.heap.memory import HeapImage
from sa.heap.pointers import Pointers
from sa.hotspot.vm import HotSpot
from sa.oops.references import object_model
from sa.target.base import NativeThread, Target
from sa.target.memory import Mapping, Span
from sa.types import Image as TypedTarget


class _Overlay(Target):
    """The heap comes from its image, and all else from the process as it is now."""

    is_live = False

    def __init__(self, target: Target, image: HeapImage, heap: range) -> None:
        self._target, self._image, self._heap = target, image, heap
        self._bytes = image.words.data.cast("B")
        self.name, self.pid = target.name, target.pid
        self.arch, self.hints = target.arch, target.hints

    def read(self, address: int, size: int) -> bytes:
        if address not in self._heap:
            return self._target.read(address, size)
        first, last = (self._image.place(at & ~7) for at in (address, address + max(size, 1) - 1))
        if first < 0 or not 0 <= last - first <= size // 8 + 1:
            raise Unreadable(address, size, "no object was there")
        self._image.trim()
        return bytes(self._bytes[8 * first + address % 8 :][:size])

    @property
    def mappings(self) -> list[Mapping]:
        return self._target.mappings

    @property
    def auxv(self) -> bytes:
        return self._target.auxv

    def threads(self) -> list[NativeThread]:
        return []

    def held(self, start: int, end: int) -> list[Span]:
        return self._target.held(start, end)

    def close(self) -> None:
        """The process belongs to the real VM."""


class FrozenVm(HotSpot):
    """A VM whose `JavaObject`s are read from a heap image.

    It must be made in the pause in which the image was.

    Start from an address of that pause. What the VM keeps outside the heap, such as
    `Klass.mirror_address`, is of the present.
    """

    def __init__(self, vm: HotSpot, image: HeapImage, pointers: Pointers) -> None:
        overlay = _Overlay(vm.target, image, collector_of(vm).reserved)
        TypedTarget.__init__(self, overlay, vm.types)
        self.libjvm, self.flags = vm.libjvm, vm.flags
        object_model(self).relocate = lambda reference, thread, sp: pointers.locate(reference)
