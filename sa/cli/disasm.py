from typing import Annotated

from typer import BadParameter, Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import disasm as render
from sa.render.text import Answer


@verb
def disasm(
    vm: Jvm,
    pattern: options.Pattern = None,
    compile_id: Annotated[
        int | None, Option(metavar="N", help="Show this compilation, as `sa code` numbers them.")
    ] = None,
    replaced: Annotated[
        bool, Option("--all", help="Also show code that has been replaced by newer code.")
    ] = False,
    sites: Annotated[
        bool, Option("--sites", help="Show only the instructions that bump a counter.")
    ] = False,
    show_bytes: Annotated[bool, Option("--bytes", help="Show each instruction's bytes.")] = False,
    seconds: Annotated[
        float, options.seconds("Sample a live VM first, and mark the hot instructions.")
    ] = 0,
) -> Answer:
    """Show machine code with source lines, names, and the profile counters that it bumps.

    Example: sa disasm 4242 String.hashCode --all
    """
    if pattern is None and compile_id is None and not seconds:
        raise BadParameter("give a PATTERN, --compile-id or --seconds")
    listings = vm.disassemble(pattern, compile_id=compile_id, replaced=replaced, seconds=seconds)
    if sites:
        listings = (it._replace(lines=[each for each in it.lines if each.site]) for it in listings)
    return Answer(
        lambda: {"nmethods": list(listings)},
        lambda: render.as_text(listings, sites, show_bytes),
    )
