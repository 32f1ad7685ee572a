from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.verb import verb
from sa.errors import notice
from sa.jvm import Jvm
from sa.render import replay as render
from sa.render.secrets import secrets_line
from sa.render.text import Answer, Line
from sa.schema import keys_of

_BUNDLE = "Write the file to this folder, with the classes, flags and script that run it."
_RUN = (
    "Replay in a JVM (that of --jdk, the target's own, or JAVA_HOME). Says whether a crash comes "
    "back, or how the code compares."
)
_INITIALIZERS = "Like --run, and let the application's static initializers run, with your rights."


@verb
def replay(
    vm: Jvm,
    method: Annotated[str | None, Option(metavar="PATTERN", help=options.PATTERN_HELP)] = None,
    compile_id: Annotated[
        int | None, Option(metavar="N", min=0, help="A compilation from `sa code` or `sa ci`.")
    ] = None,
    bundle: Annotated[Path | None, Option(metavar="DIR", help=_BUNDLE)] = None,
    run: Annotated[bool, Option("--run", help=_RUN)] = False,
    initializers: Annotated[bool, Option("--run-initializers", help=_INITIALIZERS)] = False,
    secrets: options.Secrets = False,
    force: options.Force = False,
) -> Answer:
    """Write a replay file: for the compilation that crashed or is in flight, or for any method.

    Example: sa replay 4242 --method HashMap.putVal --bundle putval
    """
    found = vm.replay(method, compile_id, secrets=secrets)
    written = found.bundle(bundle, force) if bundle else None
    outcome = found.run(written, initializers=initializers) if run or initializers else None
    found = found._replace(left_out=(outcome or written or found).left_out)

    def text() -> Iterable[Line] | bytes:
        if written or outcome:
            return render.as_text(found, written, outcome)
        if found.left_out:  # standard output is the file itself
            notice(secrets_line(found.has_secrets, found.left_out))
        return bytes(found)

    return Answer(lambda: keys_of(found) | {"bundle": written, "run": outcome}, text)
