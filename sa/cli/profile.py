from typing import Annotated

from typer import Option

from sa.cli import options
from sa.cli.verb import verb
from sa.errors import notice, salvage
from sa.jvm import Jvm
from sa.render import flow
from sa.render import profiles as render
from sa.render.text import Answer
from sa.schema import keys_of

_TEXT_METHODS = 20


@verb
def profile(
    vm: Jvm,
    pattern: options.Pattern = None,
    dot: Annotated[
        bool, Option("--dot", help="Draw the control-flow graph with edge weights, for Graphviz.")
    ] = False,
    limit: options.Limit = None,
    json: options.Json = False,
) -> Answer:
    """Show branch counts, receiver types and call counts beside their bytecodes and lines.

    Example: sa profile 4242 HashMap.putVal --dot | dot -Tsvg > putVal.svg
    """
    rows = (0 if json and not dot else _TEXT_METHODS) if limit is None else limit
    found = vm.profiles(pattern, rows and rows + 1)  # one more, to know whether there are more
    if not dot:
        return Answer(
            lambda: {"methods": found[: rows or None]}, lambda: render.as_text(found, rows)
        )
    graphs = []
    for each in found[: rows or None]:
        with salvage(f"the graph of {each}"):
            graphs.append((each, vm.flow_graph(each)))
    if 0 < rows < len(found):
        notice(f"these are the {rows:,} hottest methods; --limit 0 draws all")
    return Answer(
        lambda: {"methods": [keys_of(each) | {"graph": graph} for each, graph in graphs]},
        lambda: flow.as_dot(graphs),
    )
