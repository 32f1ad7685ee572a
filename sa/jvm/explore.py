"""Looking around: addresses, types and live samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.monitor.sampler import Sampler


class ExploreQueries(Basics):
    def sampler(self) -> Sampler:
        """Start measuring rates in a live VM, as `sa top` does. It never pauses the VM.

        sampler = vm.sampler()
        time.sleep(1)
        for each in sampler.sample().methods[:10]:
            print(each.method, each.calls, each.loops)
        """
        from sa.monitor.sampler import Sampler

        return Sampler(self)
