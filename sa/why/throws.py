"""Exceptions, from the samples that make one or carry one to its handler.

Tier 4 code counts nothing, so these are all that shows the exceptions that began after warm-up.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.tiers import C2_TIER
from sa.oops.method import Method
from sa.oops.method_names import MethodName
from sa.sampling.results import SampledStack
from sa.why.context import Context
from sa.why.costs import Costs
from sa.why.exceptions import ADVICE
from sa.why.finding import Finding
from sa.why.places import BytecodePlace, finding_at, own_place, place_text, places_of

_MAKERS = ("<init>", "fillInStackTrace")
_THROWABLE = "java/lang/Throwable"
_FACTORY = re.compile(r"\)L[^;]*(Exception|Error|Throwable);$")
_UNWINDING = re.compile(r"exception(?!Mark)|rethrow|unwind|throw_", re.I)
_DEEPEST_MAKER = 16  # frames


class _Throw(NamedTuple):
    """The way of an exception, from where it is thrown to where it is caught, if it is."""

    class_name: str | None  # None for one that was seen only on its way
    path: tuple[BytecodePlace, ...]
    is_caught: bool


class Throws:
    def __init__(self, context: Context, costs: Costs, running: list[SampledStack]) -> None:
        self._context, self._costs = context, costs
        self._lineage, self._catches = cache(self._read_lineage), cache(self._read_catches)
        self._hits: Counter[_Throw] = Counter()
        unwinding: Counter[tuple[BytecodePlace, ...]] = Counter()
        for stack in running:
            with suppress(Damaged):  # a class has been unloaded since
                if throw := self._being_made(stack):
                    self._hits[throw] += stack.hits
                elif _is_unwinding(stack) and (places := places_of(stack.frames)):
                    unwinding[tuple(places[:_DEEPEST_MAKER])] += stack.hits
        passing = {place: it for it, _ in reversed(self._hits.most_common()) for place in it.path}
        for path, hits in unwinding.items():
            self._hits[passing.get(path[0]) or _Throw(None, path, False)] += hits

    def findings(
        self, counted: list[Finding], is_wanted: Callable[[MethodName], bool]
    ) -> Iterator[tuple[Finding, list[Finding]]]:
        """Each with those of the `counted` findings that are about the same exceptions."""
        by_place: dict[BytecodePlace, Counter[_Throw]] = defaultdict(Counter)
        for throw, hits in self._hits.items():
            if wanted := [place for place in throw.path if is_wanted(place.method)]:
                by_place[own_place(wanted)][throw] += hits
        for place, throws in by_place.items():
            if self._costs.is_running(share := self._costs.share(throws.total())):
                throw = throws.most_common(1)[0][0]
                on_path = {each.method for each in throw.path}
                same = [
                    it for it in counted if it.kind == "exception_heavy" and it.method in on_path
                ]
                yield self._finding(place, throw, share, same), same

    def _finding(
        self, place: BytecodePlace, throw: _Throw, share: float, same: list[Finding]
    ) -> Finding:
        context, thrower = self._context, throw.path[0]
        what = (throw.class_name or "an exception").rpartition(".")[2]
        evidence = [f"making and throwing them has {share:.1%} of the samples"]
        if place == thrower:
            message = f"{place.method.short_name} throws {what} very often."
        else:
            message = f"A call in {place.method.short_name} throws {what} very often."
            evidence.append(f"it comes from {place_text(context, thrower)}")
        if throw.is_caught:
            evidence.append(f"it is caught in {place_text(context, throw.path[-1])}")
        elif throw.class_name:
            message = message.replace(" throws ", " makes ")
            evidence.append(
                "no Java frame would catch it, so it may be made only for its stack trace"
            )
        with suppress(Damaged):
            if not same and context.counts(place.method).tier == C2_TIER:
                evidence.append(
                    "the counters, which stop at tier 4, show few: so most came after warm-up"
                )
        return finding_at(context, place, "exception_heavy", share, message, evidence, ADVICE)

    def _being_made(self, stack: SampledStack) -> _Throw | None:
        newest = (frame.method for frame in stack.frames[: 2 * _DEEPEST_MAKER])
        if not any(method and self._is_maker(method) for method in newest):
            return None
        places = places_of(stack.frames)
        first = next(at for at, place in enumerate(places) if self._is_maker(place.method))
        makers = list(takewhile(lambda place: self._is_maker(place.method), places[first:]))
        rest = places[first + len(makers) :]
        while len(rest) > 1 and _FACTORY.search(rest[0].method.signature):
            del rest[0]
        made = makers[-1].method
        for depth, place in enumerate(rest, 1):
            if not self._catches(place).isdisjoint(self._lineage(made)):
                return _Throw(made.class_name, tuple(rest[:depth]), True)
        is_whole = stack.ending == "whole"
        return (
            _Throw(made.class_name if is_whole else None, tuple(rest[:_DEEPEST_MAKER]), False)
            if rest
            else None
        )

    def _is_maker(self, method: MethodName) -> bool:
        return method.name in _MAKERS and _THROWABLE in self._lineage(method)

    def _read_lineage(self, method: MethodName) -> set[str]:
        holder = Method(self._context.vm, method.address).holder
        return {klass.internal_name for klass in holder.lineage()}

    def _read_catches(self, place: BytecodePlace) -> set[str]:
        method = Method(self._context.vm, place.method.address)
        return {
            method.constants.class_name(handler.class_index)
            for handler in method.const.exception_table
            if handler.class_index and handler.start <= (place.bci or 0) < handler.end
        }


def _is_unwinding(stack: SampledStack) -> bool:
    above_java = takewhile(lambda frame: not frame.method, stack.frames)
    return stack.thread_kind == "java" and any(
        _UNWINDING.search(frame.symbol or "") for frame in above_java
    )
