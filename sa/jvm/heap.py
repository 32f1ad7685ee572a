"""The Java heap."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.heap.histogram import Histogram
    from sa.heap.hprof import HeapDump


class HeapQueries(Basics):
    def histogram(self, live: bool = False) -> Histogram:
        """Instances and bytes by class, largest first, and how full the heap is.

        With `live`, only the objects that a full collection would keep are counted.

        for usage in vm.histogram().classes[:10]:
            print(usage.name, usage.instances, usage.bytes)
        """
        from sa.heap.histogram import histogram

        return histogram(self, live)

    def dump_heap(
        self,
        output: str | os.PathLike[str],
        *,
        live: bool = False,
        compress: bool | None = None,
        force: bool = False,
    ) -> HeapDump:
        """Write an HPROF file, whole or not at all. By default a name in .gz is compressed.

        print(vm.dump_heap("heap.hprof.gz", live=True).objects)
        """
        from sa.heap.hprof import dump_heap

        path = Path(output).expanduser()
        return dump_heap(
            self, path, live, path.suffix == ".gz" if compress is None else compress, force
        )
