"""Where each collector keeps its objects. The answers hold only while the VM stands still."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Damaged, Unsupported, bounded, incomplete, notice, salvage
from sa.hotspot.launch import collector_name
from sa.hotspot.layouts.g1 import (
    CONTINUED,
    find_mark_bitmap,
    keeps_everything,
    region_kind,
    region_type_offset,
)
from sa.hotspot.layouts.zgc import zgc
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.moving import CollectedHeap
from sa.oops.shenandoah import shenandoah_regions
from sa.types import address_of, integer

_MAX_REGIONS = 1 << 22


class Region(NamedTuple):
    """Objects lie from `start` to `top`. A humongous object's regions count as one."""

    start: int
    top: int
    end: int
    kind: str  # such as "eden", "survivor", "old", "humongous" or "free"
    parts: int = 1
    marked_below: int = 0  # below this address, only the objects in the bitmap at `marks` count
    marks: int = 0
    has_free_chunks: bool = False

    def __str__(self) -> str:
        return f"the {self.kind} region at {self.start:#x}"


class _Heap(CollectedHeap):
    reserved = address_of("_reserved")


def _heap(vm: HotSpot) -> _Heap:
    return _Heap(vm, vm.static("Universe::_collectedHeap"))


def reserved_range(vm: HotSpot) -> range:
    """The addresses that are set aside for Java objects. They never change."""
    if collector_name(vm) == "ZGC":
        return range(*zgc(vm).address_range)
    start, words = vm.target.array(_heap(vm).reserved, "Q", 2)
    return range(start, start + 8 * bounded(words, 1 << 44, "the size of the heap"))


def heap_regions(vm: HotSpot) -> list[Region]:
    """The committed regions, in order of address. A damaged one is left out, with a warning."""
    reserved = reserved_range(vm)
    regions: list[Region] = []
    for region in sorted(_READERS[collector_name(vm)](vm, _heap(vm).address)):
        last = regions[-1] if regions else Region(0, 0, 0, "")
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


def linear_block(vm: HotSpot) -> range:
    """The unused part of the block from which CMS hands out small chunks."""
    space = _member(vm, _generations(vm, _heap(vm).address)[1], _CMS_SPACE)
    at = space + vm.types["CompactibleFreeListSpace"]["_smallLinearAllocBlock"].offset
    start, words = vm.target.array(at, "Q", 2)
    return range(start, start + 8 * words)


def _member(vm: HotSpot, address: int, *names: str) -> int:
    field = vm.types.field(*names)
    at = address + field.offset if field.address is None else field.address
    return int(vm.scalar(field, at))


def _space(vm: HotSpot, ctype: str, address: int, kind: str) -> Region:
    start, top, end = (_member(vm, address, f"{ctype}::_{x}") for x in ("bottom", "top", "end"))
    return Region(start, top, end, kind)


def _young(vm: HotSpot, generation: str, address: int, ctype: str) -> Iterator[Region]:
    for name, kind in (("eden", "eden"), ("from", "survivor"), ("to", "survivor")):
        yield _space(vm, ctype, _member(vm, address, f"{generation}::_{name}_space"), kind)


def _generations(vm: HotSpot, heap: int) -> tuple[int, ...]:
    if both := vm.types.find("GenCollectedHeap::_gens"):
        return vm.target.array(heap + both.offset, "Q", 2)
    return tuple(
        _member(vm, heap, f"SerialHeap::{name}", f"GenCollectedHeap::{name}")
        for name in ("_young_gen", "_old_gen")
    )


def _serial(vm: HotSpot, heap: int) -> Iterator[Region]:
    young, old = _generations(vm, heap)
    yield from _young(vm, "DefNewGeneration", young, "ContiguousSpace")
    yield _space(vm, "ContiguousSpace", _member(vm, old, "TenuredGeneration::_the_space"), "old")


_CMS_SPACE = "ConcurrentMarkSweepGeneration::_cmsSpace"


def _cms(vm: HotSpot, heap: int) -> Iterator[Region]:
    young, old = _generations(vm, heap)
    yield from _young(vm, "DefNewGeneration", young, "ContiguousSpace")
    space = _member(vm, old, _CMS_SPACE)
    start, end = _member(vm, space, "Space::_bottom"), _member(vm, space, "Space::_end")
    yield Region(start, end, end, "old", has_free_chunks=True)


