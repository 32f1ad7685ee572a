"""The answers of a Dart VM."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sa.render.text import Line, Styled, number, pairs, shown_of, table

if TYPE_CHECKING:
    from sa.dart.functions import DartFunction
    from sa.dart.groups import IsolateGroup
    from sa.dart.listing import DartListing, ListedInstruction
    from sa.dart.profiles import DartCallSite, DartDeoptHistory, DartProfile, DartReceiver
    from sa.dart.vm import DartInfo

_EDGES_ON_A_LINE = 8


def info_text(info: DartInfo) -> Iterator[Line]:
    rows = [
        ("vm", f"Dart {info.version} (JIT)"),
        ("main", info.main or "-"),
        ("arguments", shlex.join(info.arguments) or "-"),
        *((f"group {group.number}", _group_name(group)) for group in info.isolate_groups),
    ]
    if crash := info.crash:
        rows.append(("crash", Styled(f"{crash.signal} in thread {crash.tid}", "red")))
    yield from pairs(rows)


def methods_text(functions: list[DartFunction], limit: int) -> Iterator[Line]:
    shown = functions[: limit or None]
    yield from table(
        (">USAGE", ">DEOPTS", "OPTIMIZED", ">GROUP", "FUNCTION"),
        (
            (
                number(each.usage),
                number(each.deoptimizations),
                Styled("yes", "green") if each.is_optimized else "no",
                str(each.group.number),
                str(each),
            )
            for each in shown
        ),
    )
    yield Styled("Usage is not a call count: loops add to it, and optimizing resets it.", "dim")
    if any(each.usage < 0 for each in shown):
        yield Styled("It is negative if the function is queued, or cannot be optimized.", "dim")
    yield from shown_of(len(shown), len(functions), "functions")


def profiles_text(profiles: list[DartProfile], limit: int) -> Iterator[Line]:
    shown = profiles[: limit or None]
    for each in shown:
        yield _title(each.function)
        counts = each.with_training or each
        if each.with_training:
            yield Styled(
                "  This run's counts are unknown. With the snapshot's training run:", "yellow"
            )
        yield from _edge_lines(counts.blocks)
        if reached := [site for site in counts.sites if site.calls != 0]:
            rows = table(
                (">LINE", ">DEOPT ID", ">CALLS", "CALL", "RECEIVERS"),
                (
                    (
                        str(site.line or "-"),
                        str(site.deopt_id),
                        number(site.calls, site.is_megamorphic),
                        site.selector or "?",
                        _receivers(site),
                    )
                    for site in reached
                ),
            )
            yield from (["  ", *row] for row in rows)
        yield ""
    note = "Only unoptimized code counts. An edge with a dash has no counter."
    yield Styled(note, "dim") if profiles else "No matching function has run."
    yield from shown_of(len(shown), len(profiles), "functions")


def deopts_text(
    histories: list[DartDeoptHistory], not_kept: list[str], limit: int
) -> Iterator[Line]:
    shown = histories[: limit or None]
    for function, traps, with_training in shown:
        yield _title(function)
        for trap in (*traps, *with_training):
            place = f" at line {trap.line or '?'}, deopt id {trap.deopt_id}"
            when = " (in the snapshot's training run, or in this one)" if with_training else ""
            call = f", calling {trap.selector or '?'}"
            yield "  ", Styled(trap.reason, "yellow"), place + call + when
        if not (traps or with_training):
            yield "  no reason was kept"
    if not histories:
        yield "No matching function has been deoptimized."
    yield from shown_of(len(shown), len(histories), "functions")
    yield ""
    yield Styled(f"The VM keeps a reason only at a call, and never: {', '.join(not_kept)}.", "dim")


def listings_text(listings: list[DartListing]) -> Iterator[Line]:
    for listing in listings:
        yield _title(listing.function)
        yield f"{listing.code_kind} code, {listing.size:,} bytes"
        for each in listing.instructions:
            start = f"  {each.instruction.address:#x}  {each.instruction!s}"
            note = _note(each)
            yield (f"{start:<64}  ", note) if note else start
        yield ""


def _group_name(group: IsolateGroup) -> str:
    return f"{group.name} (the VM's own)" if group.is_system else group.name


def _title(function: DartFunction) -> Line:
    state = "optimized" if function.is_optimized else "not optimized"
    counts = f"usage {function.usage:,}, deoptimizations {function.deoptimizations}"
    return Styled(str(function), "bold"), f"  {counts}, {state}, group {function.group.number}"


def _edge_lines(edges: list[int | None] | None) -> Iterator[Line]:
    if not edges:
        yield "  edges: ?" if edges is None else "  edges: not counted"
        return
    cells = [f"#{edge} {'-' if n is None else number(n)}" for edge, n in enumerate(edges)]
    for at in range(0, len(cells), _EDGES_ON_A_LINE):
        yield ("         " if at else "  edges: ") + "   ".join(cells[at : at + _EDGES_ON_A_LINE])


def _receivers(site: DartCallSite) -> str:
    def one(receiver: DartReceiver) -> str:
        arguments = [name or "?" for name, calls in receiver.arguments.items() if calls]
        with_arguments = f" with {' or '.join(arguments)}" if arguments else ""
        return f"{receiver.class_name or '?'}{with_arguments} {receiver.calls:,}"

    text = ", ".join(one(receiver) for receiver in site.receivers if receiver.calls)
    return Styled(f"megamorphic: {text}", "yellow") if site.is_megamorphic else text or "static"


def _note(listed: ListedInstruction) -> Styled | None:
    if listed.counter:
        (edge, value), with_training = listed.counter, listed.with_training
        mixed = "" if with_training is None else f" ({with_training:,} with the training run)"
        return Styled(f"; edge #{edge} = {number(value)}{mixed}", "green")
    if site := listed.call:
        calls = f"{number(site.calls, site.is_megamorphic)} calls"
        receivers = f": {_receivers(site)}" if site.calls and not site.is_static else ""
        return Styled(
            f"; line {site.line or '?'}, {site.selector or '?'}, {calls}{receivers}", "cyan"
        )
    return None
