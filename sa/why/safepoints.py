"""Safepoints that are slow to come about, or that take much time for other work than collecting."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sa.errors import Damaged, NoMatch, withhold_notices
from sa.oops.method_names import MethodName
from sa.runtime.java_thread import JavaThread, reporting_thread
from sa.runtime.safepoints import awaited_threads, current_operation, recent_operations
from sa.sampling.results import SampledStack
from sa.why.context import Context
from sa.why.finding import Finding, plural
from sa.why.places import BytecodePlace, finding_at, place_text, places_of

if TYPE_CHECKING:
    from sa.why.watch import Watch

_LEAST_PENDING, _LEAST_OTHER = 0.05, 0.1  # shares of the time
_THROUGHOUT = 0.95
_LONG = 0.02  # seconds for each safepoint, which a wait for a processor seldom takes
_ENOUGH = 5  # samples
_STARVED = 0.3  # of a thread's time awake
_LEAST_STARVED = 0.25  # of the time, since the threads that stand would not all have run anyway
_OF_A_COLLECTOR = re.compile(r"Collect|GC|G1|CMS|Shenandoah|^[XZ][A-Z]")
_STRAGGLERS_SHOWN, _LEAST_OF_A_THREAD = 3, 0.1  # of the longest wait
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
    times = safepoints.times
    count = [f"{plural(times, 'safepoint')} began in {seconds:.1f} s"] if times else []
    if (share := safepoints.pending_seconds / seconds) >= _LEAST_PENDING:
        yield from _slow_to_reach(context, watch, share, count)
    other = safepoints.seconds - safepoints.pending_seconds - collections.seconds
    if (share := other / seconds) < _LEAST_OTHER:
        return
    logged = Counter(name for name, _ in recent_operations(context.vm))
    names = [name for name, _ in logged.most_common() if not _OF_A_COLLECTOR.search(name)]
    # Otherwise it is only that the VM books a pause until its own thread runs again.
    if 2 * sum(logged[name] for name in names) >= logged.total() or not collections.seconds:
        yield finding_at(
            context,
            None,
            "safepoint",
            share,
            f"Safepoints that are not for collections stop the program {share:.0%} of the time.",
            count + [f"the VM's last operations: {', '.join(names)}"] * bool(names),
            "Find who asks for these operations, such as a monitor that dumps all threads.",
        )


def _slow_to_reach(
    context: Context, watch: "Watch", share: float, count: list[str]
) -> Iterator[Finding]:
    seconds, _, safepoints = watch.stops
    first = safepoints.stragglers[:_STRAGGLERS_SHOWN]
    stragglers = [each for each in first if each.seconds >= _LEAST_OF_A_THREAD * first[0].seconds]
    who = f'"{stragglers[0].thread}"' if stragglers else "their last thread"
    if safepoints.is_pending and share >= _THROUGHOUT and not safepoints.times:
        message = f"A safepoint is pending: all other Java threads stand still and wait for {who}."
    else:
        message = f"Safepoints are slow: Java threads wait for {who} {share:.0%} of the time."
    evidence = count + [
        f'{each.seconds:.2f} s of {seconds:.2f} s went to waiting for "{each.thread}"'
        for each in stragglers
    ]
    if safepoints.is_pending and (operation := current_operation(context.vm)):
        evidence.append(f"one is pending now, for the operation {operation}")
    names = {each.thread for each in stragglers}
    awake = [it for it in watch.stacks if it.thread in names and it.state != "waiting"]
    starved = _hits(it for it in awake if it.state == "runnable") / max(_hits(awake), 1)
    late = [stack for stack in watch.late_stacks if stack.state == "running"]
    is_long = (
        safepoints.pending_seconds > _LONG * (safepoints.times or 1) and _hits(late) >= _ENOUGH
    )
    # A short wait is over before its samples can be told from the thread's others.
    place, compiled = _commonest_code(late if is_long else awake)
    code = (
        compiled
        and (is_long or starved < _STARVED)
        and _code_without_poll(context, watch, compiled)
    )
    if not code and starved >= _STARVED:
        evidence.append(
            f"such threads lack a processor for {starved:.0%} of the time they are awake"
        )
        if share >= _LEAST_STARVED:
            yield finding_at(context, None, "safepoint", share, message, evidence, _PROCESSORS)
        return
    if place:
        evidence.append(
            f"{'meanwhile it ran' if is_long else 'it mostly runs'} {place_text(context, place)}"
        )
    if code:
        evidence.append(f"that code (compile id {code}) has a loop without a safepoint poll")
    advice = _POLL if code else _OTHERWISE
    yield finding_at(context, place, "safepoint", share, message, evidence, advice)


def _hits(stacks: Iterable[SampledStack]) -> int:
    return sum(stack.hits for stack in stacks)


def _commonest_code(stacks: list[SampledStack]) -> tuple[BytecodePlace | None, MethodName | None]:
    """The newest Java frame of most samples, and the method that it is inlined into, or its own."""
    found: Counter[tuple[BytecodePlace | None, MethodName | None]] = Counter()
    for stack in stacks:
        if places := places_of(stack.frames):
            whole = (it.method for it in stack.frames if it.method and it.kind != "inlined")
            found[places[0], next(whole, None)] += stack.hits
    return found.most_common(1)[0][0] if found else (None, None)


def _code_without_poll(context: Context, watch: "Watch", method: MethodName) -> int | None:
    """The compile id of the method's hottest code, if that has such a loop."""
    from sa.disassembly.listing import disassemble

    hits: Counter[int] = Counter()
    for each in watch.instructions:
        if each.method == method:
            hits[each.compile_id] += each.hits
    for compile_id, _ in hits.most_common(1):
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
