"""Who owns the memory of the whole process."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.footprint.results import Footprint


class FootprintQueries(Basics):
    def footprint(self) -> Footprint:
        """The resident memory by owner. It never pauses the VM, and makes no page resident.

        found = vm.footprint()
        print(found.resident, found.owner("malloc_free").resident, found.findings)
        """
        from sa.footprint.account import footprint

        return footprint(self)
