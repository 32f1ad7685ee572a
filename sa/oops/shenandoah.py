"""Shenandoah's regions."""

from sa.errors import bounded
from sa.hotspot.vm import HotSpot, VmRecord
from sa.types import integer

_MAX_REGIONS = 1 << 22


class _Heap(VmRecord, ctype="ShenandoahHeap"):
    count = integer("_num_regions")
    regions = integer("_regions")


class ShenandoahRegion(VmRecord, ctype="ShenandoahHeapRegion"):
    bottom = integer("_bottom")
    top = integer("_top")
    end = integer("_end")
    state = integer("_state")


def shenandoah_regions(vm: HotSpot) -> list[ShenandoahRegion]:
    heap = _Heap(vm, vm.static("Universe::_collectedHeap"))
    count = bounded(heap.count, _MAX_REGIONS, "the number of Shenandoah's regions")
    return ShenandoahRegion.read_together(vm, vm.target.array(heap.regions, "Q", count))
