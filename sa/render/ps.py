"""`ps`."""

from collections.abc import Iterator

from sa.render.text import Line, table
from sa.vms import VmProcess


def as_text(processes: list[VmProcess]) -> Iterator[Line]:
    if not processes:
        yield "No VM runs here."
        return
    yield from table(
        (">PID", "USER", "VM", "VERSION", "MAIN"),
        ((_pids(p), p.user or "?", p.vm, p.version or "?", p.main or "?") for p in processes),
    )


def _pids(process: VmProcess) -> str:
    inside = "" if process.inner_pid == process.pid else f" ({process.inner_pid} inside)"
    return f"{process.pid}{inside}"
