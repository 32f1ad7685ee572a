"""One side of a comparison, read from a VM part by part."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from sa.diff.results import DiffPart
from sa.errors import (
    Damaged,
    SaError,
    TargetGone,
    give_notices,
    incomplete,
    is_complete,
    withhold_notices,
)
from sa.heap.histogram import histogram
from sa.heap.tally import ClassUsage
from sa.hotspot.flags import Flags, FlagValue
from sa.hotspot.vm import HotSpot
from sa.profiles.decode import method_profiles
from sa.profiles.deopts import MethodDeopts, deopt_history
from sa.profiles.profile import MethodProfile
from sa.runtime.counts import MethodCounts, method_counts, one_look_at_the_code
from sa.stacks.describe import Options
from sa.stacks.dump import thread_dump
from sa.stacks.results import ThreadStack
from sa.target.base import Target
from sa.target.core import Core
from sa.target.process import Process
from sa.target.tracer.sleepers import activity, thread_ids
from sa.why.explain import explain
from sa.why.finding import Finding

T = TypeVar("T")


@dataclass
class VmState:
    """A part is None if `missing` says why."""

    name: str
    identity: tuple[int, int]  # which no two VMs share: the pid, and where libjvm was loaded
    is_masked: bool  # a snapshot without secrets
    time: float | None = None  # of the thread dump, in seconds since 1970
    flags: dict[str, FlagValue] | None = None
    methods: list[MethodCounts] | None = None
    findings: list[Finding] | None = None
    profiles: list[MethodProfile] | None = None
    deopts: list[MethodDeopts] | None = None
    threads: list[ThreadStack] | None = None
    classes: list[ClassUsage] | None = None
    activity: dict[int, bytes] = field(default_factory=dict)  # by tid; it changes as one runs
    missing: dict[DiffPart, str] = field(default_factory=dict)


def why_no_heap(vm: HotSpot) -> str | None:
    is_snapshot = isinstance(vm.target, Core) and vm.target.manifest
    return f"{vm.target.name} is a snapshot, which does not keep the heap" if is_snapshot else None


def read_moment(vm: HotSpot, no_heap: str | None, is_first: bool) -> VmState:
    """`no_heap` is the reason to leave the heap unread, if there is one.

    The heap's pause wakes sleeping threads, so it must not come between the two thread dumps.
    """
    target = vm.target
    header = target.manifest.header if isinstance(target, Core) and target.manifest else None
    is_masked = bool(
        isinstance(target, Core) and target.manifest and (not header or header.left_out)
    )
    name = str(target.pid) if target.is_live else target.name
    moment = VmState(name, (target.pid, vm.libjvm.base), is_masked, header and header.time)
    reader = _Reader(vm, moment)
    if no_heap:
        moment.missing["classes"] = no_heap
    steps = [reader.threads, reader.compilers] + [reader.heap] * (not no_heap)
    if not is_first:
        moment.activity = _activity(target)
    for step in reversed(steps) if is_first else steps:
        step()
    if is_first:
        moment.activity = _activity(target)
    return moment


class _Reader:
    def __init__(self, vm: HotSpot, moment: VmState) -> None:
        self._vm = vm
        self._moment = moment

    def threads(self) -> None:
        self._moment.threads = self._part("threads", lambda: thread_dump(self._vm, Options()))
        if self._vm.target.is_live:
            self._moment.time = time.time()

    def compilers(self) -> None:
        vm, moment, part = self._vm, self._moment, self._part
        moment.flags = part("flags", lambda: {it.name: it.value for it in Flags(vm).search(None)})
        with one_look_at_the_code(vm):
            moment.methods = part("methods", lambda: method_counts(vm))
            moment.findings = part("findings", lambda: explain(vm, None, 0).findings, whole=True)
            moment.profiles = part("receivers", lambda: method_profiles(vm))
            moment.deopts = part("deopts", lambda: deopt_history(vm).methods, whole=True)

    def heap(self) -> None:
        # Garbage comes and goes with each collection, and would hide what grows.
        found = self._part("classes", lambda: histogram(self._vm, live=True), whole=True)
        self._moment.classes = found.classes if found else None

    def _part(self, name: DiffPart, read: Callable[[], T], whole: bool = False) -> T | None:
        """With `whole`, a partial answer is of no use: what it lacks would pass for a change."""
        try:
            with withhold_notices() as notices:
                result = read()
            give_notices(notices)
            if whole and not is_complete(notices):
                raise Damaged("only a part of them can be read")
            return result
        except TargetGone:
            raise
        except SaError as error:
            self._moment.missing[name] = reason = f"in {self._vm.target.name}, {error.cause}"
            incomplete(f"the {name} are not compared: {reason}. {error.remedy}".rstrip())
            return None


def _activity(target: Target) -> dict[int, bytes]:
    if not isinstance(target, Process):
        return {}
    return {target.inner_tid(tid): activity(tid) for tid in thread_ids(target.pid)}
