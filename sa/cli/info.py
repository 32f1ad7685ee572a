from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import info as render
from sa.render.text import Answer


@verb
def info(vm: Jvm) -> Answer:
    """Say what this VM is.

    Example: sa info 4242
    """
    return Answer(lambda: render.as_json(vm), lambda: render.as_text(vm))
