"""Epsilon, which fills one space and never collects."""

from collections.abc import Iterator

from sa.gc.collector import Collector, Region


class Epsilon(Collector):
    def _regions(self) -> Iterator[Region]:
        space = self._member(self.address, "EpsilonHeap::_space")
        yield self._space("ContiguousSpace", space, "heap")


open_collector = Epsilon
