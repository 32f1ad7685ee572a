from contextlib import ExitStack

import sa
from sa.cli import options
from sa.cli.session import respond
from sa.render import ps as render
from sa.render.text import Answer


def ps(
    json: options.Json = False, output: options.Output = None, force: options.Force = False
) -> None:
    """List the VMs that run on this machine.

    Example: sa ps
    """

    def ask(opened: ExitStack) -> Answer:
        found = sa.processes()
        return Answer(lambda: {"processes": found}, lambda: render.as_text(found))

    respond(ask, json, output, force)
