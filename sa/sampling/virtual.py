"""What lies above a return barrier: a virtual thread's older frames, and then its carrier's.

The older frames are in the heap, which a sample does not copy. They are read a moment later, and
only believed if the carrier's stack still has the same barrier and entry frame above it, and if the
newest of them calls the oldest frame of the sample.
"""

from contextlib import suppress
from functools import cached_property

from sa.errors import Damaged, withhold_notices
from sa.oops.bytecodes import instruction_at
from sa.oops.klass import InstanceKlass
from sa.oops.loaders import loaded_classes
from sa.oops.objects import JavaObject
from sa.runtime.java_thread import JavaThread
from sa.sampling.results import SampledFrame
from sa.sampling.threads import between_collections
from sa.stacks.continuations import Continuation, copy_continuation
from sa.stacks.results import JavaFrame
from sa.stacks.sites import Sites
from sa.stacks.walk import Frame, Walker
from sa.target.stack import Stack

_ENTRY = 64  # bytes above a barrier, which name the continuation


class VirtualFrames:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._vm = sites.vm

    def of_carrier(self, walker: Walker, stack: Stack, barrier_sp: int) -> Frame:
        """The newest of its own frames."""
        if not (klass := self._continuation_class):
            raise Damaged("a frame returns to where no call is")
        return next(Continuation(klass, []).carrier_frames(self._sites, walker, stack, barrier_sp))

    def in_heap(
        self, walker: Walker, carrier: int, stack: Stack, barrier_sp: int, callee: SampledFrame
    ) -> list[Frame] | None:
        """None if the virtual thread has moved on since the sample."""
        vm, at = self._vm, barrier_sp - 8 - stack.low

        def read() -> Continuation | None:
            thread = JavaObject(vm, JavaThread(vm, carrier).mounted_address)
            continuation = copy_continuation(thread)
            is_same = vm.target.read(stack.low + at, _ENTRY) == stack.data[at : at + _ENTRY]
            return continuation if is_same else None

        with suppress(Damaged):
            if carrier and (continuation := between_collections(vm, read)):
                frames = list(continuation.frames(walker))
                if (
                    frames
                    and frames[0].site.frames
                    and self._calls(frames[0].site.frames[0], callee)
                ):
                    return frames
        return None

    def _calls(self, caller: JavaFrame, callee: SampledFrame) -> bool:
        method = self._sites.method(caller.method.address)
        call = instruction_at(method.bytecodes, caller.bci or 0)
        index = call.name.startswith("invoke") and call.pool_index(method.constants)
        return bool(index) and method.constants.member(index or 0).name == callee.name

    @cached_property
    def _continuation_class(self) -> InstanceKlass | None:
        if not JavaThread.has(self._vm, JavaThread._virtual_thread):
            return None
        with withhold_notices():
            classes = loaded_classes(self._vm)
        return next((each for each in classes if each.name == "jdk.internal.vm.Continuation"), None)
