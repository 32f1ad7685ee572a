"""`ci`."""

from collections.abc import Iterator

from sa.ci.compilation import Compilation
from sa.render.text import (
    Line,
    Styled,
    inline_tree_lines,
    method_label,
    number,
    table,
)


def as_text(compilations: list[Compilation]) -> Iterator[Line]:
    if not compilations:
        yield "No compilation is in flight."
    for index, each in enumerate(compilations):
        if index:
            yield ""
        osr = "" if each.osr_bci is None else f", OSR at bci {each.osr_bci}"
        yield (
            Styled(f"Compilation {each.id}: {method_label(each.method)}", "bold"),
            f", tier {each.tier}{osr}, on {each.thread or 'a compiler thread'}",
            Styled(", crashed" if each.crashed else "", "red"),
        )
        yield from inline_tree_lines(each.inline_tree[1:])
        yield ""
        yield from table(
            (">INVOCATIONS", ">BACKEDGES", ">THROWOUTS", ">INSTRUCTIONS", "METHOD"),
            (
                (
                    *map(number, (calls, loops, throwouts)),
                    "-" if size is None else number(size),
                    method_label(method),
                )
                for method, calls, loops, throwouts, size in sorted(
                    each.methods, key=lambda seen: -seen.invocation_count
                )
            ),
        )
