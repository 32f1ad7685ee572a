"""ZGC's coloured references, pages and forwarding tables, of which the VM exports only parts.

There are three designs: JDK 11 keeps a forwarding table in each page, later single-generation
ZGC keeps one map of them, and generational ZGC keeps one map for each generation.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from sa.errors import bounded
from sa.gc.collector import Collector, Region, RegionKind
from sa.hotspot.layouts import refuse
from sa.hotspot.layouts.collections import phase_counters
from sa.hotspot.layouts.marks import LOCK_BITS, UNLOCKED
from sa.hotspot.layouts.watermarks import frame_colour
from sa.hotspot.vm import HotSpot
from sa.target.arch import X86_64
from sa.target.memory import PAGE

_GRANULE_SHIFT = 21
_MAX_GRANULES = 1 << 24
_MARK_STACKS_REACH = 2 << 40
_REMAPPED_SHIFT, _REMAPPED_BITS, _REMEMBERED_BITS = 12, 0xF000, 0x30
_YOUNG, _OLD = 0, 1
_MINOR_PAUSES, _MAJOR_PAUSES = 0, 2  # their numbers in the performance counters
# On x86-64, `cmp dword [r15 + offset], colour`: the colour that was good when the code last ran.
_ENTRY_BARRIER = re.compile(rb"\x41\x81\x7f.(..)", re.DOTALL)


class Forwarding(NamedTuple):
    """Where the objects of one page went: an open hash table of 64-bit entries."""

    start: int  # of the page, as an offset into the heap
    alignment_shift: int
    entries: int
    length: int
    is_in_page: bool  # the format of JDK 11

    @property
    def empty(self) -> int:
        return (1 << 64) - 1 if self.is_in_page else 0

    def decode(self, entry: Any) -> tuple[Any, Any]:
        """The old and the new offset, of one entry or of an array of them."""
        if self.is_in_page:
            index, new = entry >> 42, entry & (1 << 42) - 1
        else:
            index, new = entry >> 46, entry >> 1 & (1 << 45) - 1
        return self.start + (index << self.alignment_shift), new

    def first_probe(self, offset: int) -> int:
        """Thomas Wang's 32-bit integer hash, of the object's index in its page."""
        key = (offset - self.start) >> self.alignment_shift
        key = (~key + (key << 15)) & 0xFFFFFFFF
        key = (key ^ key >> 12) * 5 & 0xFFFFFFFF
        key = (key ^ key >> 4) * 2057 & 0xFFFFFFFF
        return key ^ key >> 16


class GranuleMap(NamedTuple):
    """An array with a word for each 2 MB of the heap's addresses."""

    length: int
    address: int


class Colour(NamedTuple):
    """How to read the references of one colour."""

    shift: int
    maps: tuple[GranuleMap, ...]  # that may have moved the object; the first wins


