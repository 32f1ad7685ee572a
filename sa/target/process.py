"""A live process. It is read while it runs, and never written to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from sa.errors import BadTarget, TargetGone, Unreadable
from sa.target import elf, procfs
from sa.target.arch import arch_of
from sa.target.base import FileHints, NativeThread, Target
from sa.target.memory import MAX_READ, Mapping
from sa.target.permission import explain_refusal


class Process(Target):
    is_live = True

    def __init__(self, pid: int, hints: FileHints) -> None:
        self.hints = hints
        self._stopped: dict[int, bytes | None] | None = None
        try:
            status = procfs.status(pid)
            self.pid = int(status["Tgid"])
            self.name = f"process {self.pid}"
            if "VmSize" not in status:
                cause = f"{self.name} has exited or is a kernel thread"
                raise BadTarget(cause, "`sa ps` lists the VMs that run here.")
            self._fd = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
            with open(f"/proc/{self.pid}/exe", "rb") as executable:
                self.arch = arch_of(elf.parse_header(executable.read(elf.HEADER.size)).machine)
        except (FileNotFoundError, ProcessLookupError) as error:
            remedy = "`sa ps` lists the VMs that run here."
            raise BadTarget(f"there is no process {pid}", remedy) from error
        except PermissionError as error:
            raise explain_refusal(pid, "read") from error

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def read(self, address: int, size: int) -> bytes:
        if not 0 <= size <= MAX_READ:
            raise Unreadable(address, size, "the size is implausible")
        try:
            data = os.pread(self._fd, size, address)
        except (OSError, OverflowError):
            if self._fd < 0:
                raise ValueError(f"{self.name} was closed") from None
            raise Unreadable(address, size, "it is not mapped") from None
        if len(data) == size:
            return data
        # The kernel answers with nothing at all once the address space is gone.
        raise Unreadable(address, size, "it is not mapped") if data else TargetGone(self.pid)

    @cached_property
    def mappings(self) -> list[Mapping]:
        """As they were when first asked for; `del target.mappings` reads them anew."""
        try:
            mappings = procfs.mappings(self.pid)
        except (FileNotFoundError, ProcessLookupError):
            mappings = []
        if not mappings:
            raise TargetGone(self.pid)
        return mappings

    @contextmanager
    def paused(self) -> Iterator[None]:
        if self._stopped is not None:
            yield
            return
        from sa.target import ptrace  # most runs never pause

        with ptrace.stopped(self.pid) as self._stopped:
            try:
                yield
            finally:
                self._stopped = None

    def threads(self) -> list[NativeThread]:
        with self.paused():
            saved = self._stopped or {}
        return [
            NativeThread(tid, self.arch.registers(raw) if raw else None)
            for tid, raw in saved.items()
        ]
