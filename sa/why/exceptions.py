"""Checks for methods that throw or catch all the time.

Only the interpreter counts exceptions as such. But the branches and calls on the way to a throw,
and those in a handler, are counted until tier 4.
"""

import re
from collections.abc import Iterator

from sa.oops.bytecodes import OPCODES, Instruction
from sa.oops.method import Handler
from sa.profiles.flow import counted_blocks, most_hits
from sa.profiles.profile import MethodProfile
from sa.profiles.traps import COUNT_LIMIT
from sa.runtime.counts import MethodCounts
from sa.why.context import Context
from sa.why.finding import Finding
from sa.why.subject import Subject

_LEAST_THROWS, _LEAST_SHARE = 100, 0.02  # by edge counters
_ALWAYS = 100_000  # throws that matter at any share
_LEAST_INTERPRETED, _LEAST_INTERPRETED_SHARE = 20, 0.05
_WARM_UP_CALLS = 200  # that the interpreter runs at the least
_TRAPS_PER_DECOMPILE = 8  # that compiled code may add to a count without any exception
_THROW = re.compile(bytes([OPCODES["athrow"]]))
_FEW_THROWS = 20  # to bound more, one by one, takes longer than to count all the blocks
_FAILED_TYPE_CHECKS = {
    OPCODES["checkcast"]: "ClassCastException",
    OPCODES["aastore"]: "ArrayStoreException",
}
_IMPLICIT = {
    "null_check": "NullPointerException",
    "range_check": "ArrayIndexOutOfBoundsException",
    "div0_check": "ArithmeticException",
}
ADVICE = (
    "Test for the case instead of throwing. Where the exception must stay, reuse one that has no "
    "stack trace."
)


def exception_heavy(context: Context, subject: Subject) -> Iterator[Finding]:
    """At most one finding, from the best evidence."""
    catches = [each for each in subject.method.const.exception_table if each.class_index]
    finding = (
        _counted(subject, catches)
        or _implicit(subject, catches)
        or _caught_from_callee(context, subject, catches)
        or _passed_on(context, subject)
    )
    if finding:
        yield finding


def _counted(subject: Subject, catches: list[Handler]) -> Finding | None:
    if not (_may_catch_often(subject, catches) or _may_throw_often(subject)):
        return None
    blocks = counted_blocks(subject.method, subject.profile)
    busiest = max((block.hits or 0 for block in blocks), default=0)
    handlers = {handler.bci: handler for handler in catches}
    for body, hits, _ in sorted(blocks, key=lambda block: -(block.hits or 0)):
        if not hits or hits < min(max(_LEAST_THROWS, _LEAST_SHARE * busiest), _ALWAYS):
            break
        if body[-1].name == "athrow":
            what, bci = f"throws {_made_in(subject, body)}", body[-1].bci
        elif handler := handlers.get(body[0].bci):
            what, bci = f"catches {_caught(subject, handler)}", handler.bci
        else:
            continue
        evidence = [
            f"{hits:,} times while it was profiled, in which its busiest code ran {busiest:,} times"
        ]
        message = f"{subject.name.short_name} {what} very often."
        return subject.finding("exception_heavy", message, evidence, ADVICE, bci, hits)
    return None


def _may_catch_often(subject: Subject, catches: list[Handler]) -> bool:
    """The count of a handler's block is that of one of its sites."""
    for start in {handler.bci for handler in catches}:
        for site in subject.profile.sites:
            if site.bci >= start and (site.hits or 0) >= _LEAST_THROWS:
                return True
            if site.bci >= start and site.target is not None:
                break
    return False


def _may_throw_often(subject: Subject) -> bool:
    """An operand may look like a throw, which only costs a closer look."""
    throws = [each.start() for each in _THROW.finditer(subject.method.bytecodes)]
    return len(throws) > _FEW_THROWS or any(
        most_hits(subject.profile, bci) >= _LEAST_THROWS for bci in throws
    )


