from typing import Annotated

from typer import Argument, Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import report as render
from sa.render.text import Answer

_PATTERN_HELP = "Methods that get a control-flow graph even if they are not notable."
_HISTOGRAM_HELP = "Count the heap's objects, which pauses a live VM while they are read."
_HOLDERS_HELP = (
    "Find who retains the heap, which pauses a live VM for longer. By default this is done "
    "only for a core whose heap is small or has run out."
)
_SECONDS_HELP = "Sample a live VM for this long, for the flame graph and the findings' shares."


@verb
def report(
    vm: Jvm,
    output: options.OutputFile,
    pattern: Annotated[str | None, Argument(metavar="PATTERN", help=_PATTERN_HELP)] = None,
    secrets: options.Secrets = False,
    histogram: Annotated[bool, Option(help=_HISTOGRAM_HELP)] = True,
    holders: Annotated[bool | None, Option(help=_HOLDERS_HELP)] = None,
    seconds: Annotated[float, options.seconds(_SECONDS_HELP)] = 1,
    force: options.Force = False,
) -> Answer:
    """Write one self-contained HTML page about the VM, to send to a colleague.

    Example: sa report 4242 -o report.html
    """
    gathered = vm.report(
        pattern, secrets=secrets, histogram=histogram, holders=holders, seconds=seconds
    )
    page = render.write_html(gathered, output, force=force)
    return Answer(lambda: page, lambda: render.as_text(gathered, page))
