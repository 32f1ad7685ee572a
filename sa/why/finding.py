"""A finding: one thing that holds the VM back."""

from typing import Literal, NamedTuple, get_args

from sa.hotspot.vm import HotSpot
from sa.oops.lambdas import is_lambda_class, plain_name
from sa.oops.search import MethodName
from sa.schema import Key, json_form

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


def lambda_note(vm: HotSpot, method: MethodName) -> list[str]:
    """As evidence, what the class is that the VM has spun for a lambda."""
    if is_lambda_class(method.class_name) and (name := plain_name(vm, method)) != method.short_name:
        return [f"the VM made this class for {name}"]
    return []


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
