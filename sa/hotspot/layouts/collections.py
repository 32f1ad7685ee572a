"""Counts of collections that the VM's tables leave out."""

import re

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
    """The addresses of two words that rise as one of jstat's collectors starts and ends a phase."""
    found = counter_addresses(vm, rf"sun\.gc\.collector\.{collector}\.(invocations|time)")
    return list(found.values()) if len(found) == 2 else []


def counter_addresses(vm: HotSpot, names: str) -> dict[str, int]:
    """Where the values are of the jstat counters that match a regular expression.

    There are none in a core, where nothing changes, or under -XX:-UsePerfData.
    """
    if not (vm.target.is_live and (start := vm.static("PerfMemory::_prologue"))):
        return {}
    size = bounded(vm.static("PerfMemory::_top") - start, _MAX_COUNTERS, "the size of the counters")
    found = re.compile(f"(?:{names})(?=\0)".encode()).finditer(
        vm.target.read(start, size), _COUNTER_HEADER
    )
    places = {each[0].decode(): start + each.start() for each in found}
    return {name: at - _COUNTER_HEADER + vm.target.u32(at - 4) for name, at in places.items()}
