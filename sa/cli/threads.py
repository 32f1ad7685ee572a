from typing import Annotated

from typer import Option

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import threads as render
from sa.render.text import Answer
from sa.triage.info import vm_title


@verb
def threads(
    vm: Jvm,
    native: Annotated[
        bool, Option("--native", help="Add C and C++ frames, and the VM's own threads.")
    ] = False,
    group: Annotated[bool, Option("--group", help="Show identical stacks once.")] = False,
    locals: Annotated[bool, Option("--locals", help="Show local variables.")] = False,
    parked: Annotated[bool, Option(help="Include parked virtual threads.")] = True,
) -> Answer:
    """Show every thread's stack and locks, and any deadlock, as jstack does.

    Example: sa threads 4242 --group
    """
    found = vm.threads(native=native, locals=locals, parked_virtual=parked)
    title = vm_title(vm)
    deadlocks = [[each.label for each in cycle] for cycle in vm.deadlocks(found)]
    return Answer(
        lambda: {"threads": found, "deadlocks": deadlocks},
        lambda: render.as_text(found, title, group),
    )
