"""The backedges that C1's code may have counted although they did not happen.

That code counts a backedge, and at every so many asks the VM for better code. If there is OSR code
of a higher tier, the frame goes back to the interpreter, which runs and counts the branch again.
Old VMs also count a conditional branch backwards that is not taken, as when a `do` loop ends.
"""

from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts.profiles import counts_untaken_backedges
from sa.hotspot.tiers import PROFILING_TIER
from sa.hotspot.vm import HotSpot
from sa.oops.bytecodes import instructions
from sa.oops.method import Method
from sa.oops.method_data import Kind, MethodData, profile_layout
from sa.runtime.compiled_code import CompiledCode
from sa.runtime.policy import compilation_policy

_BACKWARDS = 1 << 31  # the sign of a branch's displacement


class Backedges(NamedTuple):
    """What this run added to a method's two counters."""

    early: int  # in its MethodCounters, where tier 2 counts
    late: int  # in its profile, where tier 3 does
    trained: int  # what the profile's counter began with


class Surplus:
    """How many of a method's backedges are in doubt."""

    def __init__(self, vm: HotSpot, code: CompiledCode) -> None:
        self._vm = vm
        self._code = code
        self._policy = compilation_policy(vm)
        self._counts_untaken = counts_untaken_backedges(vm)

    def of(self, method: int, profile: int, counted: Backedges) -> int:
        """For a method with a profile: C1 makes one for all the code that counts."""
        if not (events := self._policy.loop_events):
            return 0
        early, late, trained = counted
        may_have_osr = early + late + trained >= events.first_osr
        if not (may_have_osr or self._counts_untaken):
            return 0
        code = self._code
        may_have_lost_code = bool(code.may_have_hidden([method]))
        at_tier_2 = may_have_lost_code or method in code.at_tier_2
        osr_tiers = code.osr_tiers.get(method, set())
        if may_have_lost_code:
            osr_tiers = osr_tiers | {events.top_tier}
        in_early = in_late = 0
        if may_have_osr and at_tier_2 and osr_tiers - {2}:
            in_early = early // events.tier_2
        if may_have_osr and osr_tiers - {2, PROFILING_TIER}:
            before = max(trained, events.first_osr - 1)
            in_late = max((trained + late) // events.tier_3 - before // events.tier_3, 0)
        if self._counts_untaken and (exits := _exits(self._vm, method, profile)):
            in_early = early if at_tier_2 else 0  # tier 2 keeps no count of the exits
            in_late += sum(exits)
        return in_early + min(in_late, late)


def _exits(vm: HotSpot, method: int, profile: int) -> list[int]:
    """For each conditional branch backwards, how often it was not taken."""
    data = MethodData(vm, profile)
    try:
        cells = data.cells
        starts = profile_layout(vm).starts(cells, 0, data.data_size // 8)
    except Damaged:  # which matters only if there is such a branch
        tests = (it for it in instructions(Method(vm, method).bytecodes) if it.name[:2] == "if")
        if any((it.branch_target or 0) <= it.bci for it in tests):
            raise
        return []
    kinds = profile_layout(vm).kinds
    branches = (cells[at + 2 : at + 4] for at in starts if kinds[cells[at] & 0xFF] == Kind.BRANCH)
    return [untaken for distance, untaken in branches if not distance or distance & _BACKWARDS]
