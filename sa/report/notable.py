"""The methods that deserve a closer look, with their profiles and control-flow graphs."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from sa.errors import Damaged, incomplete
from sa.hotspot.vm import HotSpot
from sa.oops.method_names import method_names
from sa.profiles.flow import FlowGraph, flow_graph
from sa.profiles.profile import MethodProfile, warn_of_losses
from sa.profiles.reader import decode_profiles
from sa.runtime.counts import MethodCounts, heat
from sa.why.context import Context

_PER_REASON = 200


class NotableMethod(NamedTuple):
    """A method that the report draws."""

    profile: MethodProfile
    graph: FlowGraph


def notable_methods(
    vm: HotSpot, methods: list[MethodCounts], wanted: set[int], suspects: Iterable[Iterable[int]]
) -> list[NotableMethod]:
    """All of `wanted`, the first of each list of `suspects`, and the hottest of `methods`.

    The JDK's methods are the hottest in most programs, so the program's own are ranked apart too.
    """
    warm = [each for each in methods if heat(each)]
    hottest = (each.address for each in warm)
    is_jdk = Context(vm).is_jdk
    own = (each.address for each in warm if not is_jdk(each.method))
    chosen = wanted.union(*(islice(each, _PER_REASON) for each in (*suspects, hottest, own)))
    by_class = sorted(each for each in methods if each.address in chosen)
    profiles = zip(by_class, decode_profiles(vm, by_class), strict=True)
    results = {counts: _examine(vm, profile) for counts, profile in profiles}
    if vm.target.is_live:  # the memory of a class that was unloaded meanwhile may have been reused
        now = method_names(vm, chosen)
        results = {key: each for key, each in results.items() if now.get(key.address) == key.method}
    notable = []
    for counts, result in results.items():
        if isinstance(result, Damaged):
            incomplete(f"the graph of {counts} is missing: {result.cause}")
        elif result.graph.blocks:
            notable.append(result)
    warn_of_losses(each.profile for each in notable)
    return notable


def _examine(vm: HotSpot, profile: MethodProfile | Damaged) -> NotableMethod | Damaged:
    if isinstance(profile, Damaged):
        return profile
    try:
        return NotableMethod(profile, flow_graph(vm, profile))
    except Damaged as error:
        return error
