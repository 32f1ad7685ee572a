from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import info as render
from sa.render.text import Answer


@verb
def info(vm: Jvm) -> Answer:
    """Say what this VM is and, if it crashed, how and what to run next.

    Example: sa info core.4242
    """
    found = vm.info()
    return Answer(lambda: found, lambda: render.as_text(found))
