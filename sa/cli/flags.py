from typing import Annotated

from typer import Argument, Option

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import flags as render
from sa.render.text import Answer


@verb
def flags(
    vm: Jvm,
    name: Annotated[str | None, Argument(help="Part of a flag's name, in any case.")] = None,
    every: Annotated[bool, Option("--all", help="Show flags at their default too.")] = False,
) -> Answer:
    """Show the VM's -XX flags, and who set each.

    Example: sa flags 4242 Inline
    """
    found = vm.list_flags(name)
    return Answer(lambda: {"flags": found}, lambda: render.as_text(found, every or bool(name)))
