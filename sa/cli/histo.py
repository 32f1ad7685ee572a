from typing import Annotated, Any

from typer import Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import histo as render
from sa.render.text import Answer
from sa.schema import keys_of

_TEXT_ROWS = 40
Live = Annotated[bool, Option("--live", help="Only the objects that a full collection would keep.")]


@verb
def histo(
    vm: Jvm,
    live: Live = False,
    regions: Annotated[bool, Option("--regions", help="Also list each region or space.")] = False,
    limit: options.Limit = None,
) -> Answer:
    """Show how full the heap is, and the instances and bytes of each class.

    Example: sa histo 4242 --live -n 20
    """
    histogram = vm.histogram(live)

    def chosen_keys() -> dict[str, Any]:
        keys = keys_of(histogram)
        keys["classes"] = histogram.classes[: limit or None]
        if regions:
            keys["heap"]["regions"] = histogram.regions
        return keys

    return Answer(
        chosen_keys,
        lambda: render.as_text(histogram, _TEXT_ROWS if limit is None else limit, regions),
    )