def _implicit(subject: Subject, catches: list[Handler]) -> Finding | None:
    """The interpreter counts the exceptions that the VM raises as traps."""
    profile = subject.profile
    least = _LEAST_INTERPRETED + _TRAPS_PER_DECOMPILE * profile.decompiles
    counts = dict(profile.trap_counts)
    escapes = subject.counts.throwout_count or 0
    for trap in profile.traps:
        count = counts.get(trap.reason, 0)
        if trap.bci is None or count < min(least, COUNT_LIMIT):
            continue
        if not (exception := _raised_by(trap.reason, subject.method.bytecodes[trap.bci])):
            continue
        if escapes >= _LEAST_INTERPRETED or _handler_at(catches, trap.bci):
            return subject.finding(
                "exception_heavy",
                f"{subject.name.short_name} raises {exception} very often.",
                [
                    f"at least {count} {trap.reason} traps; compiled code does not count them",
                    subject.activity,
                ],
                "Test for the case instead of letting it fail.",
                trap.bci,
                count,
            )
    return None


def _raised_by(reason: str, opcode: int) -> str | None:
    """Older VMs note a failed store as class_check, and newer ones as array_check."""
    if reason in ("class_check", "array_check"):
        return _FAILED_TYPE_CHECKS.get(opcode)
    return _IMPLICIT.get(reason)


def _caught_from_callee(
    context: Context, subject: Subject, catches: list[Handler]
) -> Finding | None:
    """For a handler that has no counter of its own, such as one that only returns."""
    for site in subject.profile.sites if catches else ():
        handler = _handler_at(catches, site.bci)
        if not handler or not site.kind.endswith("call") or (site.hits or 0) < subject.bar:
            continue
        if _was_never_entered(subject.profile, handler):
            continue
        for callee in context.targets(subject.method, site):
            counts = context.counts(callee)
            # The callee's throws may come from its other callers, unless this one makes most calls.
            if 2 * (site.hits or 0) >= counts.invocation_count and _throws_often(context, counts):
                return subject.finding(
                    "exception_heavy",
                    f"{subject.name.short_name} calls {callee.short_name}, which throws very "
                    f"often, in a try block that catches {_caught(subject, handler)}.",
                    [
                        f"{site.hits:,} profiled calls from here",
                        _throwouts_text(context.examined(counts), callee.name),
                    ],
                    ADVICE,
                    site.bci,
                    counts.throwout_count,
                )
    return None


def _passed_on(context: Context, subject: Subject) -> Finding | None:
    counts = subject.counts
    if not _throws_often(context, counts):
        return None
    return subject.finding(
        "exception_heavy",
        f"Many calls of {subject.name.short_name} ended in an exception.",
        [_throwouts_text(context.examined(counts), "it"), subject.activity],
        ADVICE,
        weight=counts.throwout_count,
        # A profile that shows no throw means that it only passes on those of its callees.
        is_minor=subject.profile.is_profiled,
    )


def _throws_often(context: Context, counts: MethodCounts) -> bool:
    throwouts = counts.throwout_count or 0
    if throwouts < _LEAST_INTERPRETED:
        return False
    interpreted = counts.invocation_count
    profile = context.profile(counts)
    if isinstance(profile, MethodProfile) and profile.is_profiled:
        interpreted = max(interpreted - (profile.profiled_calls or 0), _WARM_UP_CALLS)
    return throwouts >= _LEAST_INTERPRETED_SHARE * interpreted


def _was_never_entered(profile: MethodProfile, handler: Handler) -> bool:
    return any(site.bci == handler.bci and site.is_entered is False for site in profile.sites)


def _throwouts_text(counts: MethodCounts, name: str) -> str:
    note = ", and compiled code does not count them" if counts.is_throwout_lower_bound else ""
    return f"{counts.throwout_count:,} exceptions left {name} in the interpreter{note}"


def _handler_at(catches: list[Handler], bci: int) -> Handler | None:
    return next((each for each in catches if each.start <= bci < each.end), None)


def _made_in(subject: Subject, body: list[Instruction]) -> str:
    made = next((each for each in body if each.name == "new"), None)
    return _simple_name(subject, int.from_bytes(made.operands)) if made else "an exception"


def _caught(subject: Subject, handler: Handler) -> str:
    return _simple_name(subject, handler.class_index)


def _simple_name(subject: Subject, class_index: int) -> str:
    return subject.method.constants.class_name(class_index).rpartition("/")[2]
