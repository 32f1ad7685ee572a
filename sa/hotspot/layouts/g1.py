"""What G1 does not export: which objects its last marking found dead, and its regions' types.

A dead object may belong to a class that is gone, so its size can be unknown. Each region therefore
has a limit below which only the objects in the mark bitmap count.
"""

from itertools import pairwise
from typing import NamedTuple

from sa.hotspot.layouts import feature_release, refuse
from sa.hotspot.layouts.probing import words_at
from sa.hotspot.vm import HotSpot
from sa.target.memory import Row

_MARKER_WORDS = 80  # the bitmaps are among the first members of G1ConcurrentMark
_SAMPLE = 64
YOUNG, HUMONGOUS = 2, 4  # bits of a region's type; bit 0 tells two kinds of each apart
_FIRST_ARCHIVE = 24


class MarkBitmap(NamedTuple):
    address: int
    limit_offset: int  # where each region keeps its limit
    is_only_one: bool = False  # so that a full collection marks in it too


def find_mark_bitmap(vm: HotSpot, heap: int, reserved: range, regions: list[range]) -> MarkBitmap:
    """The bitmap of G1's last marking. `regions` has the extent of some regions' structs."""
    words = vm.target.array(heap, "Q", vm.types["G1CollectedHeap"].size // 8)
    for marker in dict.fromkeys(words):
        members = () if marker in reserved else words_at(vm.target, marker, _MARKER_WORDS)
        bitmaps = _bitmaps(vm, members, reserved) if heap in members[:4] else {}
        if len(bitmaps) == 1:
            return MarkBitmap(bitmaps.popitem()[1], _region_bounds(vm, regions)[-1], True)
        if len(bitmaps) == 2:
            return _previous_marking(marker, members, bitmaps, _region_bounds(vm, regions))
    raise refuse("G1's record of dead objects", "its mark bitmap was not found")


def keeps_everything(vm: HotSpot, tag: int) -> bool:
    """Whether a region has archived objects, all of which count whatever the marking says."""
    is_archive, is_closed = tag >= _FIRST_ARCHIVE, bool(tag & 1)
    return is_archive and (is_closed or feature_release(vm) < 16)


def region_type_offset(vm: HotSpot, region: range, index: int) -> int:
    """The offset of a region's type in JDK 8 and 9.

    It is two ints after the region's index, which follows a pointer.
    """
    if feature_release(vm) >= 11:
        raise refuse("the types of G1's regions", "it no longer describes HeapRegion::_type")
    ints = vm.target.array(region.start, "I", len(region) // 4)
    for at in range(len(ints) - 4, 1, -2):
        if ints[at] == index and ints[at - 2] and ints[at + 2] < 64:
            return 4 * (at + 2)
    raise refuse("the types of G1's regions", "a region does not hold its own index")


def _bitmaps(vm: HotSpot, members: Row, reserved: range) -> dict[int, int]:
    """The address of each member's bitmap of the heap, one bit for each object, by offset."""
    covered = (reserved.start, len(reserved) // 8)
    bits = len(reserved) // vm.flags.number("ObjectAlignmentInBytes")
    return {
        8 * at: members[members.index(bits, at + 4) - 1]
        for at in range(len(members))
        if members[at : at + 2] == covered and bits in members[at + 4 : at + 9]
    }


def _previous_marking(
    marker: int, members: Row, bitmaps: dict[int, int], bounds: list[int]
) -> MarkBitmap:
    """The finished marking's bitmap, in a VM that keeps two.

    Each region has two limits as well, and those of the finished marking come first.
    """
    pairs = [first for first, second in pairwise(bounds) if second == first + 8]
    # A bitmap may start with a vtable. It also points to itself, so only the last pair counts.
    by_start = {marker + at - skip: bits for at, bits in bitmaps.items() for skip in (0, 8)}
    pointers = [
        by_start[first]
        for first, second in pairwise(members[max(bitmaps) // 8 :])
        if {by_start.get(first), by_start.get(second)} == set(bitmaps.values())
    ]
    if pairs and pointers:
        return MarkBitmap(pointers[-1], pairs[-1])
    raise refuse("G1's record of dead objects", "its last mark bitmap was not found")


def _region_bounds(vm: HotSpot, regions: list[range]) -> list[int]:
    """The offsets of the members that, in every region, point into that region."""
    ctype = vm.types.get("G1HeapRegion") or vm.types["HeapRegion"]
    bottom, end = (ctype[name].offset // 8 for name in ("_bottom", "_end"))
    rows = [vm.target.array(each.start, "Q", len(each) // 8) for each in regions[:_SAMPLE]]
    bounds = [
        8 * at
        for at, column in enumerate(zip(*rows, strict=True))
        if all(row[bottom] <= value <= row[end] for row, value in zip(rows, column, strict=True))
    ]
    if not bounds or bounds[-1] <= ctype["_top"].offset:
        raise refuse("G1's record of dead objects", "its regions hold no limit of marking")
    return bounds
