"""How the VM stores a count of calls or loops."""

from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.method import MethodCounters
from sa.types import per_vm


class CounterBits(NamedTuple):
    """The flags below the count in an InvocationCounter."""

    shift: int
    carry: int  # set once the counter has overflowed, or was cut back


@per_vm
def counter_bits(vm: HotSpot) -> CounterBits:
    shift = vm.types.constant("InvocationCounter::count_shift")
    if not 0 < shift < 8:
        raise Damaged(f"the VM's table gives counters {shift} flag bits")
    return CounterBits(shift, 1 << shift - 1)


@per_vm
def keeps_calls_apart(vm: HotSpot) -> bool:
    """Without tiers, older VMs overwrite the invocation counter and keep the true count apart."""
    return bool(
        not vm.flags.get("TieredCompilation")
        and vm.flags.get("ProfileInterpreter")
        and MethodCounters.has(vm, MethodCounters.interpreter_invocation_count)
    )
