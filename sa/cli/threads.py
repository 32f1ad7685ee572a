from typing import Annotated

from typer import BadParameter, Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import threads as render
from sa.render.text import Answer


@verb
def threads(
    vm: Jvm,
    native: Annotated[
        bool, Option("--native", help="Add C and C++ frames, and the VM's own threads.")
    ] = False,
    group: Annotated[bool, Option("--group", help="Show identical stacks once.")] = False,
    locals: Annotated[bool, Option("--locals", help="Show local variables.")] = False,
    registers: Annotated[
        bool, Option("--registers", help="Show each thread's registers; implies --native.")
    ] = False,
    parked: Annotated[bool, Option(help="Include parked virtual threads.")] = True,
    json: options.Json = False,
) -> Answer:
    """Show every thread's stack and locks as jstack does, and the cause of a hang.

    Example: sa threads 4242 --group
    """
    if registers and group:
        raise BadParameter("a group has no registers of its own: leave out --group or --registers")
    dump = vm.thread_dump(
        native=native,
        locals=locals,
        parked_virtual=parked,
        registers=registers,
        for_jstack=not json,
    )
    return Answer(lambda: dump, lambda: render.as_text(dump, group))
