from collections.abc import Iterator
from enum import StrEnum
from operator import attrgetter
from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.verb import verb
from sa.code.compiled import no_code
from sa.jvm import Jvm
from sa.render import code as render
from sa.render.text import Answer, Line

_TEXT_ROWS = 40
_FEW = 8  # nmethods that a pattern may match and still get them in full


class CodeOrder(StrEnum):
    ID = "id"
    NEWEST = "newest"
    SIZE = "size"
    FRAME = "frame"


_DESCENDING = {CodeOrder.NEWEST: "id", CodeOrder.SIZE: "code_size", CodeOrder.FRAME: "frame_size"}


@verb
def code(
    vm: Jvm,
    pattern: options.Pattern = None,
    sort: Annotated[
        CodeOrder | None, Option(help="The order: by default id with a PATTERN, else size.")
    ] = None,
    details: Annotated[
        bool, Option("--details", "-d", help="Show sizes, prologue and inline tree of each.")
    ] = False,
    limit: options.Limit = None,
    json: options.Json = False,
) -> Answer:
    """List compiled methods with their frames and inline trees, and how full the code cache is.

    Example: sa code 4242 HashMap.putVal
    """
    found = vm.nmethods(pattern, inlined=json or details or pattern is not None)
    heaps = vm.code_heaps()
    order = sort or (CodeOrder.ID if json or pattern else CodeOrder.SIZE)
    if order in _DESCENDING:
        found.sort(key=attrgetter(_DESCENDING[order]), reverse=True)

    def text() -> Iterator[Line]:
        if not found:
            yield str(no_code(vm, pattern))
            return
        in_full = details or (pattern is not None and len(found) <= _FEW)
        rows = _TEXT_ROWS if limit is None else limit
        yield from (render.as_details if in_full else render.as_table)(found, rows)
        if pattern is None:
            yield ""
            yield from render.heaps_table(heaps)

    return Answer(lambda: {"nmethods": found[: limit or None], "heaps": heaps}, text)
