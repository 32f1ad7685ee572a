"""A method's profile, as a result."""

from collections.abc import Iterable
from typing import NamedTuple

from sa.errors import incomplete_each
from sa.oops.method_names import MethodName
from sa.profiles.sites import SeenType, Site
from sa.profiles.traps import Trap
from sa.runtime.counts import MethodCounts
from sa.schema import Key, each_of, json_form


@json_form(
    sites=each_of(Site),
    invocations=Key(of="counts.invocation_count"),
    backedges=Key(of="counts.backedge_count"),
    lower_bound=Key(of="counts.is_lower_bound"),
    tier=Key(of="counts.tier"),
    **dict.fromkeys(("counts", "trap_counts", "decompiles", "recompiles", "lost")),
)
class MethodProfile(NamedTuple):
    """All that the VM has gathered about how a method runs."""

    method: MethodName
    counts: MethodCounts
    is_profiled: bool = False  # the VM makes a profile only once a method is warm
    profiled_calls: int | None = None  # the calls since then, which the sites' counts belong to
    sites: tuple[Site, ...] = ()  # in order of bci
    parameters: tuple[SeenType, ...] = ()
    modified_arguments: tuple[int, ...] = ()  # the slots whose objects escape analysis saw written
    traps: tuple[Trap, ...] = ()
    trap_counts: tuple[tuple[str, int], ...] = ()  # by reason, most frequent first
    decompiles: int = 0  # how often its tier 4 code was discarded
    recompiles: int = 0  # how often that was for a trap at a place that had caused it before
    lost: tuple[str, ...] = ()  # the parts that could not be decoded
    is_trained: bool = False  # the compilers also see a training run's counts, left out here

    def __str__(self) -> str:
        return str(self.method)


def warn_of_losses(methods: Iterable[MethodProfile]) -> None:
    problems = [f"in the profile of {each}, {what}" for each in methods for what in each.lost]
    incomplete_each(problems, "profile records are missing")
