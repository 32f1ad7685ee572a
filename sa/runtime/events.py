"""The VM's event rings: its last few compilations, deoptimizations, exceptions, GCs and so on."""

from functools import partial
from typing import NamedTuple

from sa.errors import bounded, salvage
from sa.hotspot.layouts.events import RECORD_HEAD, RING_STATE, RingLayout, ring_layouts
from sa.hotspot.vm import HotSpot
from sa.target.steady import until_steady

_MAX_RING_BYTES = 256 << 20
_ATTEMPTS = 5


class Event(NamedTuple):
    """One entry of the VM's logs of its last events."""

    time: float  # seconds since the VM started
    ring: str  # such as "Compilation events" or "Internal exceptions"
    thread: int  # the address of the Thread that logged it, or 0
    text: str  # it may have several lines, and the VM cuts it off at a fixed length


def recent_events(vm: HotSpot) -> list[Event]:
    """The entries of all rings, oldest first. `Unsupported` if the rings cannot be found."""
    if not vm.flags.get("LogEvents"):
        return []
    events: list[Event] = []
    for layout in ring_layouts(vm):
        with salvage(f"the event ring at {layout.state_address:#x}"):
            events += _entries(vm, layout)
    return sorted(events, key=lambda event: event.time)


def _entries(vm: HotSpot, layout: RingLayout) -> list[Event]:
    name = vm.target.c_string(layout.name_address, 4096)
    read = partial(_records, vm, layout)
    # An entry that a running VM was writing differs between two reads.
    records = until_steady(vm.target, read, lambda first: first == read(), attempts=_ATTEMPTS)
    events = []
    for record in records:
        time, thread, _ = RECORD_HEAD.unpack_from(record)
        text = record[RECORD_HEAD.size :].partition(b"\0")[0].decode(errors="replace").strip()
        if text and 0 <= time < 1e10:
            events.append(Event(time, name, thread, text))
    return events


def _records(vm: HotSpot, layout: RingLayout) -> list[bytes]:
    """Oldest first."""
    state = vm.target.read(layout.state_address, RING_STATE.size)
    _, index, count, first = RING_STATE.unpack(state)
    size = bounded(count * layout.stride, _MAX_RING_BYTES, "the size of an event ring")
    data = vm.target.read(first, size) if size else b""
    records = [data[at : at + layout.stride] for at in range(0, size, layout.stride)]
    return records[index:] + records[:index]
