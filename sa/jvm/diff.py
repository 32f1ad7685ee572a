"""Two moments compared."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from sa.errors import SaError, Unsupported, notice
from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.diff.results import Diff


class DiffQueries(Basics):
    def diff(self, after: Basics | None = None, *, seconds: float = 0, heap: bool = True) -> Diff:
        """What changed from this VM to `after`, or in this running VM within some `seconds`.

        Each live side is paused for a thread dump and, with `heap`, for a copy of its heap.

        for growth in vm.diff(seconds=0.5).classes[:5]:
            print(growth.name, growth.instances, growth.bytes)
        """
        from sa.diff.compare import compare
        from sa.diff.moment import read_moment, why_no_heap

        later = self if after is None else comparable(after)
        if not seconds >= 0:
            raise SaError(f"a VM cannot be watched for {seconds} seconds", "Ask for 0 or more.")
        if (after is None or seconds) and not later.target.is_running:
            raise Unsupported(f"no time passes in {later.target.name}", "Compare it with another.")
        unkept = why_no_heap(self) or why_no_heap(later) if heap else None
        if unkept:
            notice(f"the classes are not compared: {unkept}")
        no_heap = unkept if heap else "the heap was not asked for"
        first = read_moment(self, no_heap, is_first=True)
        time.sleep(seconds)
        return compare(first, read_moment(later, no_heap, is_first=False))


def comparable(vm: object) -> DiffQueries:
    """That VM, unless it is of a kind that cannot be compared."""
    if not isinstance(vm, DiffQueries):
        raise Unsupported("only two HotSpot JVMs can be compared", "Give two of those.")
    return vm
