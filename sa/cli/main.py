"""The `sa` command. It loads only the verb that was asked for."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, NoReturn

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


def _exit_on_signal(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)  # so that temporary and half-written files are removed


def main() -> NoReturn:
    # Walks make millions of objects and almost no garbage cycles.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads for nothing
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _exit_on_signal)
    try:
        build_app(sys.argv[1] if len(sys.argv) > 1 else None)(prog_name="sa")
    except SystemExit as end:
        if not isinstance(end.code, int | None):
            raise
        _leave(end.code or 0)  # here, while the exception still holds the answer
    _leave(0)


def _leave(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    atexit._run_exitfuncs()
    os._exit(status)  # freeing every object one by one would take a tenth of the run
