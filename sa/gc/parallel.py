"""The Parallel collector: three young spaces and an old one."""

from collections.abc import Iterator

from sa.gc.collector import Collector, Region


class Parallel(Collector):
    def _regions(self) -> Iterator[Region]:
        young = self._member(self.address, "ParallelScavengeHeap::_young_gen")
        old = self._member(self.address, "ParallelScavengeHeap::_old_gen")
        yield from self._young_spaces("PSYoungGen", young, "MutableSpace")
        yield self._space("MutableSpace", self._member(old, "PSOldGen::_object_space"), "old")


open_collector = Parallel
