"""A sampler for a short look, whose rate suits how busy the VM is."""

import os
from collections.abc import Callable
from typing import TypeVar

from sa.hotspot.vm import HotSpot
from sa.sampling.results import Recording
from sa.sampling.sampler import DEFAULT_RATE, StackSampler, has_lost_many, warn_of_losses
from sa.target.steady import until_steady
from sa.target.tracer.calls import state_of
from sa.target.tracer.sleepers import thread_ids

T = TypeVar("T")
_LEAST_RATE = 20


def fitting_sampler(vm: HotSpot, samples_a_second: int, *, wall: bool = False) -> StackSampler:
    """It takes about that many samples in all, from a VM with one busy thread or with a hundred.

    Threads that must be interrupted for their samples are stopped no more often than by `record`.
    """
    rate = max(samples_a_second // _busy_processors(vm), _LEAST_RATE)
    return StackSampler(vm, rate, wall=wall, interrupt_rate=DEFAULT_RATE)


def without_losses(vm: HotSpot, look: Callable[[], tuple[T, Recording]]) -> T:
    """What `look` finds. It gets a second try if its recording has lost many samples."""
    found, recording = until_steady(
        vm.target, look, lambda it: not has_lost_many(it[1]), attempts=2
    )
    warn_of_losses(recording)
    return found


def _busy_processors(vm: HotSpot) -> int:
    if not vm.target.is_live:
        return 1
    awake = sum(state_of(tid) == "R" for tid in thread_ids(vm.target.pid))
    return max(min(awake, os.cpu_count() or 1), 1)
