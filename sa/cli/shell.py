import ast
import builtins
import code
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option

import sa
from sa.cli.session import NO_ANSWER
from sa.cli.verb import verb_without
from sa.errors import SaError, distinct_messages
from sa.render.text import safe, to_text
from sa.render.values import value_lines
from sa.types import Image


@verb_without("json", "output", "force")
def shell(
    vm: Image,
    script: Annotated[
        Path | None, Argument(help="A Python file to run, in place of the prompt.")
    ] = None,
    arguments: Annotated[
        list[str] | None, Argument(help="For the script's sys.argv; put -- before options.")
    ] = None,
    command: Annotated[
        str | None, Option("--command", "-c", metavar="CODE", help="Run this, and show its values.")
    ] = None,
) -> None:
    """Open a Python prompt with `vm` ready, or run a script with it.

    Example: sa shell 4242 -c 'vm.methods("String.*")[:3]'
    """
    if script and command is not None:
        raise BadParameter("give a SCRIPT or --command, not both")
    names: dict[str, Any] = {"__name__": "__main__", "sa": sa, "vm": vm}
    sys.displayhook = _show
    sys.argv = [str(script or ""), *(arguments or ())]
    try:
        if script:
            names["__file__"] = str(script)
            sys.path.insert(0, str(script.resolve().parent))
            _run(_read(script), str(script), names, show_values=False)
        elif command is not None or not sys.stdin.isatty():
            source = sys.stdin.buffer.read() if command is None else command
            _run(source, "<input>", names, show_values=True)
        else:
            _Prompt(names).start(f"{vm!r} is `vm`. Tab completes, help(vm) explains, Ctrl-D ends.")
    finally:
        names.clear()  # this closes the files that the code left open


def _read(script: Path) -> bytes:
    try:
        return script.read_bytes()
    except OSError as error:
        raise SaError(f"cannot read {script}: {error.strerror}", "Check its path.") from error


def _run(source: str | bytes, name: str, names: dict[str, Any], show_values: bool) -> None:
    try:
        tree = ast.parse(source, name)
        if show_values:
            exec(compile(ast.Interactive(tree.body), name, "single"), names)
        else:
            exec(compile(tree, name, "exec"), names)
    except BrokenPipeError:
        pass
    except SystemExit as end:
        if isinstance(end.code, int | None):
            if end.code:
                raise
        else:
            print(safe(str(end.code)), file=sys.stderr)
            raise Exit(NO_ANSWER) from end
    except SaError:
        raise
    except Exception as error:
        _print_traceback(error)
        raise Exit(NO_ANSWER) from error


def _print_traceback(error: BaseException) -> None:
    """Without the frames of the shell itself."""
    frames = None if isinstance(error, SyntaxError) else error.__traceback__
    lines = traceback.format_exception(type(error), error, frames and frames.tb_next)
    sys.stderr.write(to_text("".join(lines).splitlines()))


def _show(value: object) -> None:
    if value is not None:
        vars(builtins)["_"] = value
        sys.stdout.write(to_text(value_lines(value)))


class _Prompt(code.InteractiveConsole):
    def start(self, banner: str) -> None:
        with suppress(ImportError):  # a Python built without readline
            import readline
            from rlcompleter import Completer

            readline.set_completer(Completer(self.locals).complete)
            is_libedit = "libedit" in (readline.__doc__ or "")
            readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
        self.interact(safe(banner), exitmsg="")

    def runcode(self, code: CodeType) -> None:
        with sa.collect_notices() as notices:
            try:
                exec(code, self.locals)
            except SaError as error:
                print(f"error: {safe(str(error))}", file=sys.stderr)
            except (Exception, KeyboardInterrupt) as error:
                _print_traceback(error)
        for message in distinct_messages(notices):
            print(f"warning: {safe(message)}", file=sys.stderr)
