"""A report as the JSON that the page's scripts draw.

What comes in thousands is a list of rows, whose columns the scripts name.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.render.footprint import URGENT, owner_rows, totals
from sa.render.info import crash_cause, fault_facts, register_text
from sa.render.record.files import flame_data
from sa.render.record.names import error_rates, headline, remarks
from sa.render.report.method_rows import Json, MethodRows, deopt_data, graph_data, nmethod_row
from sa.render.report.summary import symptoms
from sa.render.report.thread_rows import ThreadRows
from sa.schema import as_json
from sa.stacks.results import group_threads

if TYPE_CHECKING:
    from sa.footprint.results import Footprint
    from sa.heap.histogram import Histogram
    from sa.heap.leak_results import Leaks
    from sa.report.results import Report
    from sa.sampling.results import Recording
    from sa.triage.crash import Crash
    from sa.why.finding import Finding

_THREADS_OF_A_HANG = 20
_FILES = 20


def page_data(report: Report) -> Json:
    methods = MethodRows(report.methods or [])
    stacks = ThreadRows(methods, report)
    info, threads = report.info, report.threads
    return {
        "target": report.target,
        "live": report.is_live,
        "secrets": report.has_secrets,
        "time": f"{report.time:%Y-%m-%d %H:%M:%S %Z}",
        "complete": report.is_complete,
        "missing": report.missing,
        "partial": sorted(report.partial),
        "warnings": report.warnings,
        "summary": as_json(symptoms(report)),
        "info": info and info._replace(crash=None, out_of_memory=[])._asdict(),
        "crash": info and info.crash and _crash(info.crash, methods, stacks),
        "diagnoses": _diagnoses(report, stacks),
        "unchecked": report.unchecked,
        "findings": report.findings and [_finding(each, methods) for each in report.findings],
        "dormant": report.dormant,
        "recording": report.recording and _recording(report.recording),
        "graphs": {methods.id(it.profile.method): graph_data(it) for it in report.notable or ()},
        "deopts": deopt_data(report.deopts, methods) if report.deopts else {},
        "nmethods": report.nmethods and [nmethod_row(each, methods) for each in report.nmethods],
        "codeHeaps": report.code_heaps and [each._asdict() for each in report.code_heaps],
        "threads": threads and [stacks.group(each) for each in group_threads(threads)],
        "hasAllLocks": report.owned_locks is not None and "histogram" not in report.partial,
        "footprint": report.footprint and _footprint(report.footprint),
        "histogram": report.histogram and _histogram(report.histogram),
        "leaks": report.leaks and _leaks(report.leaks),
        "properties": report.properties,
        # These come last, because the parts above add to them.
        "frames": stacks.frames,
        "lockWordings": list(stacks.wordings),
        "classes": list(methods.classes),
        "signatures": methods.signatures,
        "methods": methods.rows,
    }


def _crash(crash: Crash, methods: MethodRows, stacks: ThreadRows) -> Json:
    from sa.triage.recursion import folded

    compiling, frames = crash.compiling, list(folded(crash.frames, crash.recursions))
    return {
        "cause": crash_cause(crash),
        "thread": crash.thread and crash.thread.label,
        "facts": fault_facts(crash),
        "frames": stacks.ids(frames),
        "locks": list(stacks.locks(frames)),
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


def _diagnoses(report: Report, stacks: ThreadRows) -> list[Json] | None:
    if not report.diagnoses:
        return None if report.diagnoses is None else []
    by_id = {each.id: each for each in report.threads or () if each.id is not None}
    return [
        {
            "kind": each.kind,
            "message": each.message,
            "evidence": each.evidence,
            "threads": [
                stacks.group([by_id[thread]])
                for thread in each.thread_ids[:_THREADS_OF_A_HANG]
                if thread in by_id
            ],
        }
        for each in report.diagnoses
    ]


def _finding(finding: Finding, methods: MethodRows) -> Json:
    return {
        "kind": finding.kind,
        "method": methods.id(finding.method) if finding.method else None,
        "file": finding.source_file,
        "line": finding.line,
        "bci": finding.bci,
        "message": finding.message,
        "evidence": finding.evidence,
        "advice": finding.advice,
        "share": finding.share,
        "jdk": finding.is_jdk,
    }


def _recording(recording: Recording) -> Json:
    return {
        "samples": recording.samples,
        "seconds": recording.seconds,
        "remarks": [f"{headline(recording)} {error_rates(recording)}", *remarks(recording)],
        "flame": flame_data(recording),
    }


def _footprint(found: Footprint) -> Json:
    return {
        "resident": found.resident,
        "isEstimate": found.is_estimate,
        "totals": list(totals(found)),
        "owners": [
            {"name": owner.name, "resident": owner.resident, "maximum": owner.maximum, "what": what}
            for owner, what in owner_rows(found)
        ],
        "findings": [(each.message, each.kind in URGENT) for each in found.findings],
        "files": as_json((found.files or [])[:_FILES]),
        "nmt": as_json(sorted(found.nmt or [], key=lambda row: -row.committed)),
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


def _leaks(found: Leaks) -> Json:
    from sa.render.leaks import holder_line, loader_title

    return {
        "bytes": found.live_bytes,
        "objects": found.live_objects,
        "holders": [
            {"retained": each.retained, "objects": each.objects, "heldBy": holder_line(each)}
            for each in found.holders
        ],
        "loaders": [
            {
                "title": loader_title(each),
                "instances": each.instances,
                "metaspace": each.metaspace,
                "heldBy": each.held_by,
            }
            for each in found.loaders
        ],
    }
