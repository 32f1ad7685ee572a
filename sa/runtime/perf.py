"""The VM's performance counters: the memory behind jstat and the hsperfdata file."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Damaged, Unsupported, bounded, salvage
from sa.hotspot.names import names_holding
from sa.hotspot.vm import HotSpot

# A published format, version 2. The magic is big-endian everywhere.
_MAGIC = b"\xca\xfe\xc0\xc0"
_PROLOGUE = struct.Struct("<4s4xi12xii")  # magic, bytes used, offset of the first entry, entries
_ENTRY = struct.Struct("<iiicxBBi")  # size, name's offset, length, type, unit, kind, value's offset
_UNITS = {2: "bytes", 3: "ticks", 4: "events", 6: "hertz"}
_KINDS = {1: "constant", 2: "monotonic", 3: "variable"}
_MAX_SIZE = 64 << 20


class PerfCounter(NamedTuple):
    """One of the counters that jstat reads."""

    name: str
    value: int | str
    unit: str | None  # "bytes", "ticks" (see sun.os.hrt.frequency), "events" or "hertz"
    variability: str | None  # "constant", "monotonic" or "variable"


def perf_counters(vm: HotSpot, pattern: str | None) -> list[PerfCounter]:
    if not (start := vm.static("PerfMemory::_prologue")):
        raise Unsupported("this VM keeps no counters", "Start it without -XX:-UsePerfData.")
    if not vm.target.held(start, start + _PROLOGUE.size):
        raise Unsupported(
            f"{vm.target.name} leaves out the counters, which the VM kept in a shared file",
            "A core has them with 0x3f in /proc/PID/coredump_filter, or -XX:+PerfDisableSharedMem.",
        )
    magic, used, _, _ = _PROLOGUE.unpack(vm.target.read(start, _PROLOGUE.size))
    if magic != _MAGIC or used < _PROLOGUE.size:
        raise Damaged("the VM's performance counters lack their header")
    memory = vm.target.read(start, bounded(used, _MAX_SIZE, "the size of the counters"))
    found: dict[str, PerfCounter] = {}
    with salvage("a part of the counters"):
        found.update((counter.name, counter) for counter in parse_counters(memory))
    return [found[name] for name in names_holding(pattern, found, "counter")]


def parse_counters(memory: bytes) -> Iterator[PerfCounter]:
    _, _, at, count = _PROLOGUE.unpack_from(memory)
    for _ in range(bounded(count, len(memory), "the number of counters")):
        if at == len(memory):  # a running VM has added one since its size was read
            return
        bounded(at, len(memory) - _ENTRY.size, "the offset of a counter")
        size, name_at, length, code, unit, kind, value_at = _ENTRY.unpack_from(memory, at)
        entry = memory[at : at + size]
        if not _ENTRY.size <= name_at < value_at <= len(entry) - (length or 8):
            raise Damaged(f"the counter at offset {at} is malformed")
        data = entry[value_at : value_at + (length or 8)]
        value = _string(data) if code == b"B" else int.from_bytes(data[:8], "little", signed=True)
        yield PerfCounter(_string(entry[name_at:]), value, _UNITS.get(unit), _KINDS.get(kind))
        at += size


def _string(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
