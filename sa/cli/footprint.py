from typing import Annotated

from typer import Option

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import footprint as render
from sa.render.text import Answer


@verb
def footprint(
    vm: Jvm,
    limit: Annotated[
        int, Option("--limit", min=0, metavar="N", help="Arenas and files to show; 0 shows all.")
    ] = 5,
) -> Answer:
    """Show who owns the process's resident memory, and set it against the container's limit.

    Example: sa footprint 4242
    """
    found = vm.footprint()
    return Answer(lambda: found, lambda: render.as_text(found, limit))
