"""Taking a training run's share out of a profile, so that what is left happened in this run."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.oops.method_data import TYPE_FLAGS, Kind, MethodData, ProfileRecord
from sa.oops.training import training_run
from sa.profiles.profile import MethodProfile
from sa.profiles.sites import SeenType, Site

_FLAGS, _TRAPS, _RECOMPILED = 0xFF << 8, 0xFFFFFFFF << 32, 1 << 63  # in a record's header


class Inherited(NamedTuple):
    """What a profile held before this run began."""

    trap_histogram: bytes
    flagged: frozenset[int]  # the bcis at which a flag was set, so that this run's cannot be seen


def subtract_training(data: MethodData) -> Inherited | None:
    """Changes this view of a trained profile. None, and no change, if the cache is not at hand."""
    training = training_run(data.vm)
    cells = list(data.cells)
    left = training.as_left(data.address, data.size)
    fields = MethodData.invocation_counter, MethodData.decompiles, MethodData.overflow_recompiles
    counters = training.counters(data.address, *fields)
    if left is None or counters is None:
        return None
    start = data.data_address - data.address
    before = memoryview(left[start : start + 8 * len(cells)]).cast("Q")
    records = [*data.records, *data.extra_records, *data.handler_records]
    arrays = [*filter(None, [data.parameters, data.argument_info])]
    data.extra_records = [
        each for each in data.extra_records if cells[each.start] != before[each.start]
    ]
    for record in (*records, *arrays):
        cells[record.start] = _own_header(cells[record.start], before[record.start])
        for at in _count_cells(record):
            cells[at] = max(cells[at] - before[at], 0)
        for at in (*record.arguments, *filter(None, [record.result])):
            cells[at] &= TYPE_FLAGS & ~before[at] if before[at] else cells[at]
    data.cells = tuple(cells)
    calls, decompiles, recompiles = counters
    data.invocation_counter = max(data.invocation_counter - calls, 0)
    data.decompiles = max(data.decompiles - decompiles, 0)
    data.overflow_recompiles = max(data.overflow_recompiles - recompiles, 0)
    flagged = frozenset(each.bci for each in records if before[each.start] & _FLAGS)
    return Inherited(left[data.trap_histogram_address - data.address :], flagged)


def own_profile(profile: MethodProfile, inherited: Inherited) -> MethodProfile:
    """Of one that was decoded after `subtract_training`."""
    sites = tuple(_own_site(site, inherited) for site in profile.sites)
    return profile._replace(sites=sites, parameters=_own_types(profile.parameters), is_trained=True)


def _own_site(site: Site, inherited: Inherited) -> Site:
    """Without the classes that only training met, and without flags that say nothing now."""
    if site.bci in inherited.flagged:
        site = site._replace(null_seen=site.null_seen or None, is_entered=site.is_entered or None)
    return site._replace(
        receivers=tuple(each for each in site.receivers if each.hits),
        arguments=_own_types(site.arguments),
        result=next(iter(_own_types((site.result,) if site.result else ())), None),
    )


def _own_types(types: tuple[SeenType, ...]) -> tuple[SeenType, ...]:
    """A type has no counter, so it is this run's only if this run changed it."""
    return tuple(each for each in types if each.class_name or each.is_mixed or each.null_seen)


def _own_header(now: int, before: int) -> int:
    is_same_trap = not (now ^ before) & _TRAPS
    return now & ~(before & (_FLAGS | (_TRAPS if is_same_trap else _RECOMPILED)))


def _count_cells(record: ProfileRecord) -> Iterator[int]:
    first = record.start + 1
    if record.receivers:
        yield from range(first, record.receivers.start)
        yield from (at + 1 for at in record.receivers)
    elif record.kind == Kind.BRANCH:
        yield from (first, first + 2)
    elif record.kind == Kind.MULTI_BRANCH:
        yield from range(first + 1, record.end, 2)
    elif record.kind == Kind.RET:
        yield from (first, *range(first + 2, record.end, 3))
    elif record.kind == Kind.ARG_INFO:  # not counts, but bits that are only ever set
        yield from range(first + 1, record.end)
    elif record.kind not in (Kind.BIT, Kind.SPECULATIVE_TRAP, Kind.PARAMETERS_TYPE):
        yield first
