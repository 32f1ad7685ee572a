"""`deopts`."""

from collections.abc import Iterator

from sa.profiles.deopts import DeoptEvent, DeoptHistory, MethodDeopts
from sa.profiles.traps import COUNT_LIMIT, MEANINGS
from sa.render.namesakes import Namesakes
from sa.render.profiles import bytecode_text, trap_name
from sa.render.text import Line, Styled, number, shown_of, table


def as_text(history: DeoptHistory, limit: int) -> Iterator[Line]:
    shown = history.methods[: limit or None]
    if not shown:
        yield "No such method has trapped or lost compiled code."
    names = Namesakes(each.method for each in history.methods)
    for method in shown:
        yield from _method_lines(method, names.label(method.method))
        yield ""
    yield from names.note(each.method for each in shown)
    yield from shown_of(len(shown), len(history.methods), "methods")
    if history.events:
        yield Styled("The last events, in seconds since the VM started:", "bold")
        yield from table((">  TIME", "EVENT", "METHOD"), map(_event_row, history.events))


def _method_lines(method: MethodDeopts, label: str) -> Iterator[Line]:
    decompiles = number(method.decompiles, method.uncounted_discards > 0)
    status = f"decompiles {decompiles}, repeated recompiles {method.recompiles:,}"
    yield Styled(label, "bold"), f"  {status}, now at tier {method.tier}"
    if method.uncounted_discards:
        yield (
            f"  discards that the VM did not count: {number(method.uncounted_discards, True)}"
            " (a call site was relinked, or a class was loaded or redefined)"
        )
    if not method.traps:
        if method.profile.decompiles:
            yield "  No trap of its own: an inlined callee trapped, or a dependency was broken."
        return
    counts = (f"{name} {number(n, n >= COUNT_LIMIT)}" for name, n in method.trap_counts)
    yield f"  traps: {', '.join(counts) or 'not counted'}"
    bytecodes: dict[int | None, str] = {
        site.bci: bytecode_text(site) for site in method.profile.sites
    }
    yield from table(
        (">  BCI", ">LINE", "BYTECODE", "REASON", "RECOMPILED", "MEANING"),
        (
            (
                "?" if trap.bci is None else str(trap.bci),
                str(trap.line or "?"),
                bytecodes.get(trap.bci, ""),
                trap_name(trap),
                {True: "yes", False: "no", None: "?"}[trap.is_recompiled],
                MEANINGS.get(trap.reason, ""),
            )
            for trap in method.traps
        ),
    )


def _event_row(event: DeoptEvent) -> tuple[str, str, str]:
    if event.kind == "trap":
        what = f"trap {event.reason}, action {event.action}"
    else:
        what = "compile" + (f" at tier {event.tier}" if event.tier else "")
    place = "" if event.bci is None else f" at bci {event.bci}"
    line = f", line {event.line}" if event.line else ""
    return f"{event.time:.3f}", what, f"{event.method.class_name}.{event.method.name}{place}{line}"
