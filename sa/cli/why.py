from functools import partial
from typing import Annotated

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import findings as render
from sa.render.text import Answer

_SECONDS_HELP = "Watch a live VM for this long, without a pause; 0 ranks by counts alone."


@verb
def why(
    vm: Jvm,
    pattern: options.Pattern = None,
    seconds: Annotated[float, options.seconds(_SECONDS_HELP)] = 2,
    limit: options.Limit = None,
) -> Answer:
    """Say what makes it slow, the costliest first, with the evidence and what to try.

    Example: sa why 4242 OrderBook.match
    """
    answer = vm.why(pattern, seconds=seconds)
    return Answer(
        lambda: answer._replace(findings=answer.findings[: limit or None]),
        lambda: render.as_text(answer, limit, partial(vm.methods, pattern) if pattern else None),
    )
