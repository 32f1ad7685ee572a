from typing import Annotated

from typer import Argument, BadParameter, Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import leaks as render
from sa.render.text import Answer

_HOLDERS, _CLASSES, _LEVELS = 10, 40, 3


@verb
def leaks(
    vm: Jvm,
    what: Annotated[
        str | None,
        Argument(help="Go down from this object: an address, or a path such as 'Cache.INSTANCE'."),
    ] = None,
    depth: Annotated[
        int | None,
        Option("--depth", "-d", min=0, max=100, help="Show this many levels of what is retained."),
    ] = None,
    classes: Annotated[bool, Option("--classes", help="Retained sizes by class.")] = False,
    loaders: Annotated[
        bool, Option("--loaders", help="Class loaders, their metaspace and what keeps them alive.")
    ] = False,
    limit: options.Limit = None,
) -> Answer:
    """Show who retains the heap: the few objects in which memory gathers, and what holds them.

    Example: sa leaks 4242 --depth 2
    """
    if classes + loaders + (what is not None) > 1:
        raise BadParameter("give only one of an object, --classes and --loaders")
    if depth is not None and (classes or loaders):
        raise BadParameter("it does not go with --classes or --loaders", param_hint="--depth")
    rows = (_CLASSES if classes else _HOLDERS) if limit is None else limit or None
    cut = slice(limit or None)
    if classes:
        by_class = vm.retained_by_class()
        return Answer(
            lambda: {"classes": by_class[cut]}, lambda: render.classes_text(by_class, rows)
        )
    if loaders:
        groups = vm.loader_groups()
        return Answer(lambda: {"loaders": groups[cut]}, lambda: render.loaders_text(groups, rows))
    if what is not None:
        holder = vm.holder(what, _LEVELS if depth is None else depth)
        return Answer(lambda: {"holders": [holder]}, lambda: render.holder_text(holder, rows))
    found = vm.leaks(depth or 0)
    return Answer(
        lambda: found._replace(holders=found.holders[cut]), lambda: render.as_text(found, rows)
    )
