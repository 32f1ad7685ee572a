"""A finding, and the method under examination that gives rise to one."""

from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from sa.hotspot.vm import HotSpot
from sa.oops.lambdas import is_lambda_class, plain_name
from sa.oops.method import Method
from sa.oops.search import MethodName
from sa.profiles.decode import MethodProfile
from sa.runtime.counts import heat
from sa.schema import Key, json_form
from sa.types.cached import cached_property

if TYPE_CHECKING:
    from sa.why.context import Context

# Most serious first.
FindingKind = Literal[
    "safepoint",
    "gc_pressure",
    "lock_contention",
    "code_cache_full",
    "stuck",
    "too_large",
    "excluded",
    "not_compilable",
    "deoptimized",
    "exception_heavy",
    "megamorphic",
    "not_inlined",
]
KINDS = get_args(FindingKind)
# Counts stop when C2 takes over, which is after about 5,000 calls, so "hot" must be less.
HOT = 2_000


@json_form(
    share=Key(via=lambda share: round(share, 4)),
    weight=None,
    is_minor=None,
    discards=None,
    others=None,
)
class Finding(NamedTuple):
    """One thing that holds the VM back, with its evidence and what to try."""

    kind: FindingKind
    message: str  # what is wrong, in a sentence
    evidence: tuple[str, ...]
    advice: str  # what to try
    method: MethodName | None = None  # None for the VM as a whole
    source_file: str | None = None
    line: int | None = None
    bci: int | None = None
    is_jdk: bool = False
    weight: int = 0  # the count that ranks findings of one kind
    is_minor: bool = False  # usual in sound programs, so only given when one method is asked about
    share: float | None = None  # of the samples, or of the threads' time; None without a watch
    discards: int = 0  # of its method's code so far, if that is what it is about
    others: tuple[int, ...] = ()  # the addresses of more methods for which it holds


class Subject:
    """A warm method. `bar` is the count from which something in it is hot."""

    def __init__(self, context: "Context", profile: MethodProfile, is_jdk: bool, bar: int) -> None:
        self._context = context
        self.profile = profile
        self.counts = profile.counts
        self.method = Method(context.vm, profile.method.address)
        self.name = profile.method
        self.is_jdk = is_jdk
        self.bar = bar

    @cached_property
    def activity(self) -> str:
        """How much it ran, as evidence."""
        counts = self._context.examined(self.counts)
        least = "at least " if counts.is_lower_bound else ""
        loops = f" and {counts.backedge_count:,} loop iterations" if counts.backedge_count else ""
        now = f"runs at tier {counts.tier}" if counts.tier else "has no compiled code"
        return f"{least}{plural(counts.invocation_count, 'call')}{loops}; it {now}"

    def finding(
        self,
        kind: FindingKind,
        message: str,
        evidence: list[str],
        advice: str,
        bci: int | None = None,
        weight: int | None = None,
        is_minor: bool = False,
        discards: int = 0,
    ) -> Finding:
        return Finding(
            kind,
            message,
            (*evidence, *lambda_note(self.method.vm, self.name)),
            advice,
            self.name,
            self.method.holder.source_file,
            self.method.line_at(bci or 0),
            bci,
            self.is_jdk,
            heat(self.counts) if weight is None else weight,
            is_minor,
            discards=discards,
        )


def lambda_note(vm: HotSpot, method: MethodName) -> list[str]:
    """As evidence, what the class is that the VM has spun for a lambda."""
    if is_lambda_class(method.class_name) and (name := plain_name(vm, method)) != method.short_name:
        return [f"the VM made this class for {name}"]
    return []


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
