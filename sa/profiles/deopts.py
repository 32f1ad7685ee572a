"""Deoptimization history: the traps in profiles, joined with the VM's last events."""

import re
import struct
from contextlib import suppress
from typing import Literal, NamedTuple

from sa.errors import Damaged, Unsupported, incomplete, notice
from sa.hotspot.vm import HotSpot
from sa.oops.method import Method
from sa.oops.method_data import MethodData
from sa.oops.method_names import MethodName
from sa.oops.search import without_cycle_collector
from sa.patterns import MethodPattern
from sa.profiles.decode import read_profiles
from sa.profiles.discards import Discards, seen_discards
from sa.profiles.profile import MethodProfile
from sa.profiles.traps import MANY, Trap, plain_reason, reasons
from sa.runtime.compiled_code import compiled_code, one_look_at_the_code
from sa.runtime.events import Event, recent_events
from sa.schema import Key, json_form

# The VM cuts a long entry off, so the end of the signature and the bci may be missing.
_TRAP = re.compile(
    r"Uncommon trap: reason=(?P<reason>\w+) action=(?P<action>\w+) pc=\w+ "
    r"method=(?P<holder>[^(]+)\.(?P<name>[^.(]*)(?:(?P<signature>\(\S*) @ (?P<bci>-?\d+)\b)?"
)
_COMPILE = re.compile(
    r"(?P<id>\d+)\s+[%s!bn ]*(?P<tier>\d)?\s+(?P<holder>\S+)::(?P<name>\S+)(?: @ (?P<bci>\d+))?"
)


class DeoptEvent(NamedTuple):
    """A trap or a compilation, from the VM's log of its last events."""

    time: float  # seconds since the VM started
    kind: Literal["trap", "compile"]  # the latter is the start of a compilation
    method: MethodName
    bci: int | None  # of the trap, or of an OSR entry
    line: int | None
    text: str  # as the VM logged it
    reason: str | None = None
    action: str | None = None  # what the trap asked for, such as "reinterpret"
    tier: int | None = None  # of a compilation


@json_form(trap_counts=Key(via=dict), profile=None)
class MethodDeopts(NamedTuple):
    """How often a method lost its compiled code, and where it trapped."""

    method: MethodName
    tier: int  # of its best code in use; 0 if it has none
    decompiles: int  # how often its tier 4 code was discarded
    recompiles: int  # how often that was for a trap at a place that had caused it before
    traps: tuple[Trap, ...]
    trap_counts: tuple[tuple[str, int], ...]  # by reason, most frequent first
    profile: MethodProfile
    # Discards at any tier that the VM did not count, as for a relinked call site. It forgets them
    # as it frees the code, so this is a lower bound, and with any of them so is `decompiles`.
    uncounted_discards: int = 0

    def __str__(self) -> str:
        return str(self.method)

    @classmethod
    def of(cls, it: MethodProfile, seen: Discards | None) -> "MethodDeopts":
        seen = seen or Discards()
        return cls(
            it.method,
            it.counts.tier,
            max(it.decompiles, seen.at_tier_4),
            it.recompiles,
            it.traps,
            it.trap_counts,
            it,
            max(seen.at_any_tier - it.decompiles, 0),
        )

    @property
    def discards(self) -> int:
        """How often it is known to have lost code, at any tier."""
        return self.profile.decompiles + self.uncounted_discards


class DeoptHistory(NamedTuple):
    """The deoptimizations that a VM remembers."""

    methods: list[MethodDeopts]  # those that trapped or lost code, most discards first
    events: list[DeoptEvent] | None  # oldest first; None if the rings cannot be found


