"""Whether there is room for a job, so that the kernel never kills the target to make some."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from sa.errors import SaError, collect_notices
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.target.limits import is_in_memory, tightest_shared_limit

_MAX_COPY_IN_MEMORY = 256 << 20
_LEAST_WORK, _MOST_WORK = 32 << 20, 128 << 20  # the arrays of one step, by the size of the heap
_MARK_BITS = 32  # bytes of heap for each byte of two bitmaps
_SPARE = (
    50  # one part in so many of a limit is left for the target to grow into, up to `_MOST_WORK`
)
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
    prefers_file: bool = True  # for the copy of the heap

    @classmethod
    def for_copy_of(cls, vm: HotSpot, output: Output | None = None) -> "Room":
        """Refuses a copy that would not fit. Call it before the pause."""
        if not vm.target.is_live:
            return cls(None)
        room, folder = cls(vm.target.pid), tempfile.gettempdir()
        with collect_notices():  # regions change under a reading without a pause
            size = sum(region.top - region.start for region in collector_of(vm).regions())
        needed = min(_LEAST_WORK + size // 4, _MOST_WORK) + size // _MARK_BITS
        room.require(needed, "the work on a copy of the heap")
        if output and is_in_memory(output.folder):
            needed += int(size * output.growth)
            what = f"the file, since {output.folder} is kept in memory,"
            room.require(needed, what, "Write it to a folder on a disk.")
        if size <= _MAX_COPY_IN_MEMORY and not room._shortage(needed + size):
            return room._replace(prefers_file=False)
        remedy = "Set TMPDIR to a folder on a disk, with that much room."
        if is_in_memory(folder):
            what = f"a copy of the heap, since {folder} is kept in memory,"
            room.require(needed + size, what, remedy)
        if (free := shutil.disk_usage(folder).free) < size:
            cause = (
                f"a copy of the heap needs {size >> 20:,} MB, and {folder} has {free >> 20:,} MB"
            )
            raise SaError(cause, remedy)
        return room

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
