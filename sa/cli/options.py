"""The arguments and options that several verbs share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

_COMMON = "Common options"
PATTERN_HELP = (
    "Methods, such as String.charAt, java.lang.String::charAt, 'com.acme.*' or a stack frame."
)

Target = Annotated[
    str, Argument(metavar="TARGET", help="A process id, a core file, or - for a piped core.")
]
Pattern = Annotated[str | None, Argument(metavar="PATTERN", help=PATTERN_HELP)]
Limit = Annotated[
    int | None, Option("--limit", "-n", min=0, help="Show this many rows; 0 shows all.")
]
Json = Annotated[
    bool, Option("--json", help="Print one JSON object with every row.", rich_help_panel=_COMMON)
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Write to this file.", rich_help_panel=_COMMON),
]
OutputFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
Force = Annotated[
    bool, Option("--force", help="Replace the file if it exists.", rich_help_panel=_COMMON)
]
Jdk = Annotated[
    Path | None,
    Option(metavar="DIR", help="The target's JDK or SDK, for a core.", rich_help_panel=_COMMON),
]
Sysroot = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="A copy of the target's file system, for a core from another machine.",
        rich_help_panel=_COMMON,
    ),
]
Secrets = Annotated[
    bool,
    Option(
        "--secrets",
        help="Keep what may hold passwords: properties, arguments, messages and computed strings.",
    ),
]


def seconds(help_text: str) -> Any:
    """The option for how long a verb watches a live VM."""

    def check(value: float | None) -> float | None:
        if value != value:
            raise BadParameter("it is not a number")
        return value

    return Option("--seconds", min=0, max=86400, metavar="N", callback=check, help=help_text)
