from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render.text import Answer


@verb
def replay(vm: Jvm) -> Answer:
    """Write a replay file.

    Example: sa replay core.4242 -o replay.log
    """
    text = next(each for each in vm.compilations() if each.crashed).replay()
    return Answer(lambda: {"replay": text}, text.splitlines)
