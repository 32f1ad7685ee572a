"""What lies above a return barrier: a virtual thread's older frames, and then its carrier's.

The older frames are in the heap, which a sample does not copy. They are read a moment later, and
only believed if the carrier's stack still has the same barrier and entry frame above it, and if the
newest of them calls the oldest frame of the sample.
"""

import time
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from sa.errors import Damaged, withhold_notices
from sa.oops.bytecodes import instruction_at
from sa.oops.klass import InstanceKlass
from sa.oops.loaders import loaded_classes
from sa.oops.method_names import MethodName
from sa.oops.objects import JavaObject
from sa.runtime.java_thread import JavaThread
from sa.sampling.labels import Labels
from sa.sampling.results import SampledFrame
from sa.sampling.threads import between_collections
from sa.stacks.continuations import Continuation, copy_continuation
from sa.stacks.results import JavaFrame
from sa.stacks.sites import Sites
from sa.stacks.walk import Frame, Walker
from sa.target.stack import Stack

_ENTRY = 64  # bytes above a barrier, which name the continuation
_FRESH_FOR = 0.02  # seconds


class _Mount(NamedTuple):
    """What a stack says of the virtual thread on it."""

    barrier_sp: int
    entry: bytes
    callee: MethodName | None  # of its oldest frame there


class _Reading(NamedTuple):
    mount: _Mount
    labels: list[int]
    time: float


class VirtualFrames:
    def __init__(self, sites: Sites, labels: Labels) -> None:
        self._labels = labels
        self._last_read: dict[int, _Reading] = {}  # by carrier
        self._sites = sites
        self._vm = sites.vm

    def of_carrier(self, walker: Walker, stack: Stack, barrier_sp: int) -> Frame:
        """The newest of its own frames."""
        if not (klass := self._continuation_class):
            raise Damaged("a frame returns to where no call is")
        return next(Continuation(klass, []).carrier_frames(self._sites, walker, stack, barrier_sp))

    def in_heap(
        self, walker: Walker, carrier: int, stack: Stack, barrier_sp: int, callee: SampledFrame
    ) -> list[int] | None:
        """Their labels. None if the virtual thread has moved on since the sample."""
        at = barrier_sp - 8 - stack.low
        mount = _Mount(barrier_sp, stack.data[at : at + _ENTRY], callee.method)
        last, now = self._last_read.get(carrier), time.monotonic()
        if last and last.mount == mount and now < last.time + _FRESH_FOR:
            return last.labels
        with suppress(Damaged):
            if carrier and (frames := self._read(walker, carrier, mount)):
                labels = [self._labels.of_site(frame.site, frame.pc) for frame in frames]
                last = self._last_read[carrier] = _Reading(mount, labels, now)
        # A collection hides them for a while, and then changes the entry frame.
        return last.labels if last and last.mount == mount else None

    def _read(self, walker: Walker, carrier: int, mount: _Mount) -> list[Frame]:
        vm = self._vm

        def copy() -> Continuation | None:
            if vm.target.read(mount.barrier_sp - 8, _ENTRY) != mount.entry:
                return None
            continuation = copy_continuation(
                JavaObject(vm, JavaThread(vm, carrier).mounted_address)
            )
            is_same = vm.target.read(mount.barrier_sp - 8, _ENTRY) == mount.entry
            return continuation if is_same else None

        continuation = between_collections(vm, copy)
        frames = list(continuation.frames(walker)) if continuation else []
        newest = frames[0].site.frames if frames else ()
        return frames if newest and mount.callee and self._calls(newest[0], mount.callee) else []

    def _calls(self, caller: JavaFrame, callee: MethodName) -> bool:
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
