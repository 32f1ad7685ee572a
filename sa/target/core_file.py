"""From what the user names to the bytes of a core: a file that is mapped, or else unpacked."""

import mmap
import os
import select
import stat
from pathlib import Path
from typing import BinaryIO

from sa.errors import BadTarget
from sa.target import elf

STANDARD_INPUT = Path("/dev/stdin")
HOW_TO_GET_ONE = "Give a process id, or a core file from the kernel or from `gcore PID`."
_WAIT_FOR_WRITER = 2  # seconds, for a named pipe that nobody has opened yet


def core_content(path: Path) -> mmap.mmap:
    try:
        with _opened(path) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                if status.st_size == 0:
                    raise BadTarget(f"{path} is empty", "Check `ulimit -c` and free disk space.")
                if os.pread(file.fileno(), len(elf.MAGIC), 0) == elf.MAGIC:
                    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            from sa.target.unpack import unpacked

            return unpacked(file, str(path), HOW_TO_GET_ONE)
    except PermissionError as error:
        remedy = "A core is private to its owner: run sa as that user, or have it copied."
        raise BadTarget(f"cannot open {path}: {error.strerror}", remedy) from error
    except OSError as error:
        raise BadTarget(f"cannot open {path}: {error.strerror}", HOW_TO_GET_ONE) from error


def _opened(path: Path) -> BinaryIO:
    # Standard input cannot be opened again if it is a socket, or another user's pipe.
    is_input = path == STANDARD_INPUT
    mode = (os.fstat(0) if is_input else path.stat()).st_mode
    if stat.S_ISCHR(mode) or stat.S_ISBLK(mode):
        raise BadTarget(f"{path} is neither a file nor a pipe", HOW_TO_GET_ONE)
    if is_input:
        return open(0, "rb", closefd=False)
    if not stat.S_ISFIFO(mode):
        return path.open("rb")
    pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    waiting = select.poll()
    waiting.register(pipe, select.POLLIN)
    waiting.poll(1000 * _WAIT_FOR_WRITER)
    os.set_blocking(pipe, True)  # a read now waits for a writer that is slow, but not for none
    return open(pipe, "rb")