class Zgc(Collector):
    """What all designs of ZGC share.

    An object's address is `base` plus its offset, whatever colour the reference to it has.
    """

    moves_concurrently = True
    is_file_backed = True
    maps: tuple[GranuleMap, ...]
    colour_mask: int
    base: int
    _good_mask: str
    has_plain_frames = False  # whose references have no colour

    def __init__(self, vm: HotSpot, prefix: str) -> None:
        super().__init__(vm)
        self._prefix = prefix
        self._doubts = 0
        self._heap = self.address + self._offset("CollectedHeap::_heap")
        self._has_maps = f"{prefix}Forwarding" in vm.types
        if self._has_maps:
            self.offset_mask = self._global("AddressOffsetMask")
            self._page_table = self._heap + self._offset("Heap::_page_table")
            self._page_map = self._map_at(self._page_table)
        else:
            self.offset_mask = vm.types.constant("ZAddressOffsetMask")
            entries = vm.target.word(self._heap + self._offset("Heap::_pagetable"))
            self._page_map = GranuleMap(self.offset_mask + 1 >> _GRANULE_SHIFT, entries)

    @abstractmethod
    def colour(self, bits: int) -> Colour:
        """What the colour bits of a reference mean at this moment."""

    def resolve(self, reference: int, thread: int = 0, sp: int = 0) -> int:
        shift, maps = self.colour(reference & self.colour_mask)
        address = reference >> shift
        return address and self.base + self._follow(address & self.offset_mask, maps)

    def epoch(self) -> Hashable:
        """A value with the good colour, which changes when objects start to move.

        After the pause that ends a marking, the tables that say where they went are freed.
        """
        pauses = map(self.vm.target.word, self._pause_counters)
        return super().epoch(), self._global(self._good_mask), *pauses

    @cached_property
    def _pause_counters(self) -> list[int]:
        return [*phase_counters(self.vm, _MINOR_PAUSES), *phase_counters(self.vm, _MAJOR_PAUSES)]

    def watch(self) -> Callable[[], bool]:
        """A test of whether the epoch is the same, and `resolve` has had no doubts.

        It has them about an object that is yet to move, or whose place is reused.
        """
        is_same_epoch, doubts = super().watch(), self._doubts
        return lambda: is_same_epoch() and self._doubts == doubts

    @cached_property
    def reserved(self) -> range:
        """All the addresses at which the heap can be mapped."""
        return range(self.offset_mask + 1, self.base + self.offset_mask + 1)

    def tables(self) -> list[range]:
        maps = [
            range(it.address, it.address + 8 * it.length) for it in (self._page_map, *self.maps)
        ]
        # JDK 11 has its mark stacks at a fixed place above the heap.
        mark_stacks = range(self.reserved.stop, self.reserved.stop + _MARK_STACKS_REACH)
        return maps if self._has_maps else [*maps, mark_stacks]

    def canonical(self, address: int) -> int:
        return self.base + (address & self.offset_mask)

    def _regions(self) -> Iterator[Region]:
        return filter(None, map(self._page, self._distinct(self._page_map)))

    def page_at(self, address: int) -> Region | None:
        entry = self._entry(self._page_map, address & self.offset_mask)
        return self._page(entry) if entry else None

    def forwardings(self, table: GranuleMap) -> Iterator[Forwarding]:
        return filter(None, map(self._forwarding, self._distinct(table)))

    def _follow(self, offset: int, maps: tuple[GranuleMap, ...]) -> int:
        """An object's present offset. One without an entry has not been moved yet."""
        for table in maps:
            if forwarding := self._forwarding(self._entry(table, offset)):
                first = forwarding.first_probe(offset)
                for probe in range(first, first + forwarding.length):
                    at = forwarding.entries + 8 * (probe % forwarding.length)
                    if (entry := self.vm.target.word(at)) == forwarding.empty:
                        break
                    old, new = forwarding.decode(entry)
                    if old == offset:
                        return int(new)
                self._doubts += self._is_relocating(self._entry(table, offset))
        return offset

    def _is_relocating(self, entry: int) -> bool:
        """Whether the page of a forwarding table has not been released."""
        users = self.vm.types.find(f"{self._prefix}Forwarding::_ref_count")
        return not (users and entry) or bool(self.vm.target.u32(entry + users.offset))

    def _forwarding(self, entry: int) -> Forwarding | None:
        word = self.vm.target.word
        if self._has_maps and entry:
            start = word(entry + self._offset("Forwarding::_virtual"))
            shift = word(entry + self._offset("Forwarding::_object_alignment_shift"))
            entries = entry + self.vm.types[f"{self._prefix}Forwarding"].size
            length = word(entry + self._offset("Forwarding::_entries"))
        elif entry & 1:  # marks a page that is being relocated
            page = entry - 1
            start = word(page + self._offset("Page::_virtual"))
            small = self.vm.flags.number("ObjectAlignmentInBytes").bit_length() - 1
            medium = self.vm.types.constant("ZObjectAlignmentMediumShift")
            shift = medium if self.vm.target.u8(page) else small
            entries, length = self.vm.target.array(page + self._offset("Page::_forwarding"), "Q", 2)
        else:
            return None
        bounded(start, self.offset_mask, "the start of a ZGC page")
        bounded(shift, _GRANULE_SHIFT, "the alignment of a ZGC page")
        bounded(length, 1 << 22, "the length of a forwarding table")
        return Forwarding(start, shift, entries, length, not self._has_maps)

    def _page(self, entry: int) -> Region | None:
        target, page = self.vm.target, entry & ~1
        # JDK 11 leaves freed pages in the table, with a reference count of zero.
        if not self._has_maps and not target.u32(page + self._offset("Page::_forwarding") - 8):
            return None
        start, end, top = target.array(page + self._offset("Page::_virtual"), "Q", 3)
        if self.vm.types.find(f"{self._prefix}VirtualMemory::_size"):
            end += start
        return Region(self.base + start, self.base + top, self.base + end, self._kind(page))

    def _kind(self, page: int) -> RegionKind:
        return "heap"

    def _map_at(self, address: int) -> GranuleMap:
        length, entries = self.vm.target.array(address, "Q", 2)
        bounded(length, _MAX_GRANULES, "the size of a map of ZGC")
        # A map of forwarding tables stays unwritten until its generation moves an object.
        self.vm.target.expect_untouched(range(entries, entries + 8 * length))
        return GranuleMap(length, entries)

    def _entry(self, table: GranuleMap, offset: int) -> int:
        granule = offset >> _GRANULE_SHIFT
        return self.vm.target.word(table.address + 8 * granule) if granule < table.length else 0

    def _distinct(self, table: GranuleMap) -> Iterator[int]:
        """The entries of a map, of which nearly all are null."""
        step = 16 * PAGE
        nothing = bytes(step)
        found: dict[int, None] = {}
        end = table.address + 8 * table.length
        for at in range(table.address, end, step):
            data = self.vm.target.read(at, min(step, end - at))
            if data != nothing:
                found |= dict.fromkeys(memoryview(data).cast("Q"))
        return filter(None, found)

    def _offset(self, name: str) -> int:
        return self.vm.types.field(self._prefix + name).offset

    def _global(self, name: str) -> int:
        pointers = self.vm.static(f"{self._prefix}GlobalsForVMStructs::_instance_p")
        at = pointers + self._offset(f"GlobalsForVMStructs::_{self._prefix}{name}")
        return self.vm.target.word(self.vm.target.word(at))


