"""Everything that a report shows, gathered part by part."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from sa.code.compiled import CompiledMethod, compiled_methods
from sa.code.occupancy import HeapOccupancy, heap_occupancy
from sa.errors import (
    SaError,
    collect_notices,
    distinct_messages,
    incomplete,
    is_complete,
)
from sa.heap.histogram import Histogram, histogram
from sa.hotspot.tiers import C2_TIER
from sa.hotspot.vm import HotSpot
from sa.oops.search import find_methods
from sa.profiles.deopts import DeoptHistory, deopt_history
from sa.progress import report_progress
from sa.report.masks import masked_info, masked_threads
from sa.report.notable import NotableMethod, notable_methods
from sa.runtime.counts import MethodCounts, method_counts, one_look_at_the_code
from sa.runtime.properties import system_properties
from sa.secrets.policy import Policy, SecretKind
from sa.stacks.describe import Options
from sa.stacks.dump import thread_dump
from sa.stacks.results import JavaFrame, ThreadStack
from sa.triage.info import VmInfo, vm_info
from sa.why.explain import explain
from sa.why.finding import Finding

T = TypeVar("T")
_JOB = "Gathering the report"
_PARTS = {
    "info": "the description of the VM",
    "threads": "the thread dump",
    "methods": "the method table",
    "findings": "the list of findings",
    "deopts": "the deoptimization history",
    "nmethods": "the list of compiled code",
    "code_heaps": "the occupancy of the code cache",
    "notable": "every control-flow graph",
    "properties": "the list of system properties",
    "histogram": "the heap histogram",
}


@dataclass(repr=False)
class Report:
    """A part is None if it was not asked for, or if `missing` says why it cannot be read."""

    target: str  # the process id, or the core's file name
    is_live: bool
    has_secrets: bool
    time: datetime
    info: VmInfo | None = None
    threads: list[ThreadStack] | None = None
    methods: list[MethodCounts] | None = None
    findings: list[Finding] | None = None
    deopts: DeoptHistory | None = None
    notable: list[NotableMethod] | None = None
    nmethods: list[CompiledMethod] | None = None
    code_heaps: list[HeapOccupancy] | None = None
    properties: dict[str, str] | None = None
    histogram: Histogram | None = None
    missing: dict[str, str] = field(default_factory=dict)  # by the name of the part
    left_out: tuple[SecretKind, ...] = ()
    warnings: list[str] = field(default_factory=list)
    is_complete: bool = True

    def __repr__(self) -> str:
        return f"<Report of {self.target}{'' if self.is_complete else ', incomplete'}>"


def gather_report(vm: HotSpot, pattern: str | None, secrets: bool, with_heap: bool) -> Report:
    wanted = {each.address for each in find_methods(vm, pattern)} if pattern is not None else set()
    target = vm.target
    name = str(target.pid) if target.is_live else Path(target.name).name
    report = Report(name, target.is_live, secrets, datetime.now(UTC))
    policy = Policy(vm, secrets)
    with collect_notices() as notices, one_look_at_the_code(vm):
        _fill(report, vm, policy, wanted, with_heap)
    report.warnings = [policy.name(each) for each in distinct_messages(notices)]
    report.left_out = policy.left_out
    report.is_complete = is_complete(notices)
    for notice in notices:  # the caller must hear of them too
        warnings.warn(notice, stacklevel=3)
    return report


def _fill(report: Report, vm: HotSpot, policy: Policy, wanted: set[int], with_heap: bool) -> None:
    def part(name: str, read: Callable[[], T]) -> T | None:
        report_progress(_JOB, list(_PARTS).index(name), len(_PARTS))
        try:
            return read()
        except SaError as error:
            report.missing[name] = message = f"{_PARTS[name]} is missing: {error}"
            incomplete(message)
            return None

    report.info = part("info", lambda: masked_info(vm_info(vm), policy))
    report.threads = part("threads", lambda: masked_threads(thread_dump(vm, Options()), policy))
    report.methods = part("methods", lambda: method_counts(vm))
    report.findings = part("findings", lambda: explain(vm, None, seconds=0).findings)
    report.deopts = part("deopts", lambda: deopt_history(vm))
    report.nmethods = part("nmethods", lambda: compiled_methods(vm))
    report.code_heaps = part("code_heaps", lambda: heap_occupancy(vm))
    report.notable = part(
        "notable", lambda: notable_methods(vm, report.methods or [], wanted, _suspects(report))
    )
    if policy.allows("system properties"):
        report.properties = part("properties", lambda: system_properties(vm, None))
    if with_heap:
        report.histogram = part("histogram", lambda: histogram(vm, False))
    report_progress(_JOB, 1, 1)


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
