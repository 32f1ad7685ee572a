from typing import Annotated

from typer import Argument, BadParameter, Option

from sa.cli.verb import verb
from sa.render import types as render
from sa.render.text import Answer
from sa.types import Image
from sa.types.addresses import parse_address
from sa.types.browse import browse_types


@verb
def types(
    vm: Image,
    name: Annotated[
        str | None, Argument(help="A type, or part of the name of a type, field or constant.")
    ] = None,
    at: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read a struct of this type at an address.")
    ] = None,
) -> Answer:
    """Browse the VM's own C++ types: offsets, static values and constants.

    Example: sa types 4242 MethodCounters
    """
    if at is not None and name is None:
        raise BadParameter("give the NAME of the type that is there", param_hint="--at")
    listing = browse_types(vm, name, None if at is None else parse_address(vm, at))
    draw = render.summary if name is None else render.as_text
    return Answer(lambda: listing, lambda: draw(listing))