def _parallel(vm: HotSpot, heap: int) -> Iterator[Region]:
    young, old = (_member(vm, heap, f"ParallelScavengeHeap::_{x}_gen") for x in ("young", "old"))
    yield from _young(vm, "PSYoungGen", young, "MutableSpace")
    yield _space(vm, "MutableSpace", _member(vm, old, "PSOldGen::_object_space"), "old")


def _epsilon(vm: HotSpot, heap: int) -> Iterator[Region]:
    yield _space(vm, "ContiguousSpace", _member(vm, heap, "EpsilonHeap::_space"), "heap")


class _G1Region(VmRecord, ctype=("G1HeapRegion", "HeapRegion")):
    bottom = integer("_bottom")
    top = integer("_top")
    end = integer("_end")
    type = address_of("_type")


def _g1(vm: HotSpot, heap: int) -> Iterator[Region]:
    table = heap + vm.types["G1CollectedHeap"]["_hrm"].offset
    table += vm.types.field("G1HeapRegionManager::_regions", "HeapRegionManager::_regions").offset
    count = bounded(_member(vm, table, "G1HeapRegionTable::_length"), _MAX_REGIONS, "G1's size")
    pointers = vm.target.array(_member(vm, table, "G1HeapRegionTable::_base"), "Q", count)
    size, reserved = _G1Region.sizeof(vm), reserved_range(vm)
    grain = len(reserved) // max(count, 1)
    known: dict[int, _G1Region] = {}
    for index, address in enumerate(pointers):
        with salvage(f"G1's region {index}"):
            if address:
                region = _G1Region(vm, address)
                if region.bottom != reserved.start + index * grain:
                    raise Damaged("its bounds are damaged")
                known[index] = region
    extents = {index: range(each.address, each.address + size) for index, each in known.items()}
    used = [extents[index] for index, each in known.items() if each.top > each.bottom]
    if not used:
        raise Damaged("G1 has no region in use")
    try:
        bitmap = find_mark_bitmap(vm, heap, reserved, used)
    except Unsupported as error:  # the dead objects of a class that is gone then show as damage
        notice(f"objects that G1 knows to be dead are included: {error.cause}")
        bitmap = None
    if _G1Region.has(vm, _G1Region.type):
        type_offset = _G1Region.offset_of(vm, _G1Region.type)
    else:
        type_offset = region_type_offset(vm, extents[max(known)], max(known))
    bytes_per_mark_byte = 8 * vm.flags.number("ObjectAlignmentInBytes")
    for region in known.values():
        kind = region_kind(tag := vm.target.u32(region.address + type_offset))
        found = Region(region.bottom, region.top, region.end, kind)
        if bitmap and kind == "old" and not keeps_everything(vm, tag):
            limit = min(vm.target.word(region.address + bitmap.limit_offset), region.top)
            marks = bitmap.address + (region.bottom - reserved.start) // bytes_per_mark_byte
            found = found._replace(marked_below=limit, marks=marks)
        yield found


EVACUATING = "evacuating"
_SHENANDOAH_KINDS = {
    "empty_committed": "free",
    "trash": "free",
    "humongous_start": "humongous",
    "pinned_humongous_start": "humongous",
    "humongous_cont": CONTINUED,
    "cset": EVACUATING,
    "pinned_cset": EVACUATING,
    "empty_uncommitted": "",
}


def _shenandoah(vm: HotSpot, heap: int) -> Iterator[Region]:
    kinds = {
        vm.types.constant(f"ShenandoahHeapRegion::_{state}"): kind
        for state, kind in _SHENANDOAH_KINDS.items()
    }
    for index, region in enumerate(shenandoah_regions(vm)):
        with salvage(f"Shenandoah's region {index}"):
            if kind := kinds.get(region.state, "regular"):
                top = region.bottom if kind == "free" else region.top
                yield Region(region.bottom, top, region.end, kind)


def _zgc(vm: HotSpot, heap: int) -> Iterator[Region]:
    return (Region(*page) for page in zgc(vm).pages())


_READERS = {
    "Serial": _serial,
    "CMS": _cms,
    "Parallel": _parallel,
    "Epsilon": _epsilon,
    "G1": _g1,
    "Shenandoah": _shenandoah,
    "ZGC": _zgc,
}
