"""The interface that every collector has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

from sa.errors import bounded, incomplete
from sa.hotspot.layouts.collections import full_collections
from sa.hotspot.vm import HotSpot, VmRecord
from sa.schema import json_form
from sa.types import address_of, integer

MAX_REGIONS = 1 << 22
RegionKind = Literal[
    "eden",
    "survivor",
    "young",
    "old",
    "humongous",
    "continued",
    "regular",
    "evacuating",
    "heap",
    "free",
]
CONTINUED: RegionKind = "continued"  # a humongous object's later regions, until they are joined


@json_form(parts=None, marked_below=None, marks=None, has_free_chunks=None)
class Region(NamedTuple):
    """A part of the heap, with objects from `start` to `top`.

    A humongous object's regions count as one.
    """

    start: int
    top: int
    end: int
    kind: RegionKind
    parts: int = 1
    marked_below: int = 0  # below this address, only the objects in the bitmap at `marks` count
    marks: int = 0
    has_free_chunks: bool = False

    def __str__(self) -> str:
        return f"the {self.kind} region at {self.start:#x}"


class Collections(NamedTuple):
    """How many collections have begun."""

    total: int
    is_under_way: bool  # inside a collection's pause, when objects are half moved


class _CollectedHeap(VmRecord, ctype="CollectedHeap"):
    collections = integer("_total_collections")
    is_collecting = integer("_is_stw_gc_active", "_is_gc_active")
    reserved = address_of("_reserved")


class Collector(ABC):
    """One VM's collector. `registry.collector_of` gives it."""

    # It moves objects while the program runs. References then need `resolve`, and its regions hold
    # stale copies, so that objects can only be found from the roots.
    moves_concurrently: ClassVar[bool] = False
    # Its heap is a file in memory, which lies somewhere in `reserved`, perhaps in several views.
    is_file_backed: ClassVar[bool] = False

    def __init__(self, vm: HotSpot) -> None:
        self.vm = vm
        self.address = vm.static("Universe::_collectedHeap")  # of its CollectedHeap

    @cached_property
    def reserved(self) -> range:
        """The addresses that are set aside for Java objects. They never change."""
        start, words = self.vm.target.array(_CollectedHeap(self.vm, self.address).reserved, "Q", 2)
        return range(start, start + 8 * bounded(words, 1 << 44, "the size of the heap"))

    def regions(self) -> list[Region]:
        """The committed regions, in order of address. A damaged one is left out, with a warning.

        The answer holds only while the VM stands still.
        """
        reserved = self.reserved
        regions: list[Region] = []
        for region in sorted(self._regions()):
            last = regions[-1] if regions else Region(0, 0, 0, "free")
            is_sound = reserved.start <= region.start <= region.top <= region.end <= reserved.stop
            if region.kind == CONTINUED and region.end <= last.end:  # JDK 8 stretches the first
                regions[-1] = last._replace(parts=last.parts + 1)
            elif not is_sound or region.start < last.end or (region.start | region.top) % 8:
                incomplete(f"{region} is missing: its bounds are damaged")
            elif region.kind != CONTINUED:
                regions.append(region)
            elif last.kind == "humongous" and last.end == region.start:
                regions[-1] = last._replace(top=region.top, end=region.end, parts=last.parts + 1)
            else:
                incomplete(f"the humongous object at {region.start:#x} is missing: it has no start")
        return regions

    def unused_blocks(self) -> list[range]:
        """What it has set aside to allocate from, inside regions. It holds no objects yet."""
        return []

    def tables(self) -> list[range]:
        """What it has mapped for itself, if no object keeps that as a start and a size or end."""
        return []

    def collections(self) -> Collections:
        heap = _CollectedHeap(self.vm, self.address)
        return Collections(heap.collections, bool(heap.is_collecting))

    def epoch(self) -> Hashable:
        """A value that changes before any object's memory is put to another use."""
        return self.collections()

    def watch(self) -> Callable[[], bool]:
        """A test of whether all addresses of objects that are read from now on are still good."""
        before = self.epoch()
        is_at_rest = not self.collections().is_under_way
        return lambda: is_at_rest and self.epoch() == before

    def old_epoch(self) -> Hashable | None:
        """A value that changes before a class is unloaded, or the old space is compacted or swept.

        It is None if that happens while the program runs, or cannot be told.
        """
        return None if self.moves_concurrently else full_collections(self.vm, self.address)

    def watch_old(self, regions: list[Region]) -> Callable[[], bool]:
        """A test of whether no other collection has touched the "old" ones of these regions.

        Make it in the pause in which they were read, and ask it often, between collections.
        """
        return lambda: True

    def resolve(self, reference: int, thread: int = 0, sp: int = 0) -> int:
        """Where the object that a full-width reference, which is not null, names is now."""
        return reference

    def resolve_in_code(self, reference: int, code: bytes) -> int:
        """`resolve` for a constant of an nmethod, given its machine code. 0 if none can tell."""
        return self.resolve(reference)

    def canonical(self, address: int) -> int:
        """An address in any view of the heap, as it is in the one that `regions` uses."""
        return address

    @abstractmethod
    def _regions(self) -> Iterator[Region]:
        """The committed regions, in any order and unchecked."""

    def _member(self, address: int, *names: str) -> int:
        """A field of the struct at an address, or a static one."""
        field = self.vm.types.field(*names)
        at = address + field.offset if field.address is None else field.address
        return int(self.vm.scalar(field, at))

    def _space(self, ctype: str, address: int, kind: RegionKind) -> Region:
        start, top, end = (
            self._member(address, f"{ctype}::_{x}") for x in ("bottom", "top", "end")
        )
        return Region(start, top, end, kind)

    def _young_spaces(self, generation: str, address: int, ctype: str) -> Iterator[Region]:
        for name in ("eden", "from", "to"):
            kind: RegionKind = "eden" if name == "eden" else "survivor"
            yield self._space(ctype, self._member(address, f"{generation}::_{name}_space"), kind)
