"""Whether there is room for a job, so that the kernel never kills the target to make some."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sa.errors import SaError, collect_notices
from sa.gc.collector import Region
from sa.gc.registry import collector_of
from sa.heap.spool import MAX_IN_MEMORY, Spool, used_size
from sa.hotspot.vm import HotSpot
from sa.target.limits import is_in_memory, tightest_shared_limit

_LEAST_WORK, _MOST_WORK = 32 << 20, 128 << 20  # the arrays of one step, by the size of the heap
_MARK_BITS = 32  # bytes of heap for each byte of two bitmaps
_SPARE = 50  # the target may grow into one part in so many of a limit, up to `_MOST_WORK`
_SLACK = 32  # the heap may grow by one part in so many before the pause
_ELSEWHERE = (
    "Run sa outside that limit, as on the container's host, or raise it. "
    "Without --live, `sa histo` needs no copy under most collectors."
)


class Output(NamedTuple):
    """A file that a job will write."""

    folder: Path
    growth: float  # its size at most, for each byte of heap


class Room(NamedTuple):
    """The memory that `sa` may take beside a target."""

    pid: int | None  # None for a core, which nothing can harm
    output: Output | None = None
    prefers_disk: bool = False  # for the copy, since the job takes much memory of its own

    def prepare(self, vm: HotSpot) -> Spool | None:
        """Room for a copy of a live VM's heap as it is now. Call it before the pause."""
        if not self.pid:
            return None
        with collect_notices():  # regions change under a reading without a pause
            size = used_size(collector_of(vm).regions())
        spool = self._spool(size + size // _SLACK + 8 & ~7)
        if not self._shortage(spool.size):  # or else the kernel would take the pages back
            spool.warm()
        return spool

    def refit(self, spool: Spool | None, regions: list[Region]) -> Spool | None:
        """The same spool, or another if the heap has outgrown it and it takes memory."""
        size = used_size(regions)
        if not spool or size <= spool.size:
            return spool
        if spool.is_file and not is_in_memory(tempfile.gettempdir()):
            return spool
        spool.close()
        return self._spool(size)

    def _spool(self, size: int) -> Spool:
        """Room in memory or in a file. It refuses a copy that would not fit."""
        needed = min(_LEAST_WORK + size // 4, _MOST_WORK) + size // _MARK_BITS
        self.require(needed, "the work on a copy of the heap")
        if (output := self.output) and is_in_memory(output.folder):
            needed += int(size * output.growth)
            what = f"the file, since {output.folder} is kept in memory,"
            self.require(needed, what, "Write it to a folder on a disk.")
        is_better_on_disk = self.prefers_disk and size > _LEAST_WORK and _has_disk_for(size)
        if size <= MAX_IN_MEMORY and not (is_better_on_disk or self._shortage(needed + size)):
            return Spool(size, is_file=False)
        folder, remedy = tempfile.gettempdir(), "Set TMPDIR to a folder on a disk that has room."
        if is_in_memory(folder):
            what = f"a copy of the heap, since {folder} is kept in memory,"
            self.require(needed + size, what, remedy)
        if (free := shutil.disk_usage(folder).free) < size:
            cause = f"a copy of the heap needs {size >> 20:,} MB, and {folder} has {free >> 20:,}"
            raise SaError(cause, remedy)
        return Spool(size, is_file=True)

    def require(self, size: int, what: str, remedy: str = _ELSEWHERE) -> None:
        if shortage := self._shortage(size):
            raise SaError(f"{what} needs about {size >> 20:,} MB, {shortage}", remedy)

    def _shortage(self, size: int) -> str | None:
        if not (self.pid and (limit := tightest_shared_limit(self.pid))):
            return None
        if size <= (free := max(limit.free - min(limit.size // _SPARE, _MOST_WORK), 0)):
            return None
        return (
            f"but {limit.owner}, which sa shares with process {self.pid}, can spare only "
            f"{free >> 20:,} of its {limit.size >> 20:,} MB; the kernel might kill the process"
        )


def _has_disk_for(size: int) -> bool:
    with suppress(OSError):  # no folder can be written to
        folder = tempfile.gettempdir()
        return not is_in_memory(folder) and shutil.disk_usage(folder).free > 2 * size
    return False
