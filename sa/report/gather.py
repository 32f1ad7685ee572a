"""Everything that a report shows, gathered part by part."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from sa.code.compiled import compiled_methods
from sa.code.occupancy import heap_occupancy
from sa.errors import (
    Notice,
    SaError,
    collect_notices,
    distinct_messages,
    incomplete,
    is_complete,
)
from sa.footprint.account import footprint
from sa.heap.search import instances_of
from sa.hotspot.tiers import C2_TIER
from sa.hotspot.vm import HotSpot
from sa.oops.search import find_methods
from sa.profiles.deopts import deopt_history
from sa.progress import report_progress
from sa.report import masks
from sa.report.events import with_owners
from sa.report.heap import counted_heap, retained_heap
from sa.report.notable import notable_methods
from sa.report.results import Report
from sa.runtime.counts import method_counts, one_look_at_the_code
from sa.runtime.properties import system_properties
from sa.secrets.policy import Policy
from sa.stacks.describe import Options
from sa.stacks.dump import raw_dump
from sa.stacks.results import JavaFrame
from sa.target.core import Core
from sa.triage.hangs.diagnose import diagnose
from sa.triage.info import vm_info
from sa.why.explain import explain

T = TypeVar("T")
_JOB = "Gathering the report"
_PARTS = {
    "footprint": "the footprint",
    "info": "the description of the VM",
    "threads": "the thread dump",
    "diagnoses": "the search for hangs",
    "properties": "the list of system properties",
    "histogram": "the heap histogram",
    "leaks": "the list of holders",
    "findings": "the list of findings",
    "methods": "the method table",
    "deopts": "the deoptimization history",
    "nmethods": "the list of compiled code",
    "code_heaps": "the occupancy of the code cache",
    "notable": "every control-flow graph",
}
_SMALL_HEAP = 2_000_000  # objects, whose holders take a few seconds


def gather_report(
    vm: HotSpot,
    pattern: str | None,
    *,
    secrets: bool,
    with_histogram: bool,
    with_holders: bool | None,
    seconds: float,
) -> Report:
    if not seconds >= 0:
        raise SaError(f"a VM cannot be watched for {seconds} seconds", "Ask for 0 or more.")
    wanted = {each.address for each in find_methods(vm, pattern)} if pattern is not None else set()
    target, policy = vm.target, Policy(vm, secrets)
    typed = str(target.pid) if target.is_live else target.name
    report = Report(Path(typed).name, target.is_live, secrets, datetime.now(UTC))
    report.typed_target = "CORE" if typed.startswith("/dev/fd/") else typed  # a pipe, now gone
    with collect_notices() as notices:
        parts = _Parts(vm, report, policy, notices)
        parts.read_state(may_search_heap=with_histogram)
        parts.read_heap(with_histogram, with_holders)  # next, as it has the rest of the locks
        # A watch must see the code that was compiled meanwhile.
        with nullcontext() if seconds and target.is_running else one_look_at_the_code(vm):
            parts.read_findings(seconds)
            with one_look_at_the_code(vm):
                parts.read_code(wanted)
    report_progress(_JOB, 1, 1)
    report.warnings = [policy.name(each) for each in distinct_messages(notices)]
    report.left_out = policy.left_out
    report.is_complete = is_complete(notices)
    for notice in notices:  # the caller must hear of them too
        warnings.warn(notice, stacklevel=3)
    return report


class _Parts:
    """Fills a report. A part that cannot be read costs only itself."""

    def __init__(self, vm: HotSpot, report: Report, policy: Policy, notices: list[Notice]) -> None:
        self._vm, self._report, self._policy, self._notices = vm, report, policy, notices

    def read_state(self, may_search_heap: bool) -> None:
        """The footprint comes first, since reading the rest may make pages resident."""
        vm, report, policy, read = self._vm, self._report, self._policy, self._read
        if not (isinstance(vm.target, Core) and vm.target.manifest):  # a snapshot has none
            report.footprint = read("footprint", lambda: masks.footprint(footprint(vm), policy))
        report.info = read("info", lambda: masks.info(vm_info(vm), policy))
        options = Options(find_instances=instances_of if may_search_heap else None)
        if dump := read("threads", lambda: raw_dump(vm, options)):
            report.threads = masks.threads(dump.threads, policy)
            if found := read("diagnoses", lambda: diagnose(vm, dump)):
                report.diagnoses = [masks.diagnosis(each, policy) for each in found.diagnoses]
                report.unchecked = {kind: policy.name(why) for kind, why in found.unchecked.items()}
        if policy.allows("system properties"):
            report.properties = read("properties", lambda: system_properties(vm, None))

    def read_findings(self, seconds: float) -> None:
        report, policy = self._report, self._policy
        if found := self._read("findings", lambda: explain(self._vm, None, seconds)):
            report.findings = [masks.finding(it, policy) for it in found.findings + found.dormant]
            report.dormant = len(found.dormant)
            report.recording = found.recording and masks.recording(found.recording, policy)

    def read_code(self, wanted: set[int]) -> None:
        vm, report, read = self._vm, self._report, self._read
        methods = report.methods = read("methods", lambda: method_counts(vm))
        history = read("deopts", lambda: deopt_history(vm))
        report.nmethods = read("nmethods", lambda: compiled_methods(vm))
        report.deopts = history and with_owners(vm, history, methods or [], report.nmethods or [])
        report.code_heaps = read("code_heaps", lambda: heap_occupancy(vm))
        report.notable = read(
            "notable", lambda: notable_methods(vm, methods or [], wanted, _suspects(report))
        )

    def read_heap(self, with_histogram: bool, with_holders: bool | None) -> None:
        vm, report = self._vm, self._report
        # A live VM's heap is read once. A core's histogram can have the garbage at no cost.
        is_copied = bool(with_holders) and (vm.target.is_live or not with_histogram)
        copied = self._read("leaks", lambda: retained_heap(vm)) if is_copied else None
        parts = copied
        if with_histogram and not copied:
            parts = self._read("histogram", lambda: counted_heap(vm))
        elif "leaks" in report.partial:
            report.partial.add("histogram")
        if parts:
            report.histogram = parts.histogram if with_histogram else None
            report.owned_locks = parts.owned_locks
        found = copied and copied.leaks
        if not is_copied and (_are_holders_due(report) if with_holders is None else with_holders):
            from sa.heap.leaks import leaks  # it loads scipy

            found = self._read("leaks", lambda: leaks(vm, 0))
        report.leaks = masks.leaks(found, self._policy) if found else None

    def _read(self, part: str, read: Callable[[], T]) -> T | None:
        report_progress(_JOB, list(_PARTS).index(part), len(_PARTS))
        earlier = len(self._notices)
        try:
            found = read()
        except SaError as error:
            incomplete(message := f"{_PARTS[part]} is missing: {error}")
            self._report.missing[part] = self._policy.name(message)
            return None
        if not is_complete(self._notices[earlier:]):
            self._report.partial.add(part)
        return found


def _are_holders_due(report: Report) -> bool:
    """Unasked, they cost no live VM a second pause, and take long only if they are the answer."""
    if report.is_live or not report.histogram:
        return False
    errors = report.info.out_of_memory if report.info else []
    has_run_out = any(each.kind in ("heap", "metaspace") for each in errors)
    return has_run_out or report.histogram.instances <= _SMALL_HEAP


def _suspects(report: Report) -> Iterator[list[int]]:
    """For each reason to look at a method, the addresses of the methods, worst first."""
    if crash := report.info and report.info.crash:
        yield [frame.method.address for frame in crash.frames if isinstance(frame, JavaFrame)]
        if compiling := crash.compiling:
            inlined = (each.method.address for each in compiling.inline_tree)
            yield [compiling.method.address, *inlined]
    yield [each.method.address for each in report.findings or () if each.method]
    if report.deopts:
        yield [each.method.address for each in report.deopts.methods]
    if report.nmethods:  # their counts stopped when C2 took over, so they may not look hot
        optimized = (each for each in report.nmethods if each.tier == C2_TIER)
        yield [each.method.address for each in sorted(optimized, key=lambda each: -each.code_size)]
