"""The Java heap."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.heap.histogram import Histogram


class HeapQueries(Basics):
    def histogram(self, live: bool = False) -> Histogram:
        """Instances and bytes by class, largest first, and how full the heap is.

        With `live`, only the objects that a full collection would keep are counted.

        for usage in vm.histogram().classes[:10]:
            print(usage.name, usage.instances, usage.bytes)
        """
        from sa.heap.histogram import histogram

        return histogram(self, live)
