"""Catching running threads one at a time, each only for as long as it takes to copy its stack."""

import os
from collections.abc import Callable

from sa.target.tracer.calls import MACHINE, call_of, state_of
from sa.target.tracer.ptrace import Refused, Tracees
from sa.target.tracer.sleepers import HAS_SCHEDSTAT, activity

_STACK = 1 << 16  # bytes
_SP_AT = 8 * {"x86_64": 19, "aarch64": 31}.get(MACHINE, 1)  # among the raw registers

# By thread: its raw registers, its stack, and whether it waited for a processor in a system call.
Caught = dict[int, tuple[bytes, bytes, bool]]


def interrupt(tids: list[int], tick: Callable[[], None]) -> Caught:
    """Those that still run. The calling thread must end afterwards, which frees the others."""
    caught: Caught = {}
    for tid in tids:
        tracees = Tracees(tick)
        try:
            memory = os.open(f"/proc/{tid}/mem", os.O_RDONLY)
        except OSError:
            continue
        try:
            turns = activity(tid).split()[-1:]
            is_running = tracees.seize([tid]) and state_of(tid) == "R"
            if is_running and (registers := tracees.stop([tid]).get(tid)):
                sp = int.from_bytes(registers[_SP_AT : _SP_AT + 8], "little")
                was_queued = HAS_SCHEDSTAT and activity(tid).split()[-1:] != turns
                stack = os.pread(memory, _STACK, sp)
                caught[tid] = registers, stack, was_queued and call_of(tid) is not None
        except (OSError, OverflowError):  # its stack pointer is in no mapping
            pass
        except Refused:
            if not caught:
                raise
        finally:
            tracees.release()
            os.close(memory)
    return caught
