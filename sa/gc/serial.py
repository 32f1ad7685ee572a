"""The Serial collector: three young spaces and an old one."""

from collections.abc import Iterator

from sa.gc.collector import Collector, Region


class Serial(Collector):
    def _regions(self) -> Iterator[Region]:
        young, old = self._generations()
        yield from self._young_spaces("DefNewGeneration", young, "ContiguousSpace")
        yield self._old_space(old)

    def _old_space(self, generation: int) -> Region:
        space = self._member(generation, "TenuredGeneration::_the_space")
        return self._space("ContiguousSpace", space, "old")

    def _generations(self) -> tuple[int, ...]:
        if both := self.vm.types.find("GenCollectedHeap::_gens"):
            return self.vm.target.array(self.address + both.offset, "Q", 2)
        return tuple(
            self._member(self.address, f"SerialHeap::{name}", f"GenCollectedHeap::{name}")
            for name in ("_young_gen", "_old_gen")
        )


open_collector = Serial
