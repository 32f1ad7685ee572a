from typing import Annotated

from typer import Option

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import places as render
from sa.render.text import Answer


@verb
def pmap(
    vm: Jvm, blobs: Annotated[bool, Option("--blobs", help="Map the code cache instead.")] = False
) -> Answer:
    """Show the memory map: libraries, the Java heap, the code cache and the threads' stacks.

    Example: sa pmap 4242
    """
    if blobs:
        found = vm.code_blobs()
        return Answer(lambda: {"blobs": found}, lambda: render.blobs_text(found))
    areas = vm.memory_map()
    return Answer(lambda: {"mappings": areas}, lambda: render.map_text(areas))
