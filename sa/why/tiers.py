"""Checks of the VM as a whole: a full code cache, and whatever keeps hot methods from tier 4."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.code.occupancy import HeapOccupancy, heap_occupancy
from sa.hotspot.vm import HotSpot
from sa.runtime.counts import heat
from sa.runtime.policy import is_client_emulation
from sa.why.finding import Finding, plural
from sa.why.subject import Subject

_NEARLY_FULL = 0.95
# Ten times the VM's own thresholds for tier 4.
_OVERDUE_CALLS, _OVERDUE_LOOPS = 50_000, 400_000
_LONG_WAIT = 20  # times that again, for a method that is in the queue
_THRESHOLDS = (
    "CompileThreshold",
    "CompileThresholdScaling",
    "Tier3InvocationThreshold",
    "Tier3CompileThreshold",
    "Tier3BackEdgeThreshold",
    "Tier4InvocationThreshold",
    "Tier4MinInvocationThreshold",
    "Tier4CompileThreshold",
    "Tier4BackEdgeThreshold",
)
_OTHERS_SHOWN = 4
_MORE_ROOM = "Start the VM with a larger -XX:ReservedCodeCacheSize."


class Waiting(NamedTuple):
    """A warm method below tier 4 that nothing of its own keeps there."""

    subject: Subject
    is_queued: bool


class _Cause(NamedTuple):
    text: str
    advice: str
    is_total: bool = False  # no method can reach tier 4, which is a finding even if none is hot


def vm_findings(vm: HotSpot, waiting: list[Waiting], are_chosen: bool) -> Iterator[Finding]:
    """Methods that are stuck for one cause share one finding, which names the hottest."""
    cache = _code_cache_full(vm)
    if cache:
        yield cache
    overdue = [each.subject for each in waiting if _is_overdue(each.subject)]
    # A VM switches its compilers off itself when its code cache is full for good.
    cause = None if cache and not vm.flags.get("UseCompiler") else _flag_cause(vm)
    if cache and not cause:
        cause = _Cause("the code cache has no room", _MORE_ROOM)
    if cause is None:
        cause = _Cause(
            "it is still waiting in the compile queue",
            "Look again in a moment. If it stays, the compilers lack CPU time: sa ci TARGET shows "
            "what they are working on.",
        )
        overdue = [s for s, is_queued in waiting if is_queued and _is_overdue(s, _LONG_WAIT)]
    elif cause.is_total and are_chosen:  # tier 1 counts nothing, so no count can show it overdue
        overdue = [each.subject for each in waiting]
    if overdue:
        yield _stuck(overdue, cause)
    elif cause.is_total:
        yield Finding("stuck", f"No method can reach tier 4: {cause.text}.", (), cause.advice)


def _is_overdue(subject: Subject, factor: int = 1) -> bool:
    counts = subject.counts
    calls, loops = counts.invocation_count, counts.backedge_count
    return calls >= factor * _OVERDUE_CALLS or loops >= factor * _OVERDUE_LOOPS


def _stuck(subjects: list[Subject], cause: _Cause) -> Finding:
    first, *others = sorted(subjects, key=lambda each: (each.is_jdk, -heat(each.counts)))
    evidence = [first.activity]
    if others:
        names = ", ".join(each.name.short_name for each in others[:_OTHERS_SHOWN])
        evidence.append(f"the same holds for {plural(len(others), 'more method')}: {names}")
    where = f"at tier {first.counts.tier}" if first.counts.tier else "in the interpreter"
    message = f"{first.name.short_name} is stuck {where}: {cause.text}."
    found = first.finding("stuck", message, evidence, cause.advice)
    return found._replace(
        is_jdk=found.is_jdk and not cause.is_total,
        others=tuple(each.name.address for each in others),
    )


def _flag_cause(vm: HotSpot) -> _Cause | None:
    flags, remove = vm.flags, "Start the VM without that option."
    if not flags.get("UseCompiler"):
        return _Cause("the compilers are switched off, as by -Xint", remove, True)
    level = flags.get("TieredStopAtLevel")
    if flags.get("TieredCompilation") and isinstance(level, int) and level < 4:
        return _Cause(f"the VM runs with -XX:TieredStopAtLevel={level}", remove, True)
    if flags.get("CompilationMode") == "quick-only":
        return _Cause("the VM runs with -XX:CompilationMode=quick-only", remove, True)
    if is_client_emulation(vm):
        return _Cause("-XX:+NeverActAsServerClassMachine leaves the VM only C1", remove, True)
    described = [flags.describe(name) for name in _THRESHOLDS if name in flags]
    if changed := [
        flag.option for flag in described if flag.origin not in ("default", "ergonomic")
    ]:
        return _Cause(f"its thresholds were changed by {' '.join(changed)}", remove)
    return None


def _code_cache_full(vm: HotSpot) -> Finding | None:
    heaps = heap_occupancy(vm)
    # Either heap for methods takes what the other has no room for, but the third takes none.
    usual = [heap for heap in heaps if "non-nmethods" not in heap.name]
    used, reserved = sum(heap.used for heap in usual), sum(heap.reserved for heap in usual)
    times = sum(heap.full_count or 0 for heap in heaps)
    spare = vm.flags.get("CodeCacheMinimumFreeSpace")  # that older VMs keep from the compilers
    usable = reserved - (spare if isinstance(spare, int) else 0)
    is_nearly_full = bool(usual) and used >= _NEARLY_FULL * usable
    if (times or is_nearly_full) and not vm.flags.get("UseCompiler"):
        message = "The code cache was full, and the VM has stopped compiling for good."
    elif times:
        message = f"The code cache was full {plural(times, 'time')}, which pauses the compilers."
    elif is_nearly_full:
        message = "The code cache is nearly full, and the compilers pause when it is."
    else:
        return None
    return Finding("code_cache_full", message, tuple(map(_heap_text, heaps)), _MORE_ROOM)


def _heap_text(heap: HeapOccupancy) -> str:
    full = f", found full {plural(heap.full_count, 'time')}" if heap.full_count else ""
    return f"{heap.name}: {heap.used >> 10:,} of {heap.reserved >> 10:,} KB in use{full}"
