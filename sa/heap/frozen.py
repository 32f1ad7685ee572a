"""A VM whose Java objects stay as they were in a pause, while the real one runs on."""

from sa.errors import Unreadable
from sa.gc.registry import collector_of
from sa.heap.memory import HeapImage
from sa.heap.overlay import OverlaidVm, Overlay
from sa.heap.pointers import Pointers
from sa.hotspot.vm import HotSpot
from sa.oops.references import object_model
from sa.target.base import Target


class _HeapOverlay(Overlay):
    """A process whose heap comes from its image, and all else from the process as it is now."""

    def __init__(self, process: Target, image: HeapImage, heap: range) -> None:
        super().__init__(process)
        self._image, self._heap = image, heap
        self._bytes = image.words.data.cast("B")

    def read(self, address: int, size: int) -> bytes:
        if address not in self._heap:
            return self.process.read(address, size)
        first, last = (self._image.place(at & ~7) for at in (address, address + max(size, 1) - 1))
        if first < 0 or not 0 <= last - first <= size // 8 + 1:
            raise Unreadable(address, size, "no object was there")
        self._image.trim()
        return bytes(self._bytes[8 * first + address % 8 :][:size])


class FrozenVm(OverlaidVm):
    """A VM whose `JavaObject`s are read from a heap image.

    It must be made in the pause in which the image was.

    Start from an address of that pause. What the VM keeps outside the heap, such as
    `Klass.mirror_address`, is of the present.
    """

    def __init__(self, vm: HotSpot, image: HeapImage, pointers: Pointers) -> None:
        super().__init__(vm, _HeapOverlay(vm.target, image, collector_of(vm).reserved))
        object_model(self).relocate = lambda reference, thread, sp: pointers.locate(reference)
