"""Running every check on every warm method, and on the VM as a whole."""

from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.launch import java_command, main_of
from sa.hotspot.layouts.profiles import status_bits
from sa.hotspot.tiers import C2_TIER, UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.oops.method_names import method_names
from sa.oops.search import MethodName, read_methods
from sa.profiles.profile import MethodProfile, warn_of_losses
from sa.runtime.counts import MethodCounts, heat
from sa.why import calls, compilation, exceptions
from sa.why.context import Context
from sa.why.finding import HOT, Finding
from sa.why.subject import Subject
from sa.why.tiers import Waiting, vm_findings
from sa.why.warm import may_be_hot_or_main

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


class Survey:
    """It knows the VM's code and events as they were when it first needed them."""

    def __init__(self, vm: HotSpot, pattern: str | None) -> None:
        self.context = Context(vm)
        self.main_classes: set[str] = set()  # those whose `main` has run, as a jar does not name it
        self._pattern = pattern
        self._jdk_bar = _JDK_HOT if pattern is None else HOT
        self._matched: set[MethodName] = set()

    @cached_property
    def is_of_one_method(self) -> bool:
        """Overloads count as one."""
        return len({(each.class_name, each.name) for each in self._matched}) == 1

    def matches(self, method: MethodName) -> bool:
        return self._pattern is None or method in self._matched

    def of_all(self) -> list[Finding]:
        """In the methods that match, and in the VM as a whole. The minor ones are among them."""
        vm, pattern = self.context.vm, self._pattern
        sieve = partial(may_be_hot_or_main, vm, self.context.counter.code)
        examined = read_methods(vm, pattern, self._read, sieve)
        warn_of_losses(each.damaged for each in examined if each.damaged)
        with suppress(Damaged):
            if (main := main_of(java_command(vm) or "")) and not main.endswith((".jar", ".war")):
                self.main_classes.add(main.rpartition("/")[2])
        waiting = [each.waiting for each in examined if each.waiting]
        found = [finding for each in examined for finding in each.findings]
        return [*found, *vm_findings(vm, waiting, pattern is not None)]

    def of(self, methods: list[MethodName]) -> list[Finding]:
        """In methods that are known to be hot. One that has been unloaded since has none."""
        now = method_names(self.context.vm, (each.address for each in methods))
        examined = self._read([each for each in methods if now.get(each.address) == each])
        return [it for each in examined if isinstance(each, _Examined) for it in each.findings]

    def _read(self, methods: list[MethodName]) -> list[_Examined | Damaged | None]:
        self.main_classes.update(it.class_name for it in methods if it.name == "main")
        if self._pattern is not None:
            self._matched.update(methods)
        found = self.context.counter.read(methods)
        examined = [each if isinstance(each, Damaged) else None for each in found]
        hot = {
            at: each
            for at, each in enumerate(found)
            if isinstance(each, MethodCounts) and self._is_hot(each)
        }
        profiles = zip(hot, self.context.profiles([*hot.values()]), strict=True)
        attempts = {at: self._attempt(profile) for at, profile in profiles}
        return [attempts.get(at, each) for at, each in enumerate(examined)]

    def _is_hot(self, counts: MethodCounts) -> bool:
        # At these tiers nothing is counted, so a hot method may have a low count.
        if heat(counts) < HOT and counts.tier not in UNCOUNTED_TIERS:
            return False
        is_enough = self._jdk_bar == HOT or heat(counts) >= self._jdk_bar
        return is_enough or not self.context.is_jdk(counts.method)

    def _attempt(self, profile: MethodProfile | Damaged) -> _Examined | Damaged:
        try:
            return profile if isinstance(profile, Damaged) else self._examine(profile)
        except Damaged as error:
            return error

    def _examine(self, profile: MethodProfile) -> _Examined:
        context, counts = self.context, profile.counts
        is_jdk = context.is_jdk(counts.method)
        bar = self._jdk_bar if is_jdk else HOT
        subject = Subject(context, profile, is_jdk, bar, self._pattern is not None)
        found = [finding for check in _CHECKS for finding in check(context, subject)]
        waiting = None
        if counts.tier < C2_TIER and not any(each.kind in _OWN_REASONS_TO_WAIT for each in found):
            is_queued = compilation.status(subject) & status_bits(context.vm).queued
            waiting = Waiting(subject, bool(is_queued))
        return _Examined(found, waiting, profile if profile.lost else None)
