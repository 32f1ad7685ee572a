"""The owners that the VM's tables do not place: malloc, the collector, and the rest."""

from typing import NamedTuple

from sa.errors import notice
from sa.footprint import malloc
from sa.footprint.free_lists import free_memory
from sa.footprint.ledger import Ledger
from sa.footprint.results import MallocArena
from sa.footprint.spans import Spans
from sa.footprint.tables import collector_tables
from sa.hotspot.vm import HotSpot
from sa.oops.loaders import boot_loader_data
from sa.runtime.direct_memory import direct_memory

_NEED_GLIBC = ("malloc", "malloc_free", "arenas")


class Allocated(NamedTuple):
    allocator: str
    arenas: list[MallocArena] | None


def share_out_the_rest(vm: HotSpot, ledger: Ledger, stacks: list[range]) -> Allocated:
    target, allocator, rows = vm.target, "unknown", None
    in_use = Spans.of([])
    readable = ledger.resident & ledger.unowned
    with ledger.or_unknown(*_NEED_GLIBC):
        if arenas := _arenas_at_work(vm):
            allocator = "glibc"
            rows, in_use = _take_arenas(vm, ledger, arenas)
        else:
            allocator = malloc.other_allocator(target)
            whose = "another allocator" if allocator == "unknown" else allocator
            why = f"malloc is {whose}'s, and sa reads only glibc's, so its memory is in `other`"
            notice(why)
            ledger.explain(why, *_NEED_GLIBC)
    # Tables go first, as a bitmap may look like the header of a block.
    with ledger.or_unknown("gc_tables"):
        ledger.give(
            "gc_tables",
            ledger.take(collector_tables(vm, ledger.unowned, readable, stacks, rows is not None)),
        )
    if rows is not None:
        blocks = malloc.mapped_blocks(target, ledger.unowned, ledger.resident)
        rows.append(MallocArena(None, ledger.take(blocks), 0))
        in_use |= blocks
    zeros = ((ledger.unowned if rows is None else in_use) - ledger.resident).size
    left = ledger.take(ledger.unowned)
    if rows is None:
        ledger.give("other", _less_direct_buffers(vm, ledger, left, zeros))
    else:
        ledger.give(
            "malloc", _less_direct_buffers(vm, ledger, sum(it.in_use for it in rows), zeros)
        )
        ledger.give("malloc_free", sum(row.free for row in rows))
        ledger.give("other", left)
    return Allocated(allocator, rows)


def _arenas_at_work(vm: HotSpot) -> list[malloc.Arena]:
    """Empty unless the VM's own objects lie in them: another allocator may come before libc."""
    arenas, sample = malloc.find_arenas(vm.target), boot_loader_data(vm)
    return arenas if any(sample in span for arena in arenas for span in arena.memory) else []


def _take_arenas(
    vm: HotSpot, ledger: Ledger, arenas: list[malloc.Arena]
) -> tuple[list[MallocArena], Spans]:
    """Their rows, and the addresses that are in use."""
    resident, rows, in_use = ledger.resident & ledger.unowned, [], []
    for arena, free in zip(arenas, free_memory(vm.target, arenas), strict=True):
        in_use.append(arena.memory - free)
        sizes = resident.size_within(in_use[-1]), resident.size_within(free)
        rows.append(MallocArena(arena.address, *sizes, arena.is_main))
    ledger.take(Spans.union(arena.memory for arena in arenas))
    return rows, Spans.union(in_use)


def _less_direct_buffers(vm: HotSpot, ledger: Ledger, in_use: int, zeros: int) -> int:
    """Direct buffers come from malloc and are zeroed at once, so every page of them was written.

    `zeros` is how much of malloc's memory in use is not known to be resident.
    """
    with ledger.or_unknown("direct_buffers"):
        direct = direct_memory(vm)
        if ledger.lacks_zeroed:
            in_use += min(direct.size, zeros)
        size = min(direct.size, in_use)
        ledger.give("direct_buffers", size, direct.maximum, direct.buffers)
        return in_use - size
    return in_use
