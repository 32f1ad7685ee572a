"""Running every check on every warm method, and ranking what they find."""

from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.layouts.profiles import status_bits
from sa.hotspot.tiers import C2_TIER, UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.oops.method import Method
from sa.oops.search import MethodName, read_methods
from sa.profiles.decode import MethodProfile, ProfileReader, warn_of_losses
from sa.runtime.counts import CountReader, MethodCounts, heat
from sa.why import calls, compilation, exceptions
from sa.why.context import Context
from sa.why.finding import HOT, KINDS, Finding, Subject
from sa.why.tiers import Waiting, vm_findings

# Every program shares the JDK's profiles, so some of its sites are megamorphic in all of them.
_JDK_HOT = 10 * HOT
_CHECKS = (
    compilation.too_large,
    compilation.barred,
    compilation.deoptimized,
    compilation.keeps_losing_code,
    compilation.keeps_trapping,
    exceptions.exception_heavy,
    calls.call_sites,
    calls.never_inlined,
)
_OWN_REASONS_TO_WAIT = ("too_large", "excluded", "not_compilable", "deoptimized")


class _Examined(NamedTuple):
    findings: list[Finding]
    waiting: Waiting | None
    damaged: MethodProfile | None


def findings(vm: HotSpot, pattern: str | None = None) -> list[Finding]:
    survey = _Survey(vm, jdk_bar=_JDK_HOT if pattern is None else HOT)
    examined = read_methods(vm, pattern, survey.read, lambda methods: _have_run(vm, methods))
    warn_of_losses(each.damaged for each in examined if each.damaged)
    found = [finding for each in examined for finding in each.findings]
    found += vm_findings(
        vm, [each.waiting for each in examined if each.waiting], pattern is not None
    )
    if pattern is None or len(survey.names) > 1:
        found = [finding for finding in found if not finding.is_minor]
    return sorted(found, key=lambda each: (each.is_jdk, KINDS.index(each.kind), -each.weight))


def _have_run(vm: HotSpot, methods: list[int]) -> list[bool]:
    rows = Method.rows(vm, methods, Method.data, Method.counters, Method.code_address)
    return [row != (0, 0, 0) for row in rows]


class _Survey:
    def __init__(self, vm: HotSpot, jdk_bar: int) -> None:
        self._context = Context(vm)
        self._counter = CountReader(vm, self._context.counter.code, is_quick=True)
        self._reader = ProfileReader(vm)
        self._jdk_bar = jdk_bar
        self.names: set[tuple[str, str]] = set()  # two are enough to know that there are several

    def read(self, methods: list[MethodName]) -> list[_Examined | Damaged | None]:
        for method in methods:
            if len(self.names) > 1:
                break
            self.names.add((method.class_name, method.name))
        return [
            self._attempt(each) if isinstance(each, MethodCounts) else each
            for each in self._counter.read(methods)
        ]

    def _attempt(self, counts: MethodCounts) -> _Examined | Damaged | None:
        # At these tiers nothing is counted, so a hot method may have a low count.
        if heat(counts) < HOT and counts.tier not in UNCOUNTED_TIERS:
            return None
        try:
            return self._examine(counts)
        except Damaged as error:
            return error

    def _examine(self, counts: MethodCounts) -> _Examined | Damaged | None:
        context = self._context
        is_jdk = context.is_jdk(counts.method)
        bar = self._jdk_bar if is_jdk else HOT
        if bar > HOT and heat(counts) < bar:
            return None
        profile = self._reader.attempt(context.counts(counts.method))
        if isinstance(profile, Damaged):
            return profile
        subject = Subject(context.vm, profile, is_jdk, bar)
        found = [finding for check in _CHECKS for finding in check(context, subject)]
        waiting = None
        if counts.tier < C2_TIER and not any(each.kind in _OWN_REASONS_TO_WAIT for each in found):
            is_queued = compilation.status(subject) & status_bits(context.vm).queued
            waiting = Waiting(subject, bool(is_queued))
        return _Examined(found, waiting, profile if profile.lost else None)
