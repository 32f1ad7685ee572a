"""The rows of `top`'s table: each method's time beside its rates."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sa.oops.method_names import MethodName
from sa.patterns import MethodPattern

if TYPE_CHECKING:
    from sa.top.samples import MethodRate, MethodShare, Sample


class MethodRow(NamedTuple):
    method: MethodName
    calls: float
    loops: float
    tier: int
    is_lower_bound: bool
    own: float = 0.0
    total: float = 0.0


ORDERS: dict[str, Callable[[MethodRow], Any]] = {
    "time": lambda each: (-each.own, -each.calls - each.loops, -each.total),
    "hot": lambda each: -each.calls - each.loops,
    "calls": lambda each: -each.calls,
    "loops": lambda each: -each.loops,
    "tier": lambda each: -each.tier,
    "name": lambda each: each.method,
}
T = TypeVar("T", MethodRow, "MethodRate", "MethodShare")


def method_rows(sample: Sample) -> list[MethodRow]:
    rows = {each.method: MethodRow(*each) for each in sample.methods}
    for each in sample.sampled.methods if sample.sampled else ():
        row = rows.get(each.method) or MethodRow(each.method, 0, 0, each.tier, is_lower_bound=False)
        rows[each.method] = row._replace(
            own=each.own, total=each.total, tier=max(row.tier, each.tier)
        )
    return list(rows.values())


def matching(methods: list[T], wanted: str) -> list[T]:
    """Those that match `wanted`, as a PATTERN or as part of their name."""
    if not (part := wanted.strip().casefold()):
        return methods
    pattern = MethodPattern(wanted)
    tests = {name: pattern.for_class(name) for name in {it.method.class_name for it in methods}}
    return [
        each
        for each in methods
        for holder, name, signature, *_ in [each.method]
        if part in f"{holder}.{name}".casefold()
        or ((test := tests[holder]) and test(name) and pattern.matches(holder, name, signature))
    ]


def narrowed(sample: Sample, wanted: str, order: str, limit: int) -> Sample:
    """For JSON, in which time and rates are two lists. `order` is that of the rates."""
    rates = sorted(matching(sample.methods, wanted), key=lambda it: ORDERS[order](MethodRow(*it)))
    if sampled := sample.sampled:
        sampled = sampled._replace(methods=matching(sampled.methods, wanted)[: limit or None])
    return sample._replace(methods=rates[: limit or None], sampled=sampled)
