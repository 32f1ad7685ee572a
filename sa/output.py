"""Output files: written whole or not at all, private, and never over an existing one unasked."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sa.errors import SaError


def check_output(path: Path, force: bool) -> None:
    """Refuse a path that `whole_file` would refuse, before any work is spent on its content."""
    if not os.path.isdir(path.parent):
        raise SaError(f"there is no folder {path.parent}", "Create it, or choose another path.")
    if not os.path.lexists(path):
        return
    if not stat.S_ISREG(path.lstat().st_mode):
        raise SaError(f"{path} is not a regular file", "Give the name of a file to write.")
    if not force:
        raise _exists(path)


def make_folder(path: Path) -> None:
    """A private one, unless it is there already."""
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        cause = f"cannot make the folder {path}: {error.strerror}"
        raise SaError(cause, "Choose another path.") from error


@contextmanager
def whole_file(path: str | os.PathLike[str], force: bool = False) -> Iterator[BinaryIO]:
    """Yield a file of mode 0600 that takes the name `path` only if the block succeeds."""
    path = Path(path).expanduser()
    check_output(path, force)
    draft = path.with_name(f".sa-{os.urandom(6).hex()}.part")
    try:
        with open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        if not force and os.path.lexists(path):
            raise _exists(path)
        draft.replace(path)
    except OSError as error:
        remedy = "Free some space or choose another folder."
        raise SaError(f"cannot write {path}: {error.strerror}", remedy) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _exists(path: Path) -> SaError:
    return SaError(f"{path} already exists", "Choose another name, or replace it with --force.")
