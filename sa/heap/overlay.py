"""A live VM seen through a copy of some of its memory, which was made in a pause."""

from sa.hotspot.vm import HotSpot
from sa.target.base import NativeThread, Target
from sa.target.memory import Mapping, Span
from sa.types import Image as TypedTarget


class Overlay(Target):
    """A process whose `read` a subclass answers from its copy. It counts as a core."""

    is_live = False

    def __init__(self, process: Target) -> None:
        self.process = process
        self.name, self.pid = process.name, process.pid
        self.arch, self.hints = process.arch, process.hints

    @property
    def mappings(self) -> list[Mapping]:
        return self.process.mappings

    @property
    def auxv(self) -> bytes:
        return self.process.auxv

    def threads(self) -> list[NativeThread]:
        return []

    def held(self, start: int, end: int) -> list[Span]:
        return self.process.held(start, end)

    def close(self) -> None:
        """The process belongs to the real VM."""


class OverlaidVm(HotSpot):
    """A VM that is read through an overlay."""

    def __init__(self, vm: HotSpot, overlay: Overlay) -> None:
        TypedTarget.__init__(self, overlay, vm.types)
        self.libjvm, self.flags = vm.libjvm, vm.flags
