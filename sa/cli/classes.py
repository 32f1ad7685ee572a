from collections import Counter
from typing import Annotated

from typer import Argument, Option

from sa.cli import options
from sa.cli.verb import verb
from sa.jvm import Jvm
from sa.render import classes as render
from sa.render.text import Answer
from sa.schema import keys_of

ClassPattern = Annotated[
    str | None,
    Argument(metavar="CLASS", help="Classes, such as HashMap, java/util/HashMap or 'com.acme.*'."),
]
LoaderName = Annotated[
    str | None,
    Option(help="Only this loader's: boot, platform, application, other, or a name, class or id."),
]


@verb
def classes(
    vm: Jvm,
    pattern: ClassPattern = None,
    loader: LoaderName = None,
    loaders: Annotated[bool, Option("--loaders", help="Count the classes of each loader.")] = False,
    limit: options.Limit = None,
) -> Answer:
    """List the loaded classes with their loaders.

    Example: sa classes 4242 'java.util.*Map'
    """
    found = vm.classes(pattern, loader)
    listed = found[: None if loaders else limit or None]
    counts = Counter(each.loader for each in listed if each.loader).most_common()
    return Answer(
        lambda: {"classes": listed, "loaders": [keys_of(it) | {"classes": n} for it, n in counts]},
        lambda: (render.loaders_text if loaders else render.as_text)(found, limit),
    )
