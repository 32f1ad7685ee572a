from typing import Annotated

from typer import Argument

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import props as render
from sa.render.text import Answer


@verb
def perf(
    vm: Jvm,
    name: Annotated[str | None, Argument(help="Part of a counter's name, in any case.")] = None,
) -> Answer:
    """Show the VM's performance counters, as jsnap and jstat do.

    Example: sa perf 4242 sun.gc.collector
    """
    found = vm.perf_counters(name)
    return Answer(lambda: {"counters": found}, lambda: render.counters_text(found))
