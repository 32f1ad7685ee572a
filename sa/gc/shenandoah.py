"""Shenandoah: equal regions, whose objects move while the program runs."""

from collections.abc import Callable, Hashable, Iterator
from functools import cached_property

from sa.errors import bounded, salvage
from sa.gc.collector import CONTINUED, MAX_REGIONS, Collector, Region, RegionKind
from sa.hotspot.layouts.collections import phase_counters
from sa.hotspot.layouts.marks import FORWARDED
from sa.hotspot.vm import VmRecord
from sa.types import integer

EVACUATING: RegionKind = "evacuating"
_KINDS: dict[str, RegionKind | None] = {
    "empty_committed": "free",
    "trash": "free",
    "humongous_start": "humongous",
    "pinned_humongous_start": "humongous",
    "humongous_cont": CONTINUED,
    "cset": EVACUATING,
    "pinned_cset": EVACUATING,
    "empty_uncommitted": None,
}
_PHASES = 1  # the number of its collector in the performance counters


class _Region(VmRecord, ctype="ShenandoahHeapRegion"):
    bottom = integer("_bottom")
    top = integer("_top")
    end = integer("_end")
    state = integer("_state")


class Shenandoah(Collector):
    moves_concurrently = True

    def resolve(self, reference: int, thread: int = 0, sp: int = 0) -> int:
        """An object's present address, which the mark word of an old copy holds."""
        mark = self.vm.target.word(reference)
        return mark - FORWARDED if mark & FORWARDED == FORWARDED < mark else reference

    def epoch(self) -> Hashable:
        """The counts of its phases too, since CollectedHeap does not count its collections."""
        return super().epoch(), *map(self.vm.target.word, self._phase_counters)

    def watch(self) -> Callable[[], bool]:
        is_same_epoch = super().watch()
        if self._phase_counters:
            return is_same_epoch
        before = list(self._regions())
        return lambda: is_same_epoch() and self._was_none_emptied(before)

    def _was_none_emptied(self, before: list[Region]) -> bool:
        now = {each.start: each for each in self._regions()}
        return all(
            (new := now.get(old.start))
            and old.top <= new.top
            and (old.kind != EVACUATING or new.kind == EVACUATING)
            for old in before
            if old.kind != "free"
        )

    @cached_property
    def _phase_counters(self) -> list[int]:
        return phase_counters(self.vm, _PHASES)

    def _regions(self) -> Iterator[Region]:
        vm = self.vm
        kinds = {vm.types.constant(f"ShenandoahHeapRegion::_{x}"): _KINDS[x] for x in _KINDS}
        count = self._member(self.address, "ShenandoahHeap::_num_regions")
        table = self._member(self.address, "ShenandoahHeap::_regions")
        pointers = vm.target.array(table, "Q", bounded(count, MAX_REGIONS, "Shenandoah's size"))
        for index, region in enumerate(_Region.read_together(vm, pointers)):
            with salvage(f"Shenandoah's region {index}"):
                if kind := kinds.get(region.state, "regular"):
                    top = region.bottom if kind == "free" else region.top
                    yield Region(region.bottom, top, region.end, kind)


open_collector = Shenandoah
