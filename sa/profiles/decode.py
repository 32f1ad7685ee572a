"""Choosing the methods whose profiles are decoded."""

from collections.abc import Callable, Collection
from itertools import compress

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.search import MethodName, read_methods, without_cycle_collector
from sa.profiles.profile import MethodProfile, warn_of_losses
from sa.runtime.counts import CountReader, MethodCounts, heat


@without_cycle_collector()
def method_profiles(vm: HotSpot, pattern: str | None = None, limit: int = 0) -> list[MethodProfile]:
    """Hottest first. Methods that have no profile come last, and only for a pattern."""
    profiles = read_profiles(
        vm, pattern, lambda found: [bool(pattern or at) for at in found], limit
    )
    profiles.sort(key=lambda each: (each.is_profiled, heat(each.counts)), reverse=True)
    return profiles[: limit or None]


def read_profiles(
    vm: HotSpot,
    pattern: str | None,
    choose: Callable[[list[int]], list[bool]],
    limit: int = 0,
    also: Collection[int] = (),
) -> list[MethodProfile]:
    """`choose` says which to decode, given the addresses of many MethodData, with 0 for none.

    The methods whose addresses are in `also` are decoded in any case.
    With a `limit`, the result holds that many of the hottest, and perhaps some more.
    """
    # Before the look at the code, since numpy speeds that up too.
    from sa.profiles.reader import decode_profiles, profile_addresses

    counter = CountReader(vm)

    def are_chosen(methods: list[int], profiles: list[int]) -> list[bool]:
        flags = choose(profiles)
        return [it or at in also for at, it in zip(methods, flags, strict=True)] if also else flags

    def read(methods: list[MethodName]) -> list[MethodProfile | Damaged | None]:
        own = [method.address for method in methods]
        addresses = profile_addresses(vm, own)
        chosen = list(compress(methods, are_chosen(own, addresses)))
        counts = dict(zip(chosen, counter.read(chosen), strict=True))
        if limit:
            has_profile = set(compress(methods, addresses))
            sound = [
                (m in has_profile, heat(c), m)
                for m, c in counts.items()
                if isinstance(c, MethodCounts)
            ]
            for _, _, method in sorted(sound, reverse=True)[limit:]:
                del counts[method]
        counted = [each for each in counts.values() if isinstance(each, MethodCounts)]
        decoded = iter(decode_profiles(vm, counted))
        return [
            next(decoded) if isinstance(each, MethodCounts) else each
            for each in map(counts.get, methods)
        ]

    profiles = read_methods(
        vm, pattern, read, lambda found: are_chosen(found, profile_addresses(vm, found))
    )
    warn_of_losses(profiles)
    return profiles
