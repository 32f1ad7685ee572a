"""Checks of a method's standing with the compilers: too large, barred, or often deoptimized."""

from collections.abc import Iterator
from itertools import compress

from sa.hotspot.layouts.profiles import HUGE_METHOD_LIMIT, status_bits
from sa.hotspot.tiers import C2_TIER
from sa.hotspot.vm import HotSpot
from sa.profiles.deopts import MethodDeopts
from sa.profiles.traps import COUNT_LIMIT, MEANINGS, Trap
from sa.why.context import Context
from sa.why.finding import HOT, Finding, plural
from sa.why.subject import Subject

# A sound method is recompiled once or twice as its rare paths are first taken.
_DECOMPILES, _JDK_DECOMPILES = 3, 12
_UNCOUNTED = 6  # three times, for a method that also has OSR code
_OSR_LOOPS = 60_000  # where the VM first compiles a loop
_FUTILE_TRAPS = 3  # of the five that the ring has room for
_TRAPS_SHOWN = 6


def status(subject: Subject) -> int:
    vm = subject.method.vm
    return vm.target.u32(subject.method.address + status_bits(vm).offset)


def is_huge(vm: HotSpot, size: int) -> bool:
    return size > HUGE_METHOD_LIMIT and bool(vm.flags.get("DontCompileHugeMethods"))


def too_large(context: Context, subject: Subject) -> Iterator[Finding]:
    size = subject.method.const.code_size
    if not subject.counts.tier and is_huge(context.vm, size):
        yield subject.finding(
            "too_large",
            f"{subject.name.short_name} is too large to compile, so it is always interpreted.",
            [f"{size:,} bytes of bytecode; the limit is {HUGE_METHOD_LIMIT:,}", subject.activity],
            "Split it into smaller methods, or start the VM with -XX:-DontCompileHugeMethods.",
        )


def barred(context: Context, subject: Subject) -> Iterator[Finding]:
    counts, name = subject.counts, subject.name.short_name
    bits, marks = status_bits(context.vm), status(subject)
    no_c1, no_c2 = marks & bits.not_c1, marks & bits.not_c2
    no_osr = marks & bits.not_c2_osr and counts.backedge_count >= _OSR_LOOPS
    if counts.tier == C2_TIER or subject.method.is_native:
        return
    if not (no_c2 or no_osr or (no_c1 and not counts.tier)):
        return
    if is_huge(context.vm, subject.method.const.code_size):
        return
    barred_for = " and ".join(compress(("C1", "C2"), (no_c1, no_c2)))
    mark = f"for {barred_for}" if barred_for else "on the stack (OSR) by C2"
    evidence = [f"the VM has marked it as not compilable {mark}", subject.activity]
    if option := _exclusion(context, subject):
        message = f"{name} is excluded from compilation by {option}."
        yield subject.finding("excluded", message, evidence, "Remove or narrow that option.")
        return
    cause, advice = _cause_of_bar(context, subject, is_osr_only=not barred_for)
    yield subject.finding("not_compilable", f"{name} is not compilable: {cause}.", evidence, advice)


def _exclusion(context: Context, subject: Subject) -> str | None:
    if option := context.command_for("exclude", subject.name):
        return option
    only = context.commands("compileonly")
    if only and not context.command_for("compileonly", subject.name):
        return only[0][0]
    return None


def _cause_of_bar(context: Context, subject: Subject, is_osr_only: bool) -> tuple[str, str]:
    flags, profile = context.vm.flags, subject.profile
    for count, cutoff in (
        (profile.decompiles, "PerMethodRecompilationCutoff"),
        (profile.recompiles, "PerBytecodeRecompilationCutoff"),
    ):
        if count > flags.number(cutoff) >= 0:
            return (
                f"the VM gave up after {plural(count, 'recompilation')} ({cutoff})",
                f"See what keeps failing with: sa deopts TARGET '{subject.name.short_name}'",
            )
    for flag in ("CompileOnly", "CompileCommandFile", "CompilerDirectivesFile"):
        if value := flags.get(flag):
            return (
                f"a compiler gave up on it, or -XX:{flag}={value} excludes it",
                "Look at that option. If it is not the cause, -XX:+PrintCompilation gives the "
                "reason as COMPILE SKIPPED.",
            )
    if is_osr_only:
        return (
            "C2 could not compile its loop while it was running",
            "Move the loop's body into a method of its own.",
        )
    return (
        "a compiler gave up on it, or a directive excludes it",
        "Run with -XX:+PrintCompilation, which gives the reason as COMPILE SKIPPED. Splitting the "
        "method often helps.",
    )


