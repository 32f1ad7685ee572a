from contextlib import ExitStack
from typing import Annotated

from typer import Argument, BadParameter, Option

from sa.cli import options
from sa.cli.session import respond
from sa.cli.verb import open_target
from sa.jvm.diff import comparable
from sa.render import diff as render
from sa.render.text import Answer

_TEXT_ROWS = 10


def diff(
    before: Annotated[str, Argument(metavar="A", help="A process id, a core or a snapshot.")],
    after: Annotated[str | None, Argument(metavar="B", help="The later one, likewise.")] = None,
    seconds: Annotated[
        float | None, options.seconds("Compare the running VM A with itself after this long.")
    ] = None,
    heap: Annotated[
        bool, Option(help="Count the live objects, for which a running VM is paused.")
    ] = True,
    limit: options.Limit = None,
    json: options.Json = False,
    output: options.Output = None,
    force: options.Force = False,
    jdk: options.Jdk = None,
    sysroot: options.Sysroot = None,
) -> None:
    """Show what changed between two VMs, or in one: flags, findings, code, threads and heap.

    Example: sa diff 4242 --seconds 30
    """
    if (after is None) == (seconds is None):
        raise BadParameter("give either a second target B, or --seconds for one running VM")

    def ask(opened: ExitStack) -> Answer:
        targets = [before] if after is None else [before, after]
        first, *later = (opened.enter_context(open_target(it, jdk, sysroot)) for it in targets)
        found = comparable(first).diff(*later, seconds=seconds or 0, heap=heap)
        rows = _TEXT_ROWS if limit is None else limit
        return Answer(lambda: found, lambda: render.as_text(found, rows))

    respond(ask, json, output and output.expanduser(), force)
