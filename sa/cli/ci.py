from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import ci as render
from sa.render.text import Answer


@verb
def ci(vm: Jvm) -> Answer:
    """Show what the JIT is compiling: the methods that it has inlined, and the counts it saw.

    Example: sa ci core.4242
    """
    found = vm.compilations()
    return Answer(lambda: {"compilations": found}, lambda: render.as_text(found))
