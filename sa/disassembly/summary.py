"""What an nmethod's code is: its vectors, allocations, real calls and loops without a poll."""

import re
from collections.abc import Sequence
from contextlib import suppress

from sa.code.blob import NMethod
from sa.code.loops import loops_between
from sa.code.machine import Effect
from sa.code.machine.traits import is_poll, vector_widths
from sa.disassembly.results import Allocation, CodeLine, CodeSummary, JavaCall, PollFreeLoop
from sa.errors import Damaged
from sa.hotspot.tiers import C2_TIER
from sa.hotspot.vm import HotSpot
from sa.oops.allocations import allocated_at
from sa.oops.method import Method

ALLOCATING_STUB = re.compile(r"new_?(instance|(type_|object_|multi_)?array)|multianewarray", re.I)


def summarize(
    nmethod: NMethod, effects: Sequence[Effect], lines: Sequence[CodeLine]
) -> CodeSummary:
    """`effects` and `lines` are those of its instructions, without the stubs."""
    vm, arch = nmethod.vm, nmethod.vm.target.arch
    calls = [
        line for effect, line in zip(effects, lines, strict=True) if effect.is_call and line.scopes
    ]
    stops = {line.address for line in calls}
    stops.update(line.address for line in lines if is_poll(arch, line.text))
    loops = loops_between(effects, stops, {line.address for line in lines if line.label})
    in_loops = {effect.instruction.address for loop in loops for effect in loop}
    widths = list(vector_widths(arch, (effect.instruction for effect in effects), in_loops))
    return CodeSummary(
        max(widths, default=0),
        len(widths),
        [
            _allocation(vm, it)
            for it in calls
            if not it.dispatch and ALLOCATING_STUB.search(it.comment or "")
        ],
        [JavaCall(line.scopes[0], line.address, line.dispatch) for line in calls if line.dispatch],
        [PollFreeLoop(it[0].instruction.address, it[-1].instruction.end, len(it)) for it in loops],
        _loop_limit(vm) if nmethod.tier == C2_TIER else None,
    )


def _allocation(vm: HotSpot, line: CodeLine) -> Allocation:
    place, allocates = line.scopes[0], None
    with suppress(Damaged):
        allocates = allocated_at(Method(vm, place.method.address), place.bci)
    return Allocation(place, line.address, allocates)


def _loop_limit(vm: HotSpot) -> int | None:
    limit = vm.flags.get("LoopStripMiningIter")
    is_on = vm.flags.get("UseCountedLoopSafepoints") and not vm.flags.get("UseJVMCICompiler")
    return (max(limit, 1) if isinstance(limit, int) else 1) if is_on else None
