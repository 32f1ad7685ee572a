"""What a report is made of. It is plain data, which stays good when the VM has moved on."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from sa.schema import json_form

if TYPE_CHECKING:
    from sa.code.compiled import CompiledMethod
    from sa.code.occupancy import HeapOccupancy
    from sa.footprint.results import Footprint
    from sa.heap.histogram import Histogram
    from sa.heap.leak_results import Leaks
    from sa.profiles.deopts import DeoptHistory
    from sa.report.notable import NotableMethod
    from sa.runtime.counts import MethodCounts
    from sa.sampling.results import Recording
    from sa.secrets.policy import SecretKind
    from sa.stacks.results import ObjectRef, ThreadStack
    from sa.triage.hangs.diagnosis import Diagnosis
    from sa.triage.info import VmInfo
    from sa.why.finding import Finding

ReportSection = Literal["crash", "hangs", "findings", "footprint", "holders", "threads", "heap"]


@dataclass(repr=False)
class Report:
    """A part is None if it was not asked for, or if `missing` says why it cannot be read."""

    target: str  # the process id, or the core's file name
    is_live: bool
    has_secrets: bool
    time: datetime
    info: VmInfo | None = None
    threads: list[ThreadStack] | None = None
    # All the java.util.concurrent locks that have an owner, by its id. They come from the heap.
    owned_locks: dict[int, list[ObjectRef]] | None = None
    diagnoses: list[Diagnosis] | None = None
    methods: list[MethodCounts] | None = None
    findings: list[Finding] | None = None  # the costliest first
    recording: Recording | None = None  # of running threads, during the watch
    deopts: DeoptHistory | None = None
    notable: list[NotableMethod] | None = None
    nmethods: list[CompiledMethod] | None = None
    code_heaps: list[HeapOccupancy] | None = None
    properties: dict[str, str] | None = None
    footprint: Footprint | None = None
    histogram: Histogram | None = None
    leaks: Leaks | None = None
    dormant: int = 0  # how many of the last findings cost little or nothing during the watch
    unchecked: dict[str, str] = field(default_factory=dict)  # by kind of diagnosis, why not
    missing: dict[str, str] = field(default_factory=dict)  # by the name of the part
    partial: set[str] = field(default_factory=set)  # the parts that lack what `warnings` says
    typed_target: str = "TARGET"  # as a command takes it, from where the report was made
    left_out: tuple[SecretKind, ...] = ()
    warnings: list[str] = field(default_factory=list)
    is_complete: bool = True

    def __repr__(self) -> str:
        return f"<Report of {self.target}{'' if self.is_complete else ', incomplete'}>"


@json_form(next_command="next")
class Symptom(NamedTuple):
    """One of the lines with which a report opens."""

    section: ReportSection  # that has the evidence
    label: str  # a word or two, such as "deadlock"
    message: str
    is_severe: bool = True  # the VM is dead, stuck or out of memory, and not merely slow
    next_command: str | None = None


@json_form(path="file", size="bytes", has_secrets="secrets")
class WrittenReport(NamedTuple):
    """The file of a report, and what it says first."""

    path: Path
    size: int  # in bytes
    summary: list[Symptom]  # the worst first
    has_secrets: bool
    left_out: tuple[SecretKind, ...]
    missing: dict[str, str]  # by the name of the part, why
