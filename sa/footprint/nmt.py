"""The summary of Native Memory Tracking, added up as `jcmd VM.native_memory` does."""

from sa.footprint.results import NmtRow
from sa.footprint.spans import Spans
from sa.footprint.stacks import MAX_GUARD, StackRanges
from sa.hotspot.layouts.nmt import HEAP, STACKS, THREAD, nmt_layout, skips_some_stacks
from sa.hotspot.vm import HotSpot
from sa.target.memory import PAGE

_CHUNKS, _ITSELF = "Arena Chunk", "Native Memory Tracking"
_GUARDS = ("StackRedPages", "StackYellowPages", "StackReservedPages")


def is_tracking(vm: HotSpot) -> bool:
    return vm.flags.get("NativeMemoryTracking") in ("summary", "detail")


def nmt_summary(vm: HotSpot, resident: Spans, stacks: StackRanges, heap_size: int) -> list[NmtRow]:
    """The categories that have any memory."""
    layout = nmt_layout(vm)
    names, step, half = layout.names, layout.mapped_words, layout.counter_words
    mapped = vm.target.array(layout.mapped, "Q", step * len(names))
    counters = vm.target.array(layout.malloc, "Q", half * (2 * len(names) + 1))
    reserved = dict(zip(names, mapped[::step], strict=True))
    committed = dict(zip(names, mapped[1::step], strict=True))
    blocks, arenas = counters[1 : -half : 2 * half], counters[half + 1 : -half : 2 * half]
    malloc = {name: sum(both) for name, *both in zip(names, blocks, arenas, strict=True)}
    # An arena's chunks came from malloc too, and only the spare ones are left in that category.
    malloc[_CHUNKS] = max(malloc.get(_CHUNKS, 0) - sum(arenas), 0)
    malloc[_ITSELF] = malloc.get(_ITSELF, 0) + layout.header_size * counters[-half]
    committed[STACKS] = _in_stacks(vm, committed[STACKS], resident, stacks)
    committed[HEAP] = committed[HEAP] or heap_size  # later VMs count ZGC's file elsewhere
    for sizes in (reserved, committed):
        sizes[THREAD] += sizes.pop(STACKS)
    rows = (
        NmtRow(name, size + malloc[name], committed[name] + malloc[name], malloc[name])
        for name, size in reserved.items()
    )
    return [row for row in rows if row.reserved]


def _in_stacks(vm: HotSpot, noted: int, resident: Spans, stacks: StackRanges) -> int:
    """From JDK 11 on, the VM notes what is resident only when jcmd asks, so its note may be old."""
    pages = sum(vm.flags.number(name) for name in _GUARDS if vm.flags.get(name))
    guards = PAGE * pages * len(stacks.java)
    is_current = noted >= guards + resident.size_within(Spans.of(stacks.java))
    if is_current or (noted > guards and skips_some_stacks(vm)):
        return noted
    # The threads of native code are not tracked. The VM's own are told by their size.
    size = vm.flags.number("VMThreadStackSize") << 10
    own = [stack for stack in stacks.every if 0 <= len(stack) - size <= MAX_GUARD]
    return guards + resident.size_within(Spans.of(stacks.java + own))