class _SingleGeneration(Zgc):
    """ZGC with the colour in the high bits, which maps the heap once for each colour."""

    _good_mask = "AddressGoodMask"

    def __init__(self, vm: HotSpot, prefix: str) -> None:
        super().__init__(vm, prefix)
        self.colour_mask = 0xF * (self.offset_mask + 1)
        self.base = 4 * (self.offset_mask + 1)  # the "remapped" view
        if self._has_maps:
            self.maps = (self._map_at(self._heap + self._offset("Heap::_forwarding_table")),)
        else:
            self.maps = (self._page_map,)

    def colour(self, bits: int) -> Colour:
        return Colour(0, self.maps if bits & self._global("AddressWeakBadMask") else ())


class _Generational(Zgc):
    """ZGC with the colour in the low 16 bits. References in stacks and in code have none."""

    colour_mask = _REMAPPED_BITS | _REMEMBERED_BITS
    _good_mask = "PointerLoadGoodMask"
    has_plain_frames = True

    def __init__(self, vm: HotSpot) -> None:
        super().__init__(vm, "Z")
        self.base = self.offset_mask + 1
        self.maps = self._find_maps()

    def colour(self, bits: int) -> Colour:
        good = self._epoch(self._global("PointerLoadGoodMask"))
        epoch = self._epoch(bits)
        # On x86-64 the address starts right after the bit that is set.
        shift = _REMAPPED_SHIFT + 1 + epoch if self.vm.target.arch is X86_64 else 16
        young, old = self.maps
        if epoch ^ good == 3:
            is_old_to_old = bits & _REMEMBERED_BITS == _REMEMBERED_BITS
            return Colour(shift, (old,) if is_old_to_old else (young, old))
        return Colour(shift, ((), (young,), (old,))[epoch ^ good])

    def resolve(self, reference: int, thread: int = 0, sp: int = 0) -> int:
        if not self.base <= reference < 2 * self.base:
            return super().resolve(reference) if reference >> 16 else 0
        offset = reference - self.base
        if thread and (maps := self.colour(self._colour_of(thread)).maps):
            return self.base + self._follow(offset, maps)
        # Frames are brought up to date one by one. One that names a freed place has not been.
        moved = self.base + self._follow(offset, self.maps)
        if moved == reference or not self._is_reused(reference):
            return moved
        bits = frame_colour(self.vm, thread, sp) if thread else None
        maps = self.colour(bits).maps if bits else ()
        self._doubts += bool(thread and not maps)  # it may have been mended since it was copied
        if bits:
            return self.base + self._follow(offset, maps)
        return reference if self.vm.target.word(reference) & LOCK_BITS == UNLOCKED else moved

    def resolve_in_code(self, reference: int, code: bytes) -> int:
        if not self.base <= reference < 2 * self.base:
            return 0
        offset = reference - self.base
        barrier = _ENTRY_BARRIER.search(code) if self.vm.target.arch is X86_64 else None
        if barrier and (bits := int.from_bytes(barrier[1], "little")) & _REMAPPED_BITS:
            return self.base + self._follow(offset, self.colour(bits).maps)
        moved = self.base + self._follow(offset, self.maps)
        return 0 if moved != reference and self._is_reused(reference) else moved

    def _is_reused(self, address: int) -> bool:
        """Whether an object may have been put at an address since another was moved from it."""
        page = self.page_at(address)
        if page is None or address >= page.top:
            return False
        forwardings = filter(None, (self._entry(each, address - self.base) for each in self.maps))
        return not any(map(self._is_relocating, forwardings))

    def _colour_of(self, thread: int) -> int:
        """The colour that was good when the thread last ran. It keeps that, then its opposite."""
        words = self.vm.target.array(thread, "Q", 24)
        for good, bad in pairwise(words):
            if good ^ bad == _REMAPPED_BITS == good | bad:
                return int(good)
        return self._global("PointerLoadGoodMask")

    def _epoch(self, bits: int) -> int:
        """A colour's epoch: bit 0 flips with each young relocation, and bit 1 with each old one."""
        remapped = (bits & _REMAPPED_BITS) >> _REMAPPED_SHIFT
        if remapped.bit_count() == 3:  # AArch64 stores the complement
            remapped ^= 0xF
        return max(remapped.bit_length() - 1, 0)

    def _kind(self, page: int) -> RegionKind:
        return "old" if self.vm.target.u8(page + 1) == _OLD else "young"

    def _find_maps(self) -> tuple[GranuleMap, GranuleMap]:
        """The maps of forwarding tables of the two generations.

        A generation starts with its id, the allocator, the page table and its map.
        """
        words = self.vm.target.array(self._heap, "Q", self.vm.types["ZHeap"].size // 8)
        known = (self._heap + self._offset("Heap::_page_allocator"), self._page_table)
        maps = {
            words[at - 1] & 0xFF: self._map_at(self._heap + 8 * (at + 2))
            for at in range(1, len(words) - 3)
            if words[at : at + 2] == known
        }
        if maps.keys() != {_YOUNG, _OLD}:
            raise refuse("ZGC's forwarding tables", "its two generations were not found")
        return maps[_YOUNG], maps[_OLD]


def open_collector(vm: HotSpot) -> Zgc:
    if "XHeap" in vm.types and not vm.flags.get("ZGenerational"):
        return _SingleGeneration(vm, "X")
    if vm.types.find("ZGlobalsForVMStructs::_ZPointerLoadGoodMask"):
        return _Generational(vm)
    return _SingleGeneration(vm, "Z")
