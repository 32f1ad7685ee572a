"""Where the processor time of each interval went."""

import weakref
from collections import Counter
from itertools import dropwhile

from sa.errors import SaError, TargetGone, notice
from sa.hotspot.vm import HotSpot
from sa.sampling.results import ThreadKind
from sa.sampling.sampler import StackSampler, warn_of_losses
from sa.sampling.summary import method_times
from sa.top.samples import MethodShare, SampledTime


def start_stacks(vm: HotSpot, rate: int, owner: object) -> StackSampler | None:
    """It samples for as long as `owner` lives. None if the VM cannot be sampled."""
    try:
        stacks = StackSampler(vm, rate)
    except TargetGone:
        raise
    except SaError as error:
        notice(f"there are counts but no sampled time: {error.cause}")
        return None
    weakref.finalize(owner, stacks.stop)
    return stacks


def sampled_time(stacks: StackSampler) -> SampledTime:
    """Time in stubs and in the VM is booked on the Java method that called them."""
    recording = stacks.drain()
    warn_of_losses(recording)
    kinds: Counter[ThreadKind] = Counter()
    in_java = []
    for stack in recording.stacks:
        kinds[stack.thread_kind] += stack.hits
        if frames := tuple(dropwhile(lambda frame: not frame.method, stack.frames)):
            in_java.append(stack._replace(frames=frames))
    whole = max(recording.samples, 1)
    return SampledTime(
        recording.samples,
        {kind: hits / whole for kind, hits in kinds.most_common()},
        [
            MethodShare(
                each.method, each.own / whole, each.total / whole, each.tier or 0, each.line
            )
            for each in method_times(in_java)
            if each.method
        ],
    )
