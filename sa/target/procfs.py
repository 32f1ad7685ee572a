"""What /proc says about a process."""

import os
from contextlib import suppress

from sa.target.memory import Mapping
from sa.target.tracer.sleepers import thread_ids


def read_text(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def status(pid: int | str) -> dict[str, str]:
    lines = read_text(f"/proc/{pid}/status").split("\n")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def living_task(pid: int) -> int | None:
    """A program that embeds a VM may end its first thread, whose /proc files then are empty."""
    for tid in thread_ids(pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            if "VmSize" in status(tid):
                return tid
    return None


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in read_text(f"/proc/{pid}/maps").split("\n")[:-1]:
        span, permissions, offset, _, inode, *path = line.split(maxsplit=5)
        start, end = (int(each, 16) for each in span.split("-"))
        name = "".join(path).replace("\\012", "\n")
        found.append(Mapping(start, end, permissions[:3], int(offset, 16), name, int(inode)))
    return found
