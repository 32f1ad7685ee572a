from typing import Annotated

from typer import Argument, BadParameter, Option

from sa.cli.verb import verb
from sa.cli.whatis import ADDRESS_HELP
from sa.jvm import Jvm
from sa.render import places as render
from sa.render.text import Answer

_WORDS, _PLACES = 16, 40


@verb
def mem(
    vm: Jvm,
    address: Annotated[str, Argument(metavar="ADDRESS", help=ADDRESS_HELP)],
    count: Annotated[
        int | None,
        Option("--count", "--limit", "-n", min=0, help="How many words, instructions or places."),
    ] = None,
    code: Annotated[bool, Option("--code", help="Disassemble from there.")] = False,
    find: Annotated[bool, Option("--find", help="List the places that hold this value.")] = False,
) -> Answer:
    """Show memory as words and what they point to, or as instructions; or search it for a value.

    Example: sa mem 4242 Universe::_collectedHeap -n 4
    """
    if code and find:
        raise BadParameter("give --code or --find, not both")
    if find:
        places = vm.find_word(address)
        return Answer(
            lambda: {"places": places[: count or None]},
            lambda: render.places_text(places, _PLACES if count is None else count),
        )
    if code:
        found = vm.instructions(address, count or _WORDS)
        return Answer(lambda: {"instructions": found}, lambda: render.instructions_text(found))
    words = vm.words(address, count or _WORDS)
    return Answer(lambda: {"words": words}, lambda: render.words_text(words))
