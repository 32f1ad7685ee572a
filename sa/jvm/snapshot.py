"""Small cores."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, cast

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.jvm import Jvm
    from sa.snapshot.record import Snapshot


class SnapshotQueries(Basics):
    def snapshot(self, output: str | os.PathLike[str], *, force: bool = False) -> Snapshot:
        """Write a small compressed core on which the JIT queries and `threads` work with no JDK.

        It holds neither the environment nor the bulk of the Java heap. A name that ends in .zst,
        .xz or .lz4 picks that compression, and any other gzip.

        with sa.open_core(vm.snapshot("incident.core.gz").path) as copy:
            print(copy.methods()[0])
        """
        from sa.snapshot.record import take_snapshot

        return take_snapshot(cast("Jvm", self), Path(output).expanduser(), force)
