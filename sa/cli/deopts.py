from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import deopts as render
from sa.render.text import Answer

_TEXT_METHODS = 20


@verb
def deopts(vm: Jvm, pattern: options.Pattern = None, limit: options.Limit = None) -> Answer:
    """Show where and why methods trapped and lost their compiled code, and the last such events.

    Example: sa deopts 4242 'com.acme.*'
    """
    history = vm.deopts(pattern)
    return Answer(
        lambda: history._replace(methods=history.methods[: limit or None]),
        lambda: render.as_text(history, _TEXT_METHODS if limit is None else limit),
    )
