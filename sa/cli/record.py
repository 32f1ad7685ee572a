from pathlib import Path
from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.verb import verb_with_forms
from sa.jvm import Jvm
from sa.output import check_output
from sa.render.record import table
from sa.render.text import Answer

_OUTPUT_HELP = (
    "Write a flame graph (.html), collapsed stacks (.collapsed) or speedscope (.speedscope.json)."
)
_RATE_HELP = "Samples for each second that a thread runs."


@verb_with_forms(".html", ".htm", ".collapsed", ".folded", ".speedscope", ".speedscope.json")
def record(
    vm: Jvm,
    seconds: Annotated[
        float, Option(min=0, metavar="N", help="Record for this long; 0 records until Ctrl-C.")
    ] = 10,
    rate: Annotated[int, Option(min=1, max=10_000, metavar="HZ", help=_RATE_HELP)] = 100,
    wall: Annotated[bool, Option("--wall", help="Count waiting too, and sum it by lock.")] = False,
    total: Annotated[
        bool, Option("--total", help="Order the table by total time, and not by self time.")
    ] = False,
    limit: options.Limit = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)
    ] = None,
    force: options.Force = False,
) -> Answer:
    """Show where a live VM spends its time, by sampling its stacks from outside.

    Example: sa record 4242 --seconds 30 -o flame.html
    """
    if not output:
        found = vm.record(seconds, rate=rate, wall=wall)
        return Answer(lambda: found, lambda: table.as_text(found, limit, total))
    from sa.render.record.files import form_of, write_recording

    path = output.expanduser()
    form = form_of(path)
    check_output(path, force)
    title = f"{vm.main or 'JVM'}, {vm.target.name}, JDK {vm.version}"  # while it is surely there
    found = vm.record(seconds, rate=rate, wall=wall)
    write_recording(found, path, title=title, force=force)
    return Answer(lambda: found, lambda: table.written(found, path, form.name))
