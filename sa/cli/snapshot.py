from pathlib import Path
from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import snapshot as render
from sa.render.text import Answer

_HELP = "The file to write: gzip, unless its name ends in .zst, .xz or .lz4."


@verb
def snapshot(
    vm: Jvm,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help=_HELP)],
    secrets: options.Secrets = False,
    force: options.Force = False,
) -> Answer:
    """Write a small self-contained core, without secrets or the bulk of the heap.

    Example: sa snapshot 4242 -o incident.core.gz
    """
    written = vm.snapshot(output, force=force, secrets=secrets)
    return Answer(lambda: written, lambda: render.as_text(written))
