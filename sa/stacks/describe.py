"""From physical frames to Java frames, with their locks and values."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts import marks
from sa.stacks.capture import ObjectMonitor, ThreadCopy
from sa.stacks.parked import InstanceSearch
from sa.stacks.results import LOCKED, JavaFrame, Lock
from sa.stacks.sites import INTERPRETED, Sites
from sa.stacks.values import FrameContext, FrameValues, frame_values, lock_object
from sa.stacks.walk import Frame


class Options(NamedTuple):
    native: bool = False
    locals: bool = False
    references: bool = False
    parked_virtual: bool = True
    find_instances: InstanceSearch | None = None
    registers: bool = False  # it needs `native`


def may_have_locks(sites: Sites, frame: Frame) -> bool:
    site, monitors = frame.site, sites.layout.monitors
    return site.has_monitors or (
        site.kind == INTERPRETED and frame.pointer(monitors) != frame.fp + monitors
    )


class Describer:
    def __init__(self, sites: Sites, options: Options, copy: ThreadCopy | None = None) -> None:
        self._sites = sites
        self._options = options
        self._copy = copy
        self._thread_address = copy.thread.address if copy and copy.thread else 0
        self._no_locals = () if options.locals else None
        self.problem: str | None = None

    def describe(self, frames: list[Frame]) -> list[tuple[JavaFrame, ...]]:
        """The Java frames that each physical frame stands for."""
        wants_values = self._options.locals or self._options.references
        described, callee = [], None
        for frame in frames:
            site = frame.site
            try:
                has_locks = may_have_locks(self._sites, frame)
                is_plain = not (site.frames and (has_locks or wants_values))
                described.append(site.frames if is_plain else self._with_values(frame, callee))
            except Damaged as error:
                described.append(tuple(it._replace(locals=self._no_locals) for it in site.frames))
                what = f"the locks and values of {site.frames[0]} cannot be read: {error.cause}"
                self.problem = self.problem or what
            callee = frame
        return described

    def _with_values(self, frame: Frame, callee: Frame | None) -> tuple[JavaFrame, ...]:
        values = frame_values(FrameContext(self._sites, self._thread_address, frame, callee))
        options = self._options
        # What a running frame holds may be halfway to its slot.
        has_locals = options.locals and not frame.is_running
        return tuple(
            java._replace(
                locks=tuple(self._held(values, depth) if frame.is_running else values.locks(depth)),
                locals=tuple(values.locals(depth)) if has_locals else self._no_locals,
                references=self._references(values, depth, frame) if options.references else (),
            )
            for depth, java in enumerate(frame.site.frames)
        )

    def _references(self, values: FrameValues, depth: int, frame: Frame) -> tuple[int, ...]:
        found = list(values.references(depth))
        if frame.is_running and not depth and self._copy and self._copy.registers:
            found += values.candidates(self._copy.registers.named.values(), may_be_narrow=True)
        return tuple(dict.fromkeys(filter(None, found)))

    def _held(self, values: FrameValues, depth: int) -> Iterator[Lock]:
        """A running frame's monitors, as far as the objects themselves confirm them."""
        with suppress(Damaged):
            for each in values.monitors(depth):
                if isinstance(each, int) and self._holds(each):
                    yield Lock(LOCKED, lock_object(self._sites.vm, each))

    def _holds(self, address: int) -> bool:
        vm, copy = self._sites.vm, self._copy
        if not (copy and (thread := copy.thread)):
            return False
        if address in copy.lightweight_locks:
            return True
        mark = vm.target.word(address)
        if mark & marks.LOCK_BITS == marks.INFLATED:
            owner = ObjectMonitor(vm, mark - marks.INFLATED).owner
            return owner == thread.address or thread.stack_holds(owner)
        if mark & marks.BIAS_BITS == marks.BIASED:
            return mark & -marks.BIAS_ALIGNMENT == thread.address
        return mark & marks.LOCK_BITS == marks.STACK_LOCKED and thread.stack_holds(mark)
