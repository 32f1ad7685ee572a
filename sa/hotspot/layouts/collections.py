"""Counts of collections that the VM's tables leave out."""

from sa.errors import bounded
from sa.hotspot.vm import HotSpot

_COUNTER_HEADER = 20  # bytes before a counter's name; the last four say where its value is
_MAX_COUNTERS = 64 << 20


def full_collections(vm: HotSpot, heap: int) -> int | None:
    """How many have begun. The count follows that of all collections; None if that does not fit."""
    at = heap + vm.types["CollectedHeap"]["_total_collections"].offset
    total, full = vm.target.array(at, "I", 2)
    return int(full) if full <= total else None


def phase_counters(vm: HotSpot, collector: int) -> list[int]:
    """The addresses of two words, which rise as one of jstat's collectors starts and ends a phase.

    There are none in a core, where nothing changes, or under -XX:-UsePerfData.
    """
    if not (vm.target.is_live and (start := vm.static("PerfMemory::_prologue"))):
        return []
    size = bounded(vm.static("PerfMemory::_top") - start, _MAX_COUNTERS, "the size of the counters")
    memory = vm.target.read(start, size)
    names = [f"sun.gc.collector.{collector}.{each}\0" for each in ("invocations", "time")]
    offsets = [memory.find(name.encode()) for name in names]
    if min(offsets) < _COUNTER_HEADER:
        return []
    return [start + at - _COUNTER_HEADER + vm.target.u32(start + at - 4) for at in offsets]
