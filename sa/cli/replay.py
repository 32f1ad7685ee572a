from pathlib import Path
from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import replay as render
from sa.render.text import Answer

_BUNDLE = "Write the file to this folder, with the classes, flags and script that run it."
_RUN = (
    "Replay in a JVM (that of --jdk, the target's own, or JAVA_HOME) and compare the result. "
    "This can run the application's static initializers."
)


@verb
def replay(
    vm: Jvm,
    method: Annotated[str | None, Option(metavar="PATTERN", help=options.PATTERN_HELP)] = None,
    compile_id: Annotated[
        int | None, Option(metavar="N", min=0, help="A compilation from `sa code` or `sa ci`.")
    ] = None,
    bundle: Annotated[Path | None, Option(metavar="DIR", help=_BUNDLE)] = None,
    run: Annotated[bool, Option("--run", help=_RUN)] = False,
    force: options.Force = False,
) -> Answer:
    """Write a replay file: for the compilation that crashed or is in flight, or for any method.

    Example: sa replay 4242 --method HashMap.putVal --bundle putval
    """
    found = vm.replay(method, compile_id)
    written = found.bundle(bundle, force) if bundle else None
    outcome = found.run(written) if run else None
    return Answer(
        lambda: render.as_json(found, written, outcome),
        lambda: render.as_text(found, written, outcome),
    )
