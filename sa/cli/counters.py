from typing import Annotated

from typer import Option

from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import counters as render
from sa.render.text import Answer


@verb
def counters(
    vm: Jvm,
    threads: Annotated[
        bool, Option("--threads/--totals", help="Show each thread's share, or the totals alone.")
    ] = True,
) -> Answer:
    """Show JVMCI's benchmark counters, with Graal's names, in total and for each thread.

    Example: sa counters 4242 --totals
    """
    found = vm.benchmark_counters()
    return Answer(lambda: found, lambda: render.as_text(found, threads))
