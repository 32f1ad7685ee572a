from typing import Annotated

from typer import Argument

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import bytecodes as render
from sa.render.text import Answer

_TEXT_METHODS = 40


@verb
def bytecodes(
    vm: Jvm,
    pattern: Annotated[str, Argument(metavar="PATTERN", help=options.PATTERN_HELP)],
    limit: options.Limit = None,
) -> Answer:
    """Show methods' bytecodes with their source lines, names and constants.

    Example: sa bytecodes 4242 HashMap.hash
    """
    found = vm.bytecodes(pattern)
    return Answer(
        lambda: {"methods": found[: limit or None]},
        lambda: render.as_text(found, _TEXT_METHODS if limit is None else limit),
    )
