"""`methods`."""

from collections.abc import Iterator

from sa.render.namesakes import Namesakes
from sa.render.text import Line, Styled, number, shown_of, table
from sa.runtime.counts import MethodCounts


def as_text(methods: list[MethodCounts], limit: int) -> Iterator[Line]:
    shown = methods[: limit or None]
    names = Namesakes(each.method for each in methods)
    yield from table(
        (">INVOCATIONS", ">BACKEDGES", ">THROWOUTS", ">TIER", ">CODE", "METHOD"),
        (
            (
                number(each.invocation_count, each.is_lower_bound),
                number(each.backedge_count, each.is_lower_bound),
                number(each.throwout_count, each.is_throwout_lower_bound),
                str(each.tier),
                number(each.code_size) if each.code_size else "-",
                names.label(each.method),
            )
            for each in shown
        ),
    )
    if any(each.is_throwout_lower_bound for each in shown):
        note = "≥ is a lower bound: some compiled code counts nothing, and none counts throwouts."
        yield Styled(note, "dim")
    yield from names.note(each.method for each in shown)
    yield from shown_of(len(shown), len(methods), "methods")
