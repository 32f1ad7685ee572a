"""The process of the `sa` command: its start, its signals and its end."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn


def _exit_on_signal(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)  # so that temporary and half-written files are removed


def main() -> NoReturn:
    # Imports and walks make millions of objects and almost no garbage cycles.
    gc.set_threshold(1_000_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads for nothing
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _exit_on_signal)
    from sa.cli.app import build_app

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
