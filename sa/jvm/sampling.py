"""Where a live VM spends its time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.sampling.results import Recording
    from sa.sampling.sampler import StackSampler


class SamplingQueries(Basics):
    def record(self, seconds: float = 10, *, rate: int = 100, wall: bool = False) -> Recording:
        """Sample the stacks of the running threads, `rate` times for each second that they run.

        `wall` also counts the time that Java threads wait, and sums it by lock. With 0 seconds it
        goes on for ever. Ctrl-C or the VM's exit ends it with what there is, as `ended_by` tells.

        for stack in vm.record(0.5).stacks[:5]:
            print(stack.hits, stack.thread, [frame.name for frame in stack.frames[:3]])
        """
        from sa.sampling.sampler import record

        return record(self, seconds, rate, wall)

    def start_sampling(self, *, rate: int = 100, wall: bool = False) -> StackSampler:
        """Start to sample, for a caller that wants a recording for each interval.

        with vm.start_sampling() as sampler:
            for _ in range(2):
                sampler.run(0.2)
                print(sampler.drain().samples)
        """
        from sa.sampling.sampler import StackSampler

        return StackSampler(self, rate, wall=wall)
