"""Safepoints that are slow to come about, or that take much time for other work than collecting."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sa.errors import Damaged, NoMatch, withhold_notices
from sa.runtime.java_thread import JavaThread, reporting_thread
from sa.runtime.safepoints import awaited_threads, current_operation, recent_operations
from sa.why.context import Context
from sa.why.finding import Finding, plural
from sa.why.places import Place, commonest, finding_at, place_text, places_of

if TYPE_CHECKING:
    from sa.why.watch import Watch

_LEAST_PENDING, _LEAST_OTHER = 0.05, 0.1  # shares of the time
_THROUGHOUT = 0.95
_LONG = 0.02  # seconds for each safepoint, which a wait for a processor seldom takes
_STARVED = 0.25  # of one processor
_STRAGGLERS_SHOWN = 3
_POLL = "Split the loop, or start the VM with -XX:+UseCountedLoopSafepoints."
_PROCESSORS = (
    "Give the VM more processors, or fewer busy threads; look for a CPU quota that throttles it."
)
_OTHERWISE = (
    "Look for a long loop without a poll (sa disasm TARGET METHOD), a very large array that is "
    "cleared or copied, or page faults."
)


def slow_safepoints(context: Context, watch: "Watch") -> Iterator[Finding]:
    seconds, collections, safepoints = watch.stops
    count = (
        []
        if not safepoints.times
        else [f"{plural(safepoints.times, 'safepoint')} began in {seconds:.1f} s"]
    )
    if (share := safepoints.pending_seconds / seconds) >= _LEAST_PENDING:
        yield _slow_to_reach(context, watch, share, count)
    other = safepoints.seconds - safepoints.pending_seconds - collections.seconds
    if (share := other / seconds) >= _LEAST_OTHER:
        names = Counter(name for name, _ in recent_operations(context.vm))
        last = [f"the VM's last operations: {', '.join(name for name, _ in names.most_common())}"]
        yield finding_at(
            context,
            None,
            "safepoint",
            share,
            f"Safepoints that are not for collections stop the program {share:.0%} of the time.",
            count + last * bool(names),
            "Find who asks for these operations, such as a monitor that dumps all threads.",
        )


def _slow_to_reach(context: Context, watch: "Watch", share: float, evidence: list[str]) -> Finding:
    seconds, _, safepoints = watch.stops
    stragglers = safepoints.stragglers[:_STRAGGLERS_SHOWN]
    who = f'"{stragglers[0].thread}"' if stragglers else "its last thread"
    if safepoints.is_pending and share >= _THROUGHOUT and not safepoints.times:
        message = f"A safepoint is pending: all other Java threads stand still and wait for {who}."
    else:
        message = f"Safepoints are slow: Java threads wait for {who} {share:.0%} of the time."
    evidence = evidence + [
        f'{each.seconds:.2f} s of {seconds:.2f} s went to waiting for "{each.thread}"'
        for each in stragglers
    ]
    if safepoints.is_pending and (operation := current_operation(context.vm)):
        evidence.append(f"one is pending now, for the operation {operation}")
    found: Counter[Place] = Counter()
    for stack in watch.late_stacks:
        if stack.state == "running" and (places := places_of(stack.frames)):
            found[places[0]] += stack.hits
    place = commonest(found)
    if place:
        evidence.append(f"meanwhile it ran {place_text(context, place)}")
    processor = found.total() / (watch.rate * safepoints.pending_seconds)
    if (
        place
        and safepoints.pending_seconds > _LONG * (safepoints.times or 1)
        and (code := _code_without_poll(context, watch))
    ):
        evidence.append(f"that code (compile id {code}) has a loop without a safepoint poll")
        return finding_at(context, place, "safepoint", share, message, evidence, _POLL)
    if processor < _STARVED:
        evidence.append("it mostly had no processor at those times")
        return finding_at(context, None, "safepoint", share, message, evidence, _PROCESSORS)
    return finding_at(context, place, "safepoint", share, message, evidence, _OTHERWISE)


def _code_without_poll(context: Context, watch: "Watch") -> int | None:
    from sa.disassembly.listing import disassemble

    for compile_id, _ in watch.late_code.most_common(1):
        with suppress(Damaged, NoMatch), withhold_notices():  # it has been freed since
            for listing in disassemble(context.vm, None, compile_id, replaced=True):
                if listing.summary.loops_without_poll and not listing.summary.loop_limit:
                    return compile_id
    return None


def pending_in_core(context: Context) -> Iterator[Finding]:
    """A thread that reports a fatal error reaches no safepoint either, which is no finding."""
    vm = context.vm
    awaited = [each for each in awaited_threads(vm) if each.address != reporting_thread(vm)]
    if not (running := [each for each in awaited if each.vm_state == "in_Java"]):
        return
    with suppress(Damaged):
        names = ", ".join(
            f'"{JavaThread(vm, it.address).name}"' for it in running[:_STRAGGLERS_SHOWN]
        )
        operation = current_operation(vm)
        yield finding_at(
            context,
            None,
            "safepoint",
            None,
            f"A safepoint was pending: all other Java threads stood and waited for {names}.",
            [
                *([f"it was for the operation {operation}"] if operation else []),
                "a core shows one moment, and not how long this lasted",
            ],
            f"See where that thread is with: sa threads TARGET. {_OTHERWISE}",
        )
