"""Recording until there is enough, however loaded the machine is."""

import time
from contextlib import suppress

import psutil

from tests.harness.cli import sa_json
from tests.harness.java import TIMEOUT
from tests.harness.seccomp import forbid_perf_events

SAMPLERS = {"perf_events": {}, "interrupts": {"preexec_fn": forbid_perf_events}}


def recorded(pid, sampler, is_enough, *options):
    """The stacks of as many runs of the command as it takes."""
    stacks, deadline = [], time.monotonic() + TIMEOUT
    while not (stacks and is_enough(stacks)) and time.monotonic() < deadline:
        answer = sa_json("record", pid, *options, status=None, **SAMPLERS[sampler])
        assert answer["sampler"] == sampler
        assert answer["samples"] == sum(stack["count"] for stack in answer["stacks"])
        is_told = any("thread is interrupted" in warning for warning in answer["warnings"])
        assert is_told == (sampler == "interrupts")
        stacks += answer["stacks"]
    return stacks


def drained(sampler, is_enough):
    """The stacks that a started sampler gives, until they are enough."""
    stacks, deadline = [], time.monotonic() + TIMEOUT
    with sampler:
        while not is_enough(stacks):
            assert time.monotonic() < deadline, [names(stack)[:8] for stack in stacks[:20]]
            sampler.run(0.2)
            stacks += sampler.drain().stacks
    return stacks


def touch_stacks(pid):
    """Map every page of them. A sample in a thread's first use of a page has no stack."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for each in psutil.Process(pid).memory_maps(grouped=False):
            if (each.path, each.perms) == ("[anon]", "rw-p") and each.size <= 8 << 20:
                memory.seek(int(each.addr.partition("-")[0], 16))
                with suppress(OSError):  # it has gone
                    memory.read(each.size)


def names(stack):
    return [frame.name for frame in stack.frames if frame.kind != "kernel"]


def hits(stacks):
    return sum(stack.hits for stack in stacks)


def of_thread(stacks, name):
    return [stack for stack in stacks if stack.thread == name]
