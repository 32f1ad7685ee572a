"""Small cores."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.snapshot.take import Snapshot


class SnapshotQueries(Basics):
    def snapshot(
        self, output: str | os.PathLike[str], *, force: bool = False, secrets: bool = False
    ) -> Snapshot:
        """Write a small compressed core that answers, with no JDK, all that needs no Java heap.

        What may be a password is masked, unless `secrets` is given. A name that ends in .zst, .xz
        or .lz4 picks that compression, and any other gzip.

        with sa.open_core(vm.snapshot("incident.core.gz").path) as copy:
            print(copy.methods()[0])
        """
        from sa.snapshot.take import take_snapshot

        return take_snapshot(self, Path(output).expanduser(), force, secrets)
