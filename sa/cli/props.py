from typing import Annotated

from typer import Argument

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import props as render
from sa.render.text import Answer


@verb
def props(
    vm: Jvm,
    name: Annotated[str | None, Argument(help="Part of a property's name, in any case.")] = None,
) -> Answer:
    """Show the system properties as they are now.

    Example: sa props 4242 java.class.path
    """
    found = vm.properties(name)
    return Answer(lambda: {"properties": found}, lambda: render.properties_text(found))
