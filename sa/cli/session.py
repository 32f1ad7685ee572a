"""What every run does around its answer: errors, warnings, progress, output and exit status."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from sa.errors import (
    CollectionUnderWay,
    Damaged,
    NoMatch,
    Notice,
    SaError,
    collect_notices,
    distinct_messages,
    incomplete,
    is_complete,
)
from sa.output import check_output, whole_file
from sa.progress import watch_progress
from sa.render.json import json_line
from sa.render.text import Answer, Styled, to_text
from sa.schema import keys_of

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

NO_ANSWER, PARTIAL = 1, 3


def respond(
    ask: Callable[[ExitStack], Answer | None], as_json: bool, output: Path | None, force: bool
) -> None:
    """Run a query and print its answer. What it opens on the stack is closed before printing."""
    with _one_message():
        if output:
            check_output(output, force)
        with collect_notices() as notices, ExitStack() as opened:
            opened.enter_context(_progress_bars())
            answer = _ask_despite_collection(ask, opened, notices, as_json and not output)
            colour = not output and _wants_colour(sys.stdout.isatty())
            # It is kept to the end, since freeing it takes as long as writing it.
            body = answer.json() if answer and as_json else None
            lines = answer.text() if answer and body is None else ()
            text = lines if isinstance(lines, bytes) else to_text(lines, colour)
        status = {"complete": is_complete(notices), "warnings": distinct_messages(notices)}
        content = text if body is None else json_line(keys_of(body) | status)
        if output and (answer or is_complete(notices)):
            with whole_file(output, force) as file:
                file.write(content.encode() if isinstance(content, str) else content)
        else:
            write_stdout(content)
        for message in distinct_messages(notices):
            _complain(Styled("warning: ", "yellow"), message)
    raise typer.Exit(0 if is_complete(notices) else PARTIAL)


def _ask_despite_collection(
    ask: Callable[[ExitStack], Answer | None],
    opened: ExitStack,
    notices: list[Notice],
    prints_json: bool,
) -> Answer | None:
    """Inside a collection, objects that cannot be made out are no damage and no wrong question."""
    try:
        return ask(opened)
    except (Damaged, NoMatch) as error:
        if not any(isinstance(each, CollectionUnderWay) for each in notices):
            raise
        incomplete(f"the whole answer is missing: {error.cause}")
        return Answer(dict, list) if prints_json else None


def write_stdout(content: str | bytes) -> bool:
    """Write and flush. False means that the reader has gone, as `head` does."""
    if isinstance(content, str):
        content = content.encode(sys.stdout.encoding, "backslashreplace")
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        return False
    except OSError as error:
        raise SaError(f"cannot write the output: {error.strerror}", "Free some space.") from error
    return True


def _wants_colour(is_terminal: bool) -> bool:
    return is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _complain(label: Styled, message: str) -> None:
    sys.stderr.write(to_text([("sa: ", label, message)], _wants_colour(sys.stderr.isatty())))


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        yield
    except (typer.Exit, typer.BadParameter):
        raise
    except Exception as error:
        if os.environ.get("SA_DEBUG"):
            raise
        message = str(error)
        if not isinstance(error, SaError):
            message = f"internal error ({error!r}). Please report it; SA_DEBUG=1 shows where it is."
        _complain(Styled("error: ", "red"), message)
        raise typer.Exit(NO_ANSWER) from error


@contextmanager
def _progress_bars() -> Iterator[None]:
    """On a terminal only, and rich is loaded only once a job reports."""
    bars: Progress | None = None
    tasks: dict[str, TaskID] = {}

    def show(job: str, done: int, total: int) -> None:
        nonlocal bars
        if bars is None:
            from rich.console import Console
            from rich.progress import Progress

            bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bars.start()
        if job not in tasks:
            tasks[job] = bars.add_task(job)
        bars.update(tasks[job], completed=done, total=total)
        if bars.finished:
            bars.stop()
            bars = None
            tasks.clear()

    try:
        with watch_progress(show if sys.stderr.isatty() else lambda *progress: None):
            yield
    finally:
        if bars is not None:
            bars.stop()
