"""A live process. It is read while it runs, and never written to."""

import mmap
import os
import struct
import weakref
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from sa.errors import BadTarget, Damaged, TargetGone, Unreadable
from sa.target import elf, procfs
from sa.target.absent import AbsentPages
from sa.target.arch import Arch, arch_of
from sa.target.base import NativeThread, Target
from sa.target.memory import MAX_READ, Mapping, Row, Span, is_for_numpy
from sa.target.permission import explain_refusal, is_paused_by_sa
from sa.target.space import FileHints
from sa.target.steady import while_paused

if TYPE_CHECKING:
    from sa.target.pause import Pauser

_BULK = 1 << 16  # from this size on, process_vm_readv repays its set-up
_MANY = 8  # from this many rows on, the same
_SEE_PS = "`sa ps` lists the VMs that run here."


class Process(Target):
    is_live = True
    piece_cost = 512

    def __init__(self, pid: int, hints: FileHints) -> None:
        self.hints = hints
        self._pauser: Pauser | None = None
        self._task = pid
        self._pread: Callable[[int, int, int], bytes] = os.pread
        try:
            status = procfs.status(pid)
            self.pid = int(status["Tgid"])
            self.name = f"process {self.pid}"
            if not (task := procfs.living_task(self.pid)):
                raise BadTarget(f"{self.name} has exited or is a kernel thread", _SEE_PS)
            self._task = task
            self.inner_pid = int(status.get("NStgid", str(self.pid)).split()[-1])
            self._is_nested = len(status.get("NStgid", "").split()) > 1
            self.proc = f"/proc/{self._task}"
            self.root = f"{self.proc}/root"
            self.arch = self._arch()
            self._fd = os.open(f"/proc/{self._task}/mem", os.O_RDONLY)
        except (FileNotFoundError, ProcessLookupError) as error:
            raise BadTarget(f"there is no process {pid}", _SEE_PS) from error
        except PermissionError as error:
            raise explain_refusal(self._task, "read") from error

    def close(self) -> None:
        if self._pauser:
            self._pauser.close()
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= size <= MAX_READ:
            raise Unreadable(address, size, "the size is implausible")
        try:
            data = self._pread(self._fd, size, address)
        except (OSError, OverflowError):
            if self._fd < 0:
                raise ValueError(f"{self.name} was closed") from None
            raise Unreadable(address, size, "it is not mapped") from None
        if len(data) == size:
            return data
        # The kernel answers with nothing at all once the address space is gone.
        raise Unreadable(address, size, "it is not mapped") if data else TargetGone(self.pid)

    def peek(self, address: int, size: int) -> bytes:
        try:
            return self._pread(self._fd, size, address)
        except (OSError, OverflowError):
            return b""

    def view(self, address: int, size: int) -> memoryview:
        if not _BULK <= size <= MAX_READ:
            return super().view(address, size)
        fresh = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(OSError):  # page faults would take longer than the copy
            fresh.madvise(mmap.MADV_HUGEPAGE)
        self.read_into(address, view := memoryview(fresh))
        return view

    def read_into(self, address: int, buffer: memoryview) -> None:
        from sa.target.bulk import copy_from_process

        self.check_pause()
        # /proc also serves where a sandbox forbids the faster call, and tells why a read fails.
        is_usable = self._fd >= 0 and self._pread is os.pread
        if not is_usable or not copy_from_process(self._task, address, buffer):
            buffer[:] = self.read(address, len(buffer))

    def gather(self, pieces: memoryview, buffer: memoryview) -> list[int]:
        from sa.target.bulk import gather_from_process

        is_usable = self._fd >= 0 and len(buffer)
        failed = gather_from_process(self._task, pieces, buffer) if is_usable else None
        return super().gather(pieces, buffer) if failed is None else failed

    def unpack_each(self, layout: struct.Struct, addresses: Iterable[int]) -> list[Row | None]:
        addresses = list(addresses)
        if len(addresses) < _MANY or self._pread is not os.pread:
            return super().unpack_each(layout, addresses)
        if is_for_numpy(addresses):
            from sa.target.columns import unpack_many

            return unpack_many(self, layout, addresses)
        if not (wanted := [address for address in addresses if 0 < address < 1 << 63]):
            return [None] * len(addresses)
        pieces = array("Q", [layout.size]) * (2 * len(wanted))
        pieces[::2] = array("Q", wanted)
        data = bytearray(len(wanted) * layout.size)
        failed = self.gather(memoryview(pieces), memoryview(data))
        rows: list[Row | None] = list(layout.iter_unpack(data))
        for index in failed:
            rows[index] = None
        if len(wanted) == len(addresses):
            return rows
        found = iter(rows)
        return [next(found) if 0 < address < 1 << 63 else None for address in addresses]

    @contextmanager
    def leaving_absent_pages(self) -> Iterator[None]:
        outer = self._pread
        with ExitStack() as opened:
            with suppress(OSError):  # a sandbox may have no such file
                pagemap = opened.enter_context(open(f"{self.proc}/pagemap", "rb", buffering=0))
                self._pread = AbsentPages(self, pagemap.fileno()).pread
            try:
                yield
            finally:
                self._pread = outer

    @cached_property
    def mappings(self) -> list[Mapping]:
        """As they were when first asked for; `refresh` reads them anew."""
        try:
            mappings = procfs.mappings(self._task)
        except (FileNotFoundError, ProcessLookupError):
            mappings = []
        if not mappings:
            raise TargetGone(self.pid)
        return mappings

    @cached_property
    def auxv(self) -> bytes:
        try:
            with open(f"/proc/{self._task}/auxv", "rb") as file:
                return file.read()
        except OSError as error:
            raise TargetGone(self.pid) from error

    @property
    def is_running(self) -> bool:
        if self.is_paused:
            return False
        try:
            state = procfs.status(self._task)["State"][0]
            if state == "t" and is_paused_by_sa(self._task):  # which will soon let it go
                return True
            return state not in "tT" or procfs.status(self._task)["State"][0] not in "tT"
        except OSError as error:
            raise TargetGone(self.pid) from error

    @property
    def is_paused(self) -> bool:
        return self._pauser is not None and self._pauser.mode is not None

    @property
    def held_seconds(self) -> float:
        return self._pauser.held_seconds if self._pauser else 0.0

    def expect_pause(self) -> None:
        self._started_pauser()

    def paused(self, *, patient: bool = False) -> AbstractContextManager[None]:
        return self._started_pauser().paused(patient)

    def check_pause(self) -> None:
        if self._pauser:
            self._pauser.check()

    @contextmanager
    def sparing_sleepers(self) -> Iterator[dict[int, NativeThread]]:
        if self.is_paused:
            yield {}
            return
        pauser = self._started_pauser()
        pauser.spared = {tid: self._sleeper(tid, *at) for tid, at in pauser.look().items()}
        try:
            yield pauser.spared
        finally:
            pauser.spared = None

    def hold_woken(self) -> bool:
        return self._pauser is not None and self._pauser.hold_woken()

    def threads(self) -> list[NativeThread]:
        pauser = self._started_pauser()
        stopped, asleep = while_paused(self, lambda: (pauser.registers, pauser.asleep))
        threads = [self._sleeper(tid, *position) for tid, position in asleep.items()]
        threads += [
            NativeThread(self.inner_tid(tid), self.arch.registers(raw) if raw else None, 0, tid)
            for tid, raw in stopped.items()
        ]
        return sorted(threads, key=lambda thread: thread.host_tid or 0)

    def _sleeper(self, tid: int, sp: int, pc: int) -> NativeThread:
        return NativeThread(self.inner_tid(tid), self.arch.registers_at(sp, pc), host_tid=tid)

    def _started_pauser(self) -> "Pauser":
        if self._fd < 0:
            raise ValueError(f"{self.name} was closed")
        if self._pauser is None:
            from sa.target.pause import Pauser  # most runs never pause

            self._pauser = Pauser(self.pid)
            weakref.finalize(self, self._pauser.close)
        return self._pauser

    def inner_tid(self, host_tid: int) -> int:
        """The id by which the process itself knows a thread of /proc/PID/task."""
        if self._is_nested:
            with suppress(OSError):
                return int(procfs.status(host_tid)["NSpid"].split()[-1])
        return host_tid

    def held(self, start: int, end: int) -> list[Span]:
        first = bisect_right(self.mappings, start, key=lambda mapping: mapping.end)
        last = bisect_left(self.mappings, end, key=lambda mapping: mapping.start)
        return [(max(start, each.start), min(end, each.end)) for each in self.mappings[first:last]]

    def places(self, mapping: Mapping) -> Iterator[str]:
        yield from super().places(mapping)
        # The kernel keeps even a deleted file, but lends it only to an administrator.
        yield f"/proc/{self._task}/map_files/{mapping.start:x}-{mapping.end:x}"

    def _arch(self) -> Arch:
        with open(f"/proc/{self._task}/exe", "rb") as executable:
            try:
                return arch_of(elf.parse_header(executable.read(elf.HEADER.size)).machine)
            except Damaged as error:
                cause = f"{self.name} is not a 64-bit process"
                raise BadTarget(cause, "sa reads only 64-bit VMs; try jhsdb.") from error
