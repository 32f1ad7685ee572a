"""G1: a table of equal regions. What the VM does not export of them is in `layouts.g1`."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property

from sa.errors import Damaged, Unsupported, bounded, notice, salvage
from sa.gc.collector import CONTINUED, MAX_REGIONS, Collector, Region, RegionKind
from sa.hotspot.layouts.collections import phase_counters
from sa.hotspot.layouts.g1 import (
    HUMONGOUS,
    YOUNG,
    MarkBitmap,
    find_mark_bitmap,
    keeps_everything,
    region_type_offset,
)
from sa.hotspot.vm import VmRecord
from sa.types import address_of, integer

_MARKING_PAUSES = 2  # the number of Remark and Cleanup in the performance counters


class _Region(VmRecord, ctype=("G1HeapRegion", "HeapRegion")):
    bottom = integer("_bottom")
    top = integer("_top")
    end = integer("_end")
    type = address_of("_type")

    @property
    def extent(self) -> range:
        """The addresses of the struct itself."""
        return range(self.address, self.address + self.sizeof(self.vm))


class G1(Collector):
    _last_bitmap: tuple[int, MarkBitmap | None] = (-1, None)  # by the number of collections

    def old_epoch(self) -> Hashable | None:
        """A value that changes with each full collection, and at the end of each marking.

        The pauses that end a marking unload classes, and free the regions that are all dead.
        """
        if (full := super().old_epoch()) is None:
            return None
        if self._marking_counters:
            return full, *map(self.vm.target.word, self._marking_counters)
        total = self.collections().total  # in which Cleanup counts too
        if not self._swaps_at_cleanup:
            return total
        if self._last_bitmap[0] != total:
            self._last_bitmap = total, self._bitmap(self._committed())
        return full, self._last_bitmap[1]

    def watch_old(self, regions: list[Region]) -> Callable[[], bool]:
        """A test of whether these old regions have only grown.

        A mixed collection frees old regions. The next may fill them, so each must be seen.
        """
        old = [each for each in regions if each.kind == "old"]
        seen, is_intact = self.collections(), True

        def look() -> bool:
            nonlocal seen, is_intact
            if is_intact and (now := self.collections()) != seen and not now.is_under_way:
                present = {each.start: each for each in self._regions()}
                if now.total > seen.total + 1:
                    is_intact = False
                elif self.collections() == now:
                    seen = now
                    is_intact = all(_has_only_grown(each, present.get(each.start)) for each in old)
            return is_intact

        return look

    @cached_property
    def _marking_counters(self) -> list[int]:
        return phase_counters(self.vm, _MARKING_PAUSES)

    @cached_property
    def _swaps_at_cleanup(self) -> bool:
        """Whether the end of a marking shows in the bitmap.

        JDK 8 has no counters for those pauses, but each marking leaves another bitmap.
        """
        return bool(phase_counters(self.vm, 0) and self._bitmap(self._committed()))

    def _bitmap(self, known: dict[int, _Region]) -> MarkBitmap | None:
        if not (used := [each.extent for each in known.values() if each.top > each.bottom]):
            raise Damaged("G1 has no region in use")
        try:
            return find_mark_bitmap(self.vm, self.address, self.reserved, used)
        except Unsupported as error:  # the dead objects of a class that is gone then show as damage
            notice(f"objects that G1 knows to be dead are included: {error.cause}")
            return None

    def _regions(self) -> Iterator[Region]:
        vm, reserved, known = self.vm, self.reserved, self._committed()
        bitmap = self._bitmap(known)
        if _Region.has(vm, _Region.type):
            type_offset = _Region.offset_of(vm, _Region.type)
        else:
            type_offset = region_type_offset(vm, known[max(known)].extent, max(known))
        bytes_per_mark_byte = 8 * vm.flags.number("ObjectAlignmentInBytes")
        tags = {
            region.address: vm.target.u32(region.address + type_offset) for region in known.values()
        }
        if bitmap and bitmap.is_only_one and self.collections().is_under_way:
            # A full collection's marks are half made. Only it sets a limit in young regions too.
            young = (it for it in known.values() if tags[it.address] & YOUNG and it.top > it.bottom)
            if all(vm.target.word(it.address + bitmap.limit_offset) > it.bottom for it in young):
                bitmap = None
        for region in known.values():
            kind = _kind(tag := tags[region.address])
            found = Region(region.bottom, region.top, region.end, kind)
            if bitmap and kind == "old" and not keeps_everything(vm, tag):
                limit = min(vm.target.word(region.address + bitmap.limit_offset), region.top)
                marks = bitmap.address + (region.bottom - reserved.start) // bytes_per_mark_byte
                found = found._replace(marked_below=limit, marks=marks)
            yield found

    def _committed(self) -> dict[int, _Region]:
        """The committed regions, by index."""
        vm, types = self.vm, self.vm.types
        table = self.address + types["G1CollectedHeap"]["_hrm"].offset
        table += types.field("G1HeapRegionManager::_regions", "HeapRegionManager::_regions").offset
        count = bounded(self._member(table, "G1HeapRegionTable::_length"), MAX_REGIONS, "G1's size")
        pointers = vm.target.array(self._member(table, "G1HeapRegionTable::_base"), "Q", count)
        grain = len(self.reserved) // max(count, 1)
        indexes = [index for index, address in enumerate(pointers) if address]
        regions = _Region.read_together(vm, filter(None, pointers))
        known = {}
        for index, region in zip(indexes, regions, strict=True):
            with salvage(f"G1's region {index}"):
                if region.bottom != self.reserved.start + index * grain:
                    raise Damaged("its bounds are damaged")
                known[index] = region
        return known


def _has_only_grown(old: Region, new: Region | None) -> bool:
    return new is not None and new.top >= old.top and new._replace(top=old.top) == old


def _kind(tag: int) -> RegionKind:
    if tag & YOUNG:
        return "survivor" if tag & 1 else "eden"
    if tag & HUMONGOUS:
        return CONTINUED if tag & 1 else "humongous"
    return "old" if tag else "free"


open_collector = G1
