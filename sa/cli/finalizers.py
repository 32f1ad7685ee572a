from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render.text import Answer, number, table


@verb
def finalizers(vm: Jvm) -> Answer:
    """Count the objects that wait for their finalize method, by class.

    Example: sa finalizers 4242
    """
    counts = vm.pending_finalizers()
    rows = [(number(count), name) for name, count in counts.items()]
    return Answer(
        lambda: {"classes": [{"name": name, "instances": n} for name, n in counts.items()]},
        lambda: table((">WAITING", "CLASS"), rows) if rows else ["No object is waiting."],
    )
