"""The VM's performance counters: the memory behind jstat and the hsperfdata file."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from construct import Bytes, Const, ConstructError, Container, Int8ul, Int32sl, Padding, Struct

from sa.errors import Damaged, Unsupported, bounded, salvage
from sa.hotspot.names import names_holding
from sa.hotspot.vm import HotSpot
from sa.target.core import Core

# A published format, version 2. The magic is big-endian everywhere.
_PROLOGUE = Struct(
    Const(b"\xca\xfe\xc0\xc0"),
    Padding(4),
    "used" / Int32sl,
    Padding(12),
    "first_entry" / Int32sl,
    "entries" / Int32sl,
)
_ENTRY = Struct(
    "size" / Int32sl,
    "name_offset" / Int32sl,
    "length" / Int32sl,  # of an array, else 0
    "type" / Bytes(1),
    Padding(1),
    "unit" / Int8ul,
    "variability" / Int8ul,
    "value_offset" / Int32sl,
)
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
    if not vm.target.held(start, start + _PROLOGUE.sizeof()):
        if isinstance(vm.target, Core) and vm.target.manifest:
            raise Unsupported(
                f"the snapshot {vm.target.name} lacks the counters",
                "Take a new one of the process. Format 1 has none, nor have most cores.",
            )
        raise Unsupported(
            f"{vm.target.name} leaves out the counters, which the VM kept in a shared file",
            "A core has them with 0x3f in /proc/PID/coredump_filter, or -XX:+PerfDisableSharedMem.",
        )
    used = _prologue(vm.target.read(start, _PROLOGUE.sizeof())).used
    memory = vm.target.read(start, bounded(used, _MAX_SIZE, "the size of the counters"))
    found: dict[str, PerfCounter] = {}
    with salvage("a part of the counters"):
        found.update((counter.name, counter) for counter in parse_counters(memory))
    return [found[name] for name in names_holding(pattern, found, "counter")]


def parse_counters(memory: bytes) -> Iterator[PerfCounter]:
    prologue, head_size = _prologue(memory), _ENTRY.sizeof()
    at = prologue.first_entry
    for _ in range(bounded(prologue.entries, len(memory), "the number of counters")):
        if at == len(memory):  # a running VM has added one since its size was read
            return
        bounded(at, len(memory) - head_size, "the offset of a counter")
        head = _ENTRY.parse(memory[at : at + head_size])
        entry, width = memory[at : at + head.size], head.length or 8
        if not head_size <= head.name_offset < head.value_offset <= len(entry) - width:
            raise Damaged(f"the counter at offset {at} is malformed")
        data = entry[head.value_offset : head.value_offset + width]
        yield PerfCounter(
            _string(entry[head.name_offset :]),
            _string(data) if head.type == b"B" else int.from_bytes(data[:8], "little", signed=True),
            _UNITS.get(head.unit),
            _KINDS.get(head.variability),
        )
        at += head.size


def _prologue(memory: bytes) -> Container:
    with suppress(ConstructError):
        if (prologue := _PROLOGUE.parse(memory)).used >= _PROLOGUE.sizeof():
            return prologue
    raise Damaged("the VM's performance counters lack their header")


def _string(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
