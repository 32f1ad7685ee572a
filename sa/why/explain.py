"""Why a VM is slow: the findings of its counters, ranked by their cost during a short watch."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sa.errors import SaError, TargetGone, incomplete
from sa.hotspot.vm import HotSpot
from sa.oops.method_names import MethodName
from sa.sampling.results import Recording
from sa.schema import Key, json_form
from sa.why.context import Context
from sa.why.finding import Finding
from sa.why.ranking import by_counts, grouped
from sa.why.survey import Survey

if TYPE_CHECKING:
    from sa.why.costs import Costs
    from sa.why.watch import Watch

_LEAST_JAVA_SAMPLES = 10  # below which the program is idle
_MOST_SMALL, _LARGE = 5, 0.05  # after the fifth finding, only large ones are worth reading
_SHARED = ("stuck", "code_cache_full")  # kinds that are found from all methods together
_OF_THREADS = ("safepoint", "gc_pressure", "lock_contention")  # whose share is not of CPU samples


@json_form(seconds=Key(via=lambda seconds: round(seconds, 3)), recording=None)
class Explanation(NamedTuple):
    """What makes a VM slow."""

    findings: list[Finding]  # the costliest first
    dormant: list[Finding]  # those that cost little or nothing during the watch, likewise
    seconds: float = 0.0  # for which it was watched
    samples: int | None = None  # of running threads
    is_ranked_by_samples: bool = False  # and not by counts, as in a core or an idle VM
    recording: Recording | None = None  # of the running threads during the watch


def explain(vm: HotSpot, pattern: str | None, seconds: float) -> Explanation:
    if not seconds >= 0:
        raise SaError(f"a VM cannot be watched for {seconds} seconds", "Ask for 0 or more.")
    survey = Survey(vm, pattern)
    counted = survey.of_all()
    unwatched = [each for each in counted if survey.is_of_one_method or not each.is_minor]
    if not vm.target.is_live:
        from sa.why.safepoints import pending_in_core

        unwatched += pending_in_core(survey.context)
    by_count = Explanation(by_counts(unwatched, survey.main_classes), [])
    if not (seconds and vm.target.is_running):
        return by_count
    from sa.why.costs import Costs
    from sa.why.watch import watch

    try:
        seen = watch(vm, seconds)
    except TargetGone:
        incomplete("the VM exited during the watch, so the findings are ranked by their counts")
        return by_count
    except SaError as error:
        incomplete(f"the findings are ranked by their counts, for want of samples: {error.cause}")
        return by_count
    later = Survey(vm, pattern)
    costs = Costs(later.context, seen.running)
    of_threads = _of_threads(later.context, seen, survey.matches)
    by_count = by_count._replace(
        seconds=seen.stops.seconds, samples=costs.total, recording=seen.cpu
    )
    if costs.own.total() < _LEAST_JAVA_SAMPLES and not of_threads:
        return by_count
    of_code = _of_code(later, seen, costs, counted, survey.matches)
    of_code = [each for each in of_code if survey.is_of_one_method or not each.is_minor]
    shown, dormant = _fold(
        by_counts(of_threads + of_code, survey.main_classes), costs, survey.is_of_one_method
    )
    return by_count._replace(findings=shown, dormant=dormant, is_ranked_by_samples=True)


def _of_threads(
    context: Context, seen: "Watch", is_wanted: Callable[[MethodName], bool]
) -> list[Finding]:
    from sa.why.collections import gc_pressure
    from sa.why.locks import lock_contention
    from sa.why.safepoints import slow_safepoints

    return [
        *slow_safepoints(context, seen),
        *gc_pressure(context, seen),
        *lock_contention(context, seen, is_wanted),
    ]


def _of_code(
    later: Survey,
    seen: "Watch",
    costs: "Costs",
    counted: list[Finding],
    is_wanted: Callable[[MethodName], bool],
) -> list[Finding]:
    """The methods that ran are examined again, since their counters have grown meanwhile."""
    from sa.why.throws import Throws

    hot = {
        it
        for it, hits in costs.own.items()
        if costs.is_running(costs.share(2 * hits)) and is_wanted(it)
    }
    discards: dict[MethodName | None, int] = dict.fromkeys(hot, 0)
    for each in counted:
        discards[each.method] = max(each.discards, discards.get(each.method, 0))
    found = [each for each in counted if each.method not in hot or each.kind in _SHARED]
    found = [costs.weigh(each, discards.get(each.method)) for each in found + later.of(sorted(hot))]
    found += [it for it in costs.unprofiled_dispatches(found) if it.method and is_wanted(it.method)]
    for thrown, same in list(Throws(later.context, costs, seen.running).findings(found, is_wanted)):
        found = [thrown, *(each for each in found if each not in same)]
    return found


def _fold(
    findings: list[Finding], costs: "Costs", keeps_all: bool
) -> tuple[list[Finding], list[Finding]]:
    """Those to show and the dormant ones. Equal shares keep their order."""

    def ranked(some: list[Finding]) -> list[Finding]:
        return sorted(some, key=lambda each: -(each.share or 0))

    shown: list[Finding] = []
    dormant: list[Finding] = []
    for each in ranked(grouped(ranked(findings))):
        share = each.share or 0
        matters = share >= _LARGE or len(shown) < _MOST_SMALL
        is_shown = keeps_all or (matters and (each.kind in _OF_THREADS or costs.is_running(share)))
        (shown if is_shown else dormant).append(each)
    return shown, dormant