def deoptimized(context: Context, subject: Subject) -> Iterator[Finding]:
    profile, name = subject.profile, subject.name.short_name
    least = _DECOMPILES if subject.bar == HOT else _JDK_DECOMPILES
    count = max(profile.decompiles, profile.recompiles)
    if count < 2:
        return
    traps = [trap for trap in profile.traps if trap.is_recompiled is not False]
    counts = dict(profile.trap_counts)
    # The likeliest culprit is a known place with the most frequent reason.
    traps.sort(key=lambda trap: (trap.bci is None, -counts.get(trap.reason, 0)))
    evidence = [_trap_text(trap) for trap in traps[:_TRAPS_SHOWN]]
    if len(traps) > _TRAPS_SHOWN:
        evidence.append(f"and {len(traps) - _TRAPS_SHOWN} more places")
    if counts:
        totals = (f"{r} {n}{' or more' * (n >= COUNT_LIMIT)}" for r, n in counts.items())
        evidence.append(f"traps by reason: {', '.join(totals)}")
    if profile.recompiles:
        evidence.append(f"{plural(profile.recompiles, 'time')} at a place that had failed before")
    if not traps:
        evidence.append(
            "it has no trap of its own, so an inlined callee trapped, or a class was loaded or "
            "redefined, or a call site was relinked"
        )
    if count == profile.decompiles:
        message = (
            f"{name} was deoptimized repeatedly: its optimized code was discarded {count:,} times."
        )
    else:
        message = f"Traps in {name} made the VM recompile the code that inlines it {count:,} times."
    yield subject.finding(
        "deoptimized",
        message,
        [*evidence, subject.activity],
        "Look again later: if the count has stopped growing, it cost only warm-up time. Otherwise "
        "warm up with input that takes these paths, or move them into a method of their own.",
        traps[0].bci if traps else None,
        count,
        is_minor=count < least,
        discards=count,
    )


def keeps_losing_code(context: Context, subject: Subject) -> Iterator[Finding]:
    """For the discards that the VM does not count, and so never gives up on."""
    history = MethodDeopts.of(subject.profile, context.discards.get(subject.name.address))
    if (count := history.uncounted_discards) < 2:
        return
    yield subject.finding(
        "deoptimized",
        f"{subject.name.short_name} loses its compiled code again and again, because something "
        f"that the code depends on changes: it was discarded at least {history.discards:,} times.",
        [
            f"the VM did not count {count:,} of these, so no trap caused them: a call site was "
            "relinked, or a class was loaded or redefined",
            subject.activity,
        ],
        "See whether it goes on with: sa top TARGET. If so, look for a MutableCallSite or a "
        "SwitchPoint that keeps changing, and keep that value in a field instead.",
        weight=history.discards,
        discards=history.discards,
        is_minor=count < (_UNCOUNTED if subject.bar == HOT else _JDK_DECOMPILES),
    )


def keeps_trapping(context: Context, subject: Subject) -> Iterator[Finding]:
    """After too many recompilations, C2 leaves a trap in place however often it is taken."""
    if not subject.profile.trap_counts:
        return
    for (method, bci, reason), count in context.futile_traps.items():
        if method.key == subject.name.key and count >= _FUTILE_TRAPS:
            yield subject.finding(
                "deoptimized",
                f"{subject.name.short_name} falls back to the interpreter every time it gets "
                "here, and the VM no longer recompiles it.",
                [f"{count} of the VM's last events are this {reason} trap, with the action none"],
                "Restart the VM, and warm it up with input that takes this path.",
                bci,
            )


def _trap_text(trap: Trap) -> str:
    place = f"line {trap.line}" if trap.line else f"bci {trap.bci}"
    meaning = MEANINGS.get(trap.reason) or " or ".join(trap.candidates)
    what = f"{trap.reason} ({meaning})" if meaning else trap.reason
    return what if trap.bci is None else f"{place}: {what}"
