"""Watching a live VM for a moment: its samples, its locks and its stops."""

import time
from typing import NamedTuple

from sa.hotspot.vm import HotSpot
from sa.progress import report_progress
from sa.sampling.rates import fitting_sampler, without_losses
from sa.sampling.results import HotInstruction, LockWait, Recording, SampledStack
from sa.sampling.stops import StopMeter, Stops

_SAMPLES_A_SECOND = 500  # of the whole VM
_BETWEEN_LOOKS = 0.005  # seconds
_REST = 5  # a look is followed by at least this many times its duration without one


class Watch(NamedTuple):
    """All that was seen."""

    rate: int
    stacks: list[SampledStack]  # of running, runnable and waiting threads
    locks: list[LockWait]
    stops: Stops
    late_stacks: list[SampledStack]  # of threads while a safepoint waited for them
    instructions: list[HotInstruction]
    cpu: Recording  # of the running threads alone

    @property
    def running(self) -> list[SampledStack]:
        return self.cpu.stacks


def watch(vm: HotSpot, seconds: float) -> Watch:
    return without_losses(vm, lambda: _watch_once(vm, seconds))


def _watch_once(vm: HotSpot, seconds: float) -> tuple[Watch, Recording]:
    """What was seen, and a recording that has the totals of its samples.

    Samples have no time of their own, so the recording is cut where a safepoint is pending.
    """
    parts: list[tuple[Recording, frozenset[str]]] = []
    with fitting_sampler(vm, _SAMPLES_A_SECOND, wall=True) as sampler:
        meter, deadline = StopMeter(vm), time.monotonic() + seconds
        earlier = late = frozenset[str]()
        nap = _BETWEEN_LOOKS
        while (left := deadline - time.monotonic()) > 0:
            report_progress("Watching", int(100 * (1 - left / seconds)), 100)
            sampler.run(min(nap, left))
            clock = time.thread_time()
            meter.look()
            nap = max(_BETWEEN_LOOKS, _REST * (time.thread_time() - clock))
            if (lasting := earlier & meter.awaited) != late:
                parts.append((sampler.drain(), late))
                late = lasting
            earlier = meter.awaited
        report_progress("Watching", 100, 100)
        stops = meter.take()
    parts.append((last := sampler.drain(), late))
    recordings = [recording for recording, _ in parts]
    totals = last._replace(
        samples=sum(each.samples for each in recordings),
        broken=sum(each.broken for each in recordings),
        lost=sum(each.lost for each in recordings),
    )
    seen = Watch(
        last.rate,
        [stack for recording in recordings for stack in recording.stacks],
        [lock for recording in recordings for lock in recording.locks],
        stops,
        [stack for part, names in parts for stack in part.stacks if stack.thread in names],
        [each for recording in recordings for each in recording.instructions],
        _of_running_threads(recordings),
    )
    return seen, totals


def _of_running_threads(parts: list[Recording]) -> Recording:
    stacks = [stack for part in parts for stack in part.stacks if stack.state == "running"]
    return parts[-1]._replace(
        seconds=sum(part.seconds for part in parts),
        is_wall=False,
        samples=sum(each.hits for each in stacks),
        broken=sum(each.hits for each in stacks if each.ending == "broken"),
        cut=sum(each.hits for each in stacks if each.ending == "cut"),
        lost=sum(part.lost for part in parts),
        cpu_seconds=sum(part.cpu_seconds for part in parts),
        is_thinned=any(part.is_thinned for part in parts),
        stacks=sorted(stacks, key=lambda each: -each.hits),
        instructions=[],
        locks=[],
    )