@without_cycle_collector()
def deopt_history(vm: HotSpot, pattern: str | None = None) -> DeoptHistory:
    logged = _logged(vm)  # first, so that the profiles already hold every trap in it
    with one_look_at_the_code(vm):
        seen = seen_discards(vm, compiled_code(vm), logged or [])
        # C1's code of many methods is discarded once, as the classes of a program are loaded.
        also = {at for at, each in seen.items() if each.at_tier_4 or each.at_any_tier > 1}
        profiles = read_profiles(vm, pattern, lambda found: _have_history(vm, found), also=also)
    methods = [
        MethodDeopts.of(each, seen.get(each.method.address))
        for each in profiles
        # What a trained profile has may all be from the training run.
        if not each.is_trained or each.trap_counts or each.decompiles or each.method.address in also
    ]
    methods.sort(key=lambda m: (m.discards, sum(n for _, n in m.trap_counts)), reverse=True)
    if logged is None:
        return DeoptHistory(methods, None)
    by_name: dict[tuple[str, str], list[MethodName]] = {}
    for each in methods:
        by_name.setdefault((each.method.class_name, each.method.name), []).append(each.method)
    wanted = MethodPattern(pattern or "*")
    events = []
    traps: dict[int, list[DeoptEvent]] = {}
    for event in filter(None, map(parse_event, logged)):
        named = event.method
        namesakes = by_name.get((named.class_name, named.name), [])
        owners = [each for each in namesakes if named.signature in ("", each.signature)]
        if len(owners) == 1 and event.bci is not None:
            with suppress(Damaged):
                event = event._replace(line=Method(vm, owners[0].address).line_at(event.bci))
            if event.kind == "trap":
                traps.setdefault(owners[0].address, []).append(event)
        # A trap with the action "none" leaves no mark in a profile.
        is_unmarked = event.kind == "trap" and wanted.matches(
            named.class_name, named.name, named.signature
        )
        if owners or is_unmarked:
            events.append(event)
    return DeoptHistory([_with_events(m, traps.get(m.method.address, [])) for m in methods], events)


def _have_history(vm: HotSpot, profiles: list[int]) -> list[bool]:
    histogram = struct.Struct(f"{reasons(vm).histogram_size}s")
    offset = MethodData.offset_of(vm, MethodData.trap_histogram_address)
    counts = vm.target.unpack_each(histogram, [at and at + offset for at in profiles])
    decompiles = MethodData.rows(vm, profiles, MethodData.decompiles)
    no_traps = (bytes(histogram.size),)
    return [
        bool(at) and (traps != no_traps or lost != (0,))
        for at, traps, lost in zip(profiles, counts, decompiles, strict=True)
    ]


def _logged(vm: HotSpot) -> list[Event] | None:
    if not vm.flags.get("LogEvents"):
        notice("there are no events, because the VM runs with -XX:-LogEvents")
    try:
        return recent_events(vm)
    except (Damaged, Unsupported) as error:
        incomplete(f"the events are missing: {error.cause}")
        return None


def parse_event(event: Event) -> DeoptEvent | None:
    """A trap or the start of a compilation. Anything else gives None."""
    if trap := _TRAP.match(event.text):
        return DeoptEvent(
            event.time,
            "trap",
            MethodName(trap["holder"], trap["name"], trap["signature"] or "", 0),
            _number(trap["bci"]),
            None,
            event.text,
            plain_reason(trap["reason"]),
            trap["action"],
        )
    if start := _COMPILE.match(event.text):
        method, bci = MethodName(start["holder"], start["name"], "", 0), _number(start["bci"])
        tier = _number(start["tier"])
        return DeoptEvent(event.time, "compile", method, bci, None, event.text, tier=tier)
    return None


def _number(digits: str | None) -> int | None:
    return int(digits[:10]) if digits else None


def _with_events(method: MethodDeopts, events: list[DeoptEvent]) -> MethodDeopts:
    """An event knows the place and the exact reason, where a profile may keep only one of them."""
    known = {(trap.bci, trap.reason) for trap in method.traps}
    new = {(e.bci, e.reason): e.line for e in events if e.reason and (e.bci, e.reason) not in known}
    if not new:
        return method
    mixed = {trap.bci: trap.is_recompiled for trap in method.traps if trap.reason == MANY}
    traps = [Trap(bci, line, reason, mixed.get(bci)) for (bci, reason), line in new.items()]
    placed = {reason for _, reason in new}
    for trap in method.traps:
        left = tuple(reason for reason in trap.candidates if (trap.bci, reason) not in new)
        is_explained = bool(trap.candidates) and not left
        if not is_explained and not (trap.bci is None and trap.reason in placed):
            traps.append(trap._replace(candidates=left))
    traps.sort(key=lambda trap: (trap.bci is None, trap.bci or 0))
    return method._replace(traps=tuple(traps))
