from pathlib import Path
from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.classes import ClassPattern, LoaderName
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import classes as render
from sa.render.text import Answer
from sa.schema import keys_of


@verb
def dumpclass(
    vm: Jvm,
    pattern: ClassPattern = None,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="PATH", help="A folder, a .jar file or one .class file."),
    ] = Path(),
    loader: LoaderName = None,
    hidden: Annotated[bool, Option("--hidden", help="Write lambdas and the like too.")] = False,
    force: options.Force = False,
) -> Answer:
    """Rebuild loadable class files from the VM's memory.

    Example: sa dumpclass 4242 'com.sun.tools.javac.parser.*' -o parser.jar
    """
    dumped = vm.dump_classes(output, pattern, loader=loader, hidden=hidden, force=force)
    return Answer(
        lambda: {
            "output": output,
            "classes": [keys_of(it.loaded) | {"path": it.path, "size": it.size} for it in dumped],
        },
        lambda: render.dump_text(dumped, output),
    )
