"""What a profile says about each bytecode."""

from functools import lru_cache
from typing import Literal, NamedTuple

from sa.oops.constant_pool import MemberRef
from sa.schema import Key, if_set, json_form, keys_of

SiteKind = Literal[
    "branch", "jump", "switch", "ret", "call", "virtual_call", "type_check", "trap", "handler"
]


@json_form(address=None, body=if_set("body"))
class Receiver(NamedTuple):
    """A class that came to a call or a type check."""

    class_name: str | None  # None if it cannot be read
    hits: int
    address: int  # of its Klass
    body: str | None = (
        None  # what the class of a lambda runs: "lambda at Shop.java:12 (Shop.lambda$0)"
    )

    def __str__(self) -> str:
        return self.body or self.class_name or "?"


class Case(NamedTuple):
    """One way out of a switch."""

    value: int | None  # None for a switch's default, and for the targets of a `ret`
    target: int
    hits: int
    probability: float | None  # among the cases of its site; None if that never ran


class SeenType(NamedTuple):
    """What was passed or returned."""

    slot: int | None  # the callee's local variable; None for a return value
    class_name: str | None  # the only class seen; None if there was none, or there were several
    is_mixed: bool
    null_seen: bool


def _of_kind(*kinds: SiteKind) -> Key:
    return Key(when=f"it.kind in {kinds}")


_callee_keys = lru_cache(1 << 14)(keys_of)  # many sites have the same callee
_OF_BRANCH = _of_kind("branch", "jump")
_OF_SWITCH = _of_kind("switch", "ret")
_OF_CHECK = _of_kind("type_check")
_OF_TYPED_CALL = Key(when="it.arguments or it.result")


@json_form(
    member=None,
    target=_OF_BRANCH,
    probability=_OF_BRANCH,
    callee=_of_kind("call", "virtual_call")._replace(of="member", via=_callee_keys),
    other=_of_kind("virtual_call", "type_check"),
    arguments=_OF_TYPED_CALL,
    result=_OF_TYPED_CALL,
    type=_OF_CHECK._replace(of="member", via=lambda tested: tested.class_name.replace("/", ".")),
    failures=_OF_CHECK,
    null_seen=_OF_CHECK,
    cases=_OF_SWITCH,
    is_lower_bound=_OF_SWITCH,
    is_entered=_of_kind("handler"),
)
class Site(NamedTuple):
    """One record of a profile. What its kind does not have is None or empty."""

    bci: int
    line: int | None
    kind: SiteKind
    bytecode: str
    member: MemberRef | None = None  # the callee, or the class that is tested for
    hits: int | None = None  # how often it ran while it was being profiled
    taken: int | None = None
    not_taken: int | None = None
    target: int | None = None
    cases: tuple[Case, ...] = ()
    receivers: tuple[Receiver, ...] = ()  # the first classes that came, most frequent first
    other: int | None = None  # hits by classes that found all the rows taken
    failures: int | None = None  # of a type check, in the VMs that count them
    null_seen: bool | None = None
    arguments: tuple[SeenType, ...] = ()
    result: SeenType | None = None
    is_entered: bool | None = None  # of a handler
    is_lower_bound: bool = False  # a switch that only the interpreter counts

    @property
    def probability(self) -> float | None:
        """That a branch is taken."""
        return self.taken / self.hits if self.hits and self.taken is not None else None
