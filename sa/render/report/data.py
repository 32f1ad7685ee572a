"""A report as the JSON that the page's scripts draw.

What comes in thousands is a list of rows, whose columns `main.js` names. A method is named
everywhere by the number of its row.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

from sa.code.compiled import CompiledMethod
from sa.heap.histogram import Histogram
from sa.oops.search import MethodName
from sa.profiles.deopts import DeoptEvent, DeoptHistory
from sa.profiles.traps import COUNT_LIMIT, MEANINGS
from sa.render.info import crash_cause, fault_facts, register_text
from sa.render.namesakes import Namesakes
from sa.render.profiles import bytecode_text, trap_name
from sa.render.text import method_label, number, to_text
from sa.render.threads import FrameLines
from sa.report.gather import Report
from sa.report.notable import NotableMethod
from sa.runtime.counts import MethodCounts
from sa.schema import keys_of
from sa.stacks.results import (
    JavaFrame,
    NativeFrame,
    ThreadStack,
    find_deadlocks,
    group_threads,
)
from sa.triage.crash import Crash
from sa.triage.info import VmInfo
from sa.triage.recursion import Recursion, folded
from sa.why.finding import Finding

Json = dict[str, Any]
_MAX_BLOCKS = 500  # a larger graph is unreadable, and slow to lay out


def page_data(report: Report) -> Json:
    methods = _Methods(report.methods or [])
    frames = _Frames(methods)
    info, threads = report.info, report.threads
    return {
        "target": report.target,
        "live": report.is_live,
        "secrets": report.has_secrets,
        "time": f"{report.time:%Y-%m-%d %H:%M:%S %Z}",
        "complete": report.is_complete,
        "missing": report.missing,
        "warnings": report.warnings,
        "info": info and _info(info),
        "crash": info and info.crash and _crash(info.crash, methods, frames),
        "findings": report.findings and [_finding(each, methods) for each in report.findings],
        "graphs": {methods.id(each.profile.method): _graph(each) for each in report.notable or ()},
        "deopts": _deopts(report.deopts, methods) if report.deopts else {},
        "nmethods": report.nmethods and [_nmethod(each, methods) for each in report.nmethods],
        "codeHeaps": report.code_heaps and [each._asdict() for each in report.code_heaps],
        "threads": threads and [_group(each, frames) for each in group_threads(threads)],
        "deadlocks": [
            [_group([thread], frames) for thread in cycle]
            for cycle in find_deadlocks(threads or [])
        ],
        "histogram": report.histogram and _histogram(report.histogram),
        "properties": report.properties,
        # These come last, because the parts above add to them.
        "frames": frames.rows,
        "classes": list(methods.classes),
        "methods": methods.rows,
    }


class _Methods:
    """The table, and after it the methods that only other parts know, which have no counts."""

    def __init__(self, methods: list[MethodCounts]) -> None:
        self.classes: dict[str, int] = {}
        self.rows: list[list[object]] = []
        self._ids: dict[MethodName, int] = {}
        self._names = Namesakes(each.method for each in methods)
        for each in methods:
            bounds = each.is_lower_bound + 2 * each.is_throwout_lower_bound
            counts = each.invocation_count, each.backedge_count, each.throwout_count
            self.rows[self.id(each.method)] += *counts, each.tier, each.code_size, bounds

    def id(self, method: MethodName) -> int:
        found = self._ids.setdefault(method._replace(loader=0), len(self.rows))
        if found == len(self.rows):
            holder = self.classes.setdefault(method.class_name, len(self.classes))
            parameters = _parameters(method.signature) + self._names.suffix(method)
            self.rows.append([holder, method.name, parameters])
        return found

    def tree(self, inlined: Iterable[tuple[int, int, MethodName]]) -> list[tuple[int, int, int]]:
        return [(depth, bci, self.id(method)) for depth, bci, method in inlined]


@cache
def _parameters(signature: str) -> str:
    """Such as "(String, int)"."""
    return method_label(MethodName("", "", signature, 0)).removeprefix(".")


class _Frames:
    """Threads share their frames, so each has one row."""

    def __init__(self, methods: _Methods) -> None:
        self.rows: list[Json] = []
        self._methods = methods
        self._lines = FrameLines()
        self._ids: dict[tuple[int, bool], int] = {}

    def ids(self, frames: Iterable[JavaFrame | NativeFrame], with_locks: bool = True) -> list[int]:
        return [self._id(frame, with_locks) for frame in frames]

    def folded_ids(self, crash: Crash) -> list[int]:
        found = []
        for each in folded(crash.frames, crash.recursions):
            if isinstance(each, Recursion):
                found.append(len(self.rows))
                self.rows.append({"text": str(each), "locks": []})
            else:
                found += self.ids([each])
        return found

    def _id(self, frame: JavaFrame | NativeFrame, with_locks: bool) -> int:
        found = self._ids.setdefault((id(frame), with_locks), len(self.rows))
        if found == len(self.rows):
            _, *locks = (to_text([line]).strip() for line in self._lines.of([frame], with_locks))
            row: Json = {"text": str(frame), "locks": locks}
            if isinstance(frame, JavaFrame):
                row["method"] = self._methods.id(frame.method)
                # The threads of a group may run the same method in different code.
                row |= {"kind": frame.kind, "tier": frame.tier} if with_locks else {}
            self.rows.append(row)
        return found


def _info(info: VmInfo) -> Json:
    return {key: value for key, value in info._asdict().items() if key != "crash"}


def _crash(crash: Crash, methods: _Methods, frames: _Frames) -> Json:
    compiling = crash.compiling
    return {
        "cause": crash_cause(crash),
        "thread": crash.thread and crash.thread.label,
        "facts": fault_facts(crash),
        "frames": frames.folded_ids(crash),
        "registers": [register_text(each).strip() for each in crash.registers or ()],
        "compiling": compiling
        and {
            "method": methods.id(compiling.method),
            "id": compiling.id,
            "tier": compiling.tier,
            "osrBci": compiling.osr_bci,
            "inlined": methods.tree(compiling.inline_tree[1:]),
        },
        "events": [
            {"time": each.time, "ring": each.ring, "text": each.text.partition("\n")[0]}
            for each in crash.related_events or ()
        ],
        "next": crash.next_command,
    }


def _finding(finding: Finding, methods: _Methods) -> Json:
    return {
        "kind": finding.kind,
        "method": methods.id(finding.method) if finding.method else None,
        "file": finding.source_file,
        "line": finding.line,
        "bci": finding.bci,
        "message": finding.message,
        "evidence": finding.evidence,
        "advice": finding.advice,
        "jdk": finding.is_jdk,
    }


def _graph(method: NotableMethod) -> Json:
    profile, (blocks, edges) = method
    is_drawn = len(blocks) <= _MAX_BLOCKS
    return {
        "profiled": profile.is_profiled,
        "size": len(blocks),
        "blocks": blocks if is_drawn else None,
        "edges": edges if is_drawn else None,
        "typeProfiles": [
            {
                "bci": site.bci,
                "line": site.line,
                "bytecode": bytecode_text(site),
                "count": site.hits,
                "receivers": [(each.class_name, each.hits) for each in site.receivers],
                "other": site.other,
            }
            for site in profile.sites
            if site.receivers
        ],
    }


def _deopts(history: DeoptHistory, methods: _Methods) -> dict[int, Json]:
    events: dict[tuple[str, str], list[DeoptEvent]] = {}
    for event in history.events or ():
        events.setdefault((event.method.class_name, event.method.name), []).append(event)
    return {
        methods.id(method.method): {
            "decompiles": method.decompiles,
            "uncounted": method.uncounted_discards,
            "counts": [f"{name} {number(n, n >= COUNT_LIMIT)}" for name, n in method.trap_counts],
            "traps": [
                {
                    "bci": trap.bci,
                    "line": trap.line,
                    "reason": trap_name(trap),
                    "meaning": MEANINGS.get(trap.reason, ""),
                    "recompiled": trap.is_recompiled,
                }
                for trap in method.traps
            ],
            "events": [
                keys_of(event)
                for event in events.get((method.method.class_name, method.method.name), ())
                if event.method.signature in ("", method.method.signature)
            ],
        }
        for method in history.methods
    }


def _nmethod(code: CompiledMethod, methods: _Methods) -> tuple[object, ...]:
    sizes = code.sizes.blob, code.code_size, code.frame_size
    inlined = code.inlined and methods.tree(code.inlined)
    return methods.id(code.method), code.id, code.tier, code.state, code.osr_bci, *sizes, inlined


def _group(threads: list[ThreadStack], frames: _Frames) -> Json:
    first = threads[0]
    holders = (thread.blocked_by.label for thread in threads if thread.blocked_by)
    return {
        "names": [thread.label for thread in threads],
        "state": first.state,
        "detail": first.state_detail,
        "blockedBy": list(dict.fromkeys(holders)),
        "frames": frames.ids(first.frames, with_locks=len(threads) == 1),
        "problem": first.problem,
    }


def _histogram(histogram: Histogram) -> Json:
    return {
        "classes": [(each.name, each.instances, each.bytes) for each in histogram.classes],
        "instances": histogram.instances,
        "bytes": histogram.bytes,
        "used": histogram.used,
        "committed": histogram.committed,
        "max": histogram.max_size,
        "withGarbage": histogram.counted == "all",
    }
