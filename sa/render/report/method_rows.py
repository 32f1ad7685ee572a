"""The page's data on methods. A method is named everywhere by the number of its row."""

from collections.abc import Iterable
from typing import Any

from sa.code.compiled import CompiledMethod
from sa.oops.method_names import MethodName
from sa.patterns import parameter_list
from sa.profiles.deopts import DeoptEvent, DeoptHistory
from sa.profiles.traps import COUNT_LIMIT, MEANINGS
from sa.render.namesakes import Namesakes
from sa.render.profiles import bytecode_text, passed_types, trap_name
from sa.render.text import number
from sa.report.notable import NotableMethod
from sa.runtime.counts import MethodCounts

Json = dict[str, Any]
_MAX_BLOCKS = 500  # a larger graph is unreadable, and slow to lay out


class MethodRows:
    """The table, and after it the methods that only other parts know, which have no counts."""

    def __init__(self, methods: list[MethodCounts]) -> None:
        self.classes: dict[tuple[str, str], int] = {}  # with the words that name its loader
        self.rows: list[list[object]] = []
        self._signatures: dict[str, int] = {}
        self._ids: dict[MethodName, int] = {}
        self._names = Namesakes(each.method for each in methods)
        for each in methods:
            bounds = each.is_lower_bound + 2 * each.is_throwout_lower_bound
            counts = each.invocation_count, each.backedge_count, each.throwout_count
            self.rows[self.id(each.method)] += *counts, each.tier, each.code_size, bounds

    @property
    def signatures(self) -> list[tuple[str, str]]:
        return [(each, parameter_list(each)) for each in self._signatures]

    def id(self, method: MethodName) -> int:
        found = self._ids.setdefault(method._replace(loader=0), len(self.rows))
        if found == len(self.rows):
            name = method.class_name, self._names.suffix(method)
            holder = self.classes.setdefault(name, len(self.classes))
            signature = self._signatures.setdefault(method.signature, len(self._signatures))
            self.rows.append([holder, method.name, signature])
        return found

    def tree(self, inlined: Iterable[tuple[int, int, MethodName]]) -> list[tuple[int, int, int]]:
        return [(depth, bci, self.id(method)) for depth, bci, method in inlined]


def graph_data(method: NotableMethod) -> Json:
    profile, (blocks, edges) = method
    is_drawn = len(blocks) <= _MAX_BLOCKS
    return {
        "profiled": profile.is_profiled,
        "trained": profile.is_trained,
        "lost": profile.lost,
        "size": len(blocks),
        "blocks": blocks if is_drawn else None,
        "edges": edges if is_drawn else None,
        "typeProfiles": [
            {
                "bci": site.bci,
                "line": site.line,
                "bytecode": bytecode_text(site),
                "count": site.hits,
                "receivers": [(str(each), each.hits) for each in site.receivers],
                "other": site.other,
                "failures": site.failures,
                "notes": ["null seen"] * bool(site.null_seen) + passed_types(site),
            }
            for site in profile.sites
            if site.receivers
            or site.other
            or site.failures
            or site.null_seen
            or (site.hits and (site.arguments or site.result))
        ],
    }


def deopt_data(history: DeoptHistory, methods: MethodRows) -> dict[int, Json]:
    events: dict[tuple[str, str], list[DeoptEvent]] = {}
    for event in history.events or ():
        events.setdefault((event.method.class_name, event.method.name), []).append(event)
    return {
        methods.id(it.method): {
            "decompiles": it.decompiles,
            "uncounted": it.uncounted_discards,
            "counts": [f"{name} {number(n, n >= COUNT_LIMIT)}" for name, n in it.trap_counts],
            "traps": [
                {
                    "bci": trap.bci,
                    "line": trap.line,
                    "reason": trap_name(trap),
                    "meaning": MEANINGS.get(trap.reason, ""),
                    "recompiled": trap.is_recompiled,
                }
                for trap in it.traps
            ],
            "events": [
                {"time": event.time, "text": _event_text(event)}
                for event in events.get((it.method.class_name, it.method.name), ())
                if event.method.address in (0, it.method.address)
                and event.method.signature in ("", it.method.signature)
            ],
        }
        for it in history.methods
    }


def _event_text(event: DeoptEvent) -> str:
    if event.kind == "trap":
        line = f" at line {event.line}" if event.line else ""
        text = f"trap {event.reason}{line}, action {event.action}"
    else:
        text = "compiled" + (f" at tier {event.tier}" if event.tier else "")
    return text if event.method.address else f"{text} (perhaps another method of this name)"


def nmethod_row(code: CompiledMethod, methods: MethodRows) -> tuple[object, ...]:
    what = methods.id(code.method), code.id, code.tier, code.state, code.osr_bci
    sizes = code.sizes.blob, code.code_size, code.frame_size
    return *what, *sizes, code.inlined and methods.tree(code.inlined), int(code.may_lack_callees)
