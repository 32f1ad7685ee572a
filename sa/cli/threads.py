from typing import Annotated

from typer import Option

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
    parked: Annotated[bool, Option(help="Include parked virtual threads.")] = True,
    json: options.Json = False,
) -> Answer:
    """Show every thread's stack and locks as jstack does, and the cause of a hang.

    Example: sa threads 4242 --group
    """
    dump = vm.thread_dump(native=native, locals=locals, parked_virtual=parked, for_jstack=not json)
    return Answer(lambda: dump, lambda: render.as_text(dump, group))
