from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.histo import Live
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import heapdump as render
from sa.render.text import Answer


@verb
def heapdump(
    vm: Jvm,
    output: options.OutputFile,
    live: Live = False,
    gzip: Annotated[
        bool, Option("--gzip", help="Compress it, as is done for any name that ends in .gz.")
    ] = False,
    force: options.Force = False,
) -> Answer:
    """Write the heap as an HPROF file, for VisualVM, Eclipse MAT and the like.

    Example: sa heapdump 4242 -o heap.hprof
    """
    dump = vm.dump_heap(output, live=live, compress=gzip or None, force=force)
    return Answer(lambda: dump, lambda: render.as_text(dump))
