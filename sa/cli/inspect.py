from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from sa.cli import options
from sa.cli.histo import Live
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import inspect as render
from sa.render.text import Answer

_ROWS = 20


@verb
def inspect(
    vm: Jvm,
    what: Annotated[
        str, Argument(help="An address, a class, or a path from either: 'Config.MAP[\"db.url\"]'.")
    ],
    depth: Annotated[
        int | None, Option("--depth", "-d", min=0, max=100, help="Open this many levels.")
    ] = None,
    ctype: Annotated[
        str | None, Option("--type", metavar="TYPE", help="Read the address as this C++ type.")
    ] = None,
    instances: Annotated[bool, Option("--instances", help="List the class's instances.")] = False,
    live: Live = False,
    path: Annotated[bool, Option("--path", help="Show the shortest path from a GC root.")] = False,
    referrers: Annotated[bool, Option("--referrers", help="List what refers to it.")] = False,
    raw: Annotated[bool, Option("--raw", help="Show the private fields of collections.")] = False,
    retained: Annotated[
        bool, Option("--retained", help="Add retained sizes, which takes as long as `sa leaks`.")
    ] = False,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=0, help="Show this many elements or objects; 0 shows all."),
    ] = None,
    json: options.Json = False,
) -> Answer:
    """Show a Java object, a class's statics or instances, or a struct of the VM.

    Example: sa inspect 4242 java.lang.System.props --depth 2
    """
    if instances + path + referrers + (ctype is not None) > 1:
        raise BadParameter("give only one of --instances, --path, --referrers and --type")
    if live and not instances:
        raise BadParameter("it goes with --instances", param_hint="--live")
    if retained and (path or referrers or ctype is not None):
        raise BadParameter("it goes with an object or --instances", param_hint="--retained")
    view: Literal["raw", "both", "contents"] = "raw" if raw else "both" if json else "contents"
    rows = (None if json else _ROWS) if limit is None else limit or None
    if path:
        found = vm.path_to(what)
        return Answer(lambda: found, lambda: render.path_text(found, rows))
    if referrers:
        who = vm.referrers(what, rows)
        return Answer(lambda: who, lambda: render.referrers_text(who))
    if instances:
        listed = vm.inspect_instances(what, depth or 0, rows, live, view=view, retained=retained)
        return Answer(lambda: listed, lambda: render.instances_text(listed, raw))
    node = vm.inspect(
        what, 1 if depth is None else depth, rows, ctype, view=view, retained=retained
    )
    return Answer(lambda: node, lambda: render.as_text(node, is_raw=raw))
