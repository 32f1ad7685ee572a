from typing import Annotated

from typer import Argument

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import places as render
from sa.render.text import Answer

ADDRESS_HELP = "Such as 0x7f3c5c0d12a0, pc=0x00007f3c, libjvm.so+0x5a1b2c or a native symbol."


@verb
def whatis(
    vm: Jvm, addresses: Annotated[list[str], Argument(metavar="ADDRESS...", help=ADDRESS_HELP)]
) -> Answer:
    """Name an address: compiled code and its line, a stub, metadata, an object, a stack, a symbol.

    Example: sa whatis 4242 JVM_GC libjvm.so+0x600000
    """
    places = vm.whatis_each(addresses)
    return Answer(lambda: {"places": places}, lambda: render.places_text(places))
