from enum import StrEnum
from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import methods as render
from sa.render.text import Answer
from sa.runtime.counts import MethodCounts

_TEXT_ROWS = 40


class Order(StrEnum):
    HOT = "hot"
    INVOCATIONS = "invocations"
    BACKEDGES = "backedges"
    THROWOUTS = "throwouts"
    TIER = "tier"
    SIZE = "size"
    NAME = "name"


_KEYS = {
    Order.INVOCATIONS: "invocation_count",
    Order.BACKEDGES: "backedge_count",
    Order.THROWOUTS: "throwout_count",
    Order.TIER: "tier",
    Order.SIZE: "code_size",
}


@verb
def methods(
    vm: Jvm,
    pattern: options.Pattern = None,
    sort: Annotated[
        Order, Option(help="The order; hot is calls plus rounds of loops.")
    ] = Order.HOT,
    limit: options.Limit = None,
) -> Answer:
    """Show how often methods were called, looped and threw, hottest first.

    Example: sa methods 4242 'java.util.HashMap.*' --sort backedges
    """

    def ranked(shown: int) -> list[MethodCounts]:
        found = vm.methods(pattern, shown if sort == Order.HOT else 0)
        if sort == Order.NAME:
            found.sort()
        elif sort in _KEYS:
            found.sort(key=lambda method: getattr(method, _KEYS[sort]) or 0, reverse=True)
        return found

    rows = _TEXT_ROWS if limit is None else limit
    return Answer(
        lambda: {"methods": ranked(limit or 0)[: limit or None]},
        lambda: render.as_text(ranked(rows), rows),
    )
