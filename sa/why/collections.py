"""The time that goes to garbage collection, and the places that allocate."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from sa.disassembly.summary import ALLOCATING_STUB
from sa.errors import Damaged
from sa.gc.registry import collector_of
from sa.oops.allocations import allocated_at
from sa.oops.method import Method
from sa.sampling.results import SampledStack
from sa.sampling.stops import CollectionTime
from sa.why.context import Context
from sa.why.finding import Finding, plural
from sa.why.places import BytecodePlace, commonest, finding_at, own_place, place_text, places_of
from sa.why.watch import Watch

_LEAST_SHARE = 0.1
_LEAST_PROCESSORS = 0.05  # that the collector must use, for its share of the samples to matter
_NEARLY_FULL = 0.85
_SITES_SHOWN, _LEAST_OF_A_SITE = 3, 0.05
_MB = 1 << 20


class _Allocator(NamedTuple):
    place: BytecodePlace  # outside the JDK's library
    what: str


def gc_pressure(context: Context, watch: Watch) -> Iterator[Finding]:
    seconds, collections, _ = watch.stops
    running = watch.running
    collecting = sum(stack.hits for stack in running if stack.thread_kind == "collector")
    of_samples = collecting / max(sum(stack.hits for stack in running), 1)
    is_busy = collecting >= _LEAST_PROCESSORS * watch.rate * seconds
    allocators, stalled = _allocators(context, watch)
    shares = {
        "Collections stop the program for {:.0%} of the time": collections.seconds / seconds,
        "The collector takes {:.0%} of the VM's processor time": of_samples * is_busy,
        "Threads wait for the collector to free memory for {:.0%} of their time": stalled,
    }
    text, share = max(shares.items(), key=lambda item: item[1])
    if share < _LEAST_SHARE:
        return
    full = f", {collections.full:,} of them full" if collections.full else ""
    evidence = [
        f"the threads stood still for {collections.seconds:.2f} s of {seconds:.2f} s, and the "
        f"collector has {of_samples:.0%} of the samples"
    ]
    if collections.times:
        evidence.append(f"{plural(collections.times, 'collection')} began{full}")
    if collections.allocated is not None:
        evidence.append(
            f"the program allocates {collections.allocated / _MB / seconds:,.0f} MB a second"
        )
    if place := _explicit_collector(watch):
        message = f"{text.format(share)}, because {place.method.short_name} calls System.gc()."
        advice = "Remove that call, or start the VM with -XX:+DisableExplicitGC."
        yield finding_at(context, place, "gc_pressure", share, message, evidence, advice)
        return
    cause, advice = "", "Allocate less at those places, or give the young generation more room."
    if _is_nearly_full(collections):
        evidence.append(
            f"the old generation holds {(collections.old_used or 0) / _MB:,.0f} of at most "
            f"{(collections.old_limit or 0) / _MB:,.0f} MB"
        )
        cause = ", because the heap is nearly full"
    if cause or 2 * (collections.full or 0) > (collections.times or 0):
        advice = "See what fills it: sa histo TARGET --live. If all is needed, raise -Xmx."
    sites = [
        it
        for it in allocators.most_common(_SITES_SHOWN)
        if it[1] >= _LEAST_OF_A_SITE * allocators.total()
    ]
    evidence += [
        f"{hits / allocators.total():.0%} of the allocations that were seen: "
        f"{what} in {place_text(context, at)}"
        for (at, what), hits in sites
    ]
    place = sites[0][0].place if sites else None
    yield finding_at(
        context, place, "gc_pressure", share, f"{text.format(share)}{cause}.", evidence, advice
    )


def _is_nearly_full(collections: CollectionTime) -> bool:
    used, limit = collections.old_used, collections.old_limit
    return bool(used and limit and used >= _NEARLY_FULL * limit)


def _allocators(context: Context, watch: Watch) -> tuple[Counter[_Allocator], float]:
    """With the share of their time for which threads wait there, beside a concurrent collector.

    An allocation is seen when it leaves the fast path, for a new buffer or for a collection. How
    often that happens to it is in proportion to its bytes.
    """

    @cache
    def allocated(place: BytecodePlace) -> str | None:
        with suppress(Damaged):
            return allocated_at(Method(context.vm, place.method.address), place.bci or 0)
        return None

    found: Counter[_Allocator] = Counter()
    waiting = awake = 0
    for stack in watch.stacks:
        if not (places := places_of(stack.frames)):
            continue
        awake += stack.hits * (stack.state != "waiting")
        if not _may_allocate(stack):
            continue
        newest, what = places[0], allocated(places[0])
        if what or _is_in_allocating_stub(stack):
            place = own_place(places)
            what = what.rpartition(".")[2] if what else "a copy"
            through = f" through {newest.method.short_name}" if newest != place else ""
            found[_Allocator(place, what + through)] += stack.hits
            waiting += stack.hits * (stack.state == "waiting")
    is_stall = (
        collector_of(context.vm).moves_concurrently
        and waiting >= _LEAST_PROCESSORS * watch.rate * watch.stops.seconds
    )
    return found, waiting / (waiting + awake) if is_stall else 0.0


def _may_allocate(stack: SampledStack) -> bool:
    """In compiled code, the bytecode of any other sample is only a guess."""
    return stack.state == "waiting" or not stack.frames[0].method


def _is_in_allocating_stub(stack: SampledStack) -> bool:
    above_java = takewhile(lambda frame: not frame.method, stack.frames)
    return any(ALLOCATING_STUB.search(frame.symbol or "") for frame in above_java)


def _explicit_collector(watch: Watch) -> BytecodePlace | None:
    """The call of System.gc(), if threads were in it for half the time of the collections."""
    calls: Counter[BytecodePlace] = Counter()
    for stack in watch.stacks:
        places = places_of(stack.frames)
        if places and places[0].method[:2] == ("java.lang.Runtime", "gc"):
            calls[own_place(places)] += stack.hits
    return (
        commonest(calls)
        if 2 * calls.total() >= watch.stops.collections.seconds * watch.rate
        else None
    )
