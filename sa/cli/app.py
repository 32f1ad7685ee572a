"""The verbs of the `sa` command. It loads only the one that was asked for."""

from importlib import import_module
from typing import Annotated

import typer

import sa

# Each verb is the function of its name in the module of its name.
VERBS = {
    "The VM": ("ps", "info", "flags", "props", "perf", "diff"),
    "Where the time goes": ("record", "why", "top"),
    "The JIT": ("methods", "profile", "deopts", "code", "disasm", "counters"),
    "Compilations": ("ci", "replay"),
    "Threads, classes and heap": (
        "threads",
        "classes",
        "dumpclass",
        "histo",
        "leaks",
        "heapdump",
        "finalizers",
        "footprint",
    ),
    "Look closer": ("inspect", "whatis", "mem", "pmap", "bytecodes", "types", "shell"),
    "Pass it on": ("report", "snapshot"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sa {sa.__version__}")
        raise typer.Exit


def _sa(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Find out why a JVM is slow, out of memory, hung or dead, from outside it or from its core.

    If it is slow, start with `why`. If its heap is full, use `leaks`, and if
    the process is too large, `footprint`. If it hangs, use `threads`, and if
    it has crashed, `info`.

    A verb's TARGET is a process id, which `ps` gives, or a core file.
    Exit status: 0 complete, 1 no answer, 2 wrong usage, 3 partial answer.
    """


def build_app(first_argument: str | None = None) -> typer.Typer:
    panels = {name: panel for panel, names in VERBS.items() for name in names}
    app = typer.Typer(
        name="sa",
        no_args_is_help=True,
        add_completion=first_argument not in panels,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_sa)
    for name in [first_argument] if first_argument in panels else panels:
        command = getattr(import_module(f"sa.cli.{name}"), name)
        app.command(name, rich_help_panel=panels[name])(command)
    return app
