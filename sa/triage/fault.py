"""A crash, cut down to what tells it from another."""

from sa.ci.fault import Fault
from sa.hotspot.layouts.fatal_error import fatal_error
from sa.hotspot.vm import HotSpot
from sa.stacks.results import NativeFrame
from sa.triage.crash import describe_crash


def fault_of(vm: HotSpot) -> Fault:
    crash = describe_crash(vm, fatal_error(vm))
    if crash.signal is None:
        return Fault(None, crash.message and crash.message.partition("\n")[0], crash.source)
    for frame in crash.frames:
        if isinstance(frame, NativeFrame) and frame.library == vm.libjvm.name:
            return Fault(crash.signal, function=frame.symbol, offset=frame.library_offset)
    return Fault(crash.signal)
