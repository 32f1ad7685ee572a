from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import findings as render
from sa.render.text import Answer


@verb
def why(vm: Jvm, pattern: options.Pattern = None, limit: options.Limit = None) -> Answer:
    """Say what holds the JIT back, with the evidence and what to try. Your classes come first.

    Example: sa why 4242 OrderBook.match
    """
    found = vm.findings(pattern)
    return Answer(
        lambda: {"findings": found[: limit or None]},
        lambda: (
            render.as_text(found, limit, fold_jdk=pattern is None)
            if found
            else render.nothing_found(vm.methods(pattern) if pattern else [])
        ),
    )
