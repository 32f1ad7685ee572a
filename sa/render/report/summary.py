"""The few lines with which a report opens: what is wrong with this VM, the worst first."""

import shlex
from collections import Counter
from collections.abc import Iterator

from sa.render.footprint import URGENT
from sa.render.info import crash_cause, out_of_memory_text
from sa.render.text import method_label, size
from sa.report.results import Report, Symptom
from sa.why.finding import plural
from sa.why.ranking import grouped

_OF_EACH_KIND = 3
_MOST_LINES = 7  # beyond which only severe ones are added
_MANY_BLOCKED = 5  # threads
_NEARLY_FULL, _HALF_FULL = 0.9, 0.5  # of the heap's maximum
_LEAST_SHARE = 0.05


def symptoms(report: Report) -> list[Symptom]:
    parts = _crash, _hangs, _memory, _holders, _blocked, _findings
    found = sorted((each for part in parts for each in part(report)), key=lambda it: -it.is_severe)
    return [each for index, each in enumerate(found) if each.is_severe or index < _MOST_LINES]


def _crash(report: Report) -> Iterator[Symptom]:
    if crash := report.info and report.info.crash:
        place = f', in thread "{crash.thread.label}"' if crash.thread else ""
        if crash.compiling:
            place = f", while compiling {method_label(crash.compiling.method)}"
        yield Symptom("crash", "crash", f"{crash_cause(crash)}{place}.", True, crash.next_command)


def _hangs(report: Report) -> Iterator[Symptom]:
    found = report.diagnoses or []
    for each in found[:_OF_EACH_KIND]:
        yield Symptom("hangs", each.kind.replace("_", " "), each.message)
    if rest := found[_OF_EACH_KIND:]:
        yield Symptom("hangs", "hangs", f"And {plural(len(rest), 'more hang')}.")


def _memory(report: Report) -> Iterator[Symptom]:
    for error in report.info.out_of_memory if report.info else ():
        is_answered = report.leaks and error.kind in ("heap", "metaspace")
        yield Symptom(
            "holders" if is_answered else "heap" if error.kind == "heap" else "footprint",
            "out of memory",
            f"{out_of_memory_text(error)}.",
            next_command=None if is_answered else error.next_command,
        )
    for each in report.footprint.findings if report.footprint else ():
        if each.kind in URGENT:
            yield Symptom("footprint", "memory", each.message, each.kind != "heap_can_outgrow")


def _holders(report: Report) -> Iterator[Symptom]:
    found, counted, info = report.leaks, report.histogram, report.info
    has_run_out = bool(info and any(each.kind == "heap" for each in info.out_of_memory))
    if not found:
        if counted and counted.used >= _NEARLY_FULL * counted.max_size and not has_run_out:
            text = f"The heap is {counted.used / counted.max_size:.0%} full, garbage included."
            yield Symptom(
                "heap", "heap", text, False, shlex.join(["sa", "leaks", report.typed_target])
            )
        return
    if info and found.live_bytes >= _HALF_FULL * info.max_heap:
        for each in found.holders[:1]:
            text = f"{size(each.retained)} of the {size(found.live_bytes)} of live heap"
            yield Symptom("holders", "holder", f"{text} is in {each.held_by}.", has_run_out)
    for group in found.loaders[:1]:
        text = f"{group.instances:,} of {group.class_name} are kept alive by {group.held_by}."
        yield Symptom("holders", "class loaders", text, False)


def _blocked(report: Report) -> Iterator[Symptom]:
    holders = Counter(each.blocked_by for each in report.threads or () if each.blocked_by)
    if holders.total() >= _MANY_BLOCKED:
        ((holder, count),) = holders.most_common(1)
        some = f"{count:,}" if count < holders.total() else "all"
        text = f"{holders.total():,} threads wait for a lock that another holds"
        yield Symptom("threads", "blocked", f'{text}; "{holder.label}" holds up {some}.', False)


def _findings(report: Report) -> Iterator[Symptom]:
    """Those that cost time or, where that is not known, those outside the JDK."""
    found = report.findings or []
    worst = [
        each
        for each in grouped(found[: len(found) - report.dormant])
        if (not each.is_jdk if each.share is None else each.share >= _LEAST_SHARE)
        and not (report.diagnoses and each.kind == "lock_contention")  # which a hang explains
    ]
    for each in worst[:_OF_EACH_KIND]:
        share = "" if each.share is None else f", {each.share:.0%}"
        name = each.method.short_name if each.method else ""
        text = each.message if name in each.message else f"{each.message} See {name}."
        yield Symptom("findings", each.kind.replace("_", " ") + share, text, False)
