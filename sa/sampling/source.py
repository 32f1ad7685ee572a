"""What the two samplers have in common: a thread that collects copies of stacks as they come.

That thread never reads the VM, so the caller is free to. What the caller does not take in time is
kept up to a limit, and beyond it counted as lost.
"""

import os
import threading
from abc import ABC, abstractmethod
from collections import deque
from typing import ClassVar, NamedTuple

from sa.sampling.results import SamplerKind
from sa.target.tracer.calls import read_small

_MAX_NAMES = 4096
_MAX_BACKLOG = 96 << 20  # bytes
_TICK = 1 / os.sysconf("SC_CLK_TCK")
_OVERHEAD = 512  # bytes of a sample, beside its stack


class RawSample(NamedTuple):
    """A thread's registers and the newest part of its stack, at one moment."""

    tid: int  # as this machine's /proc has it
    registers: tuple[int, ...]  # in the order of `Source.register_names`; empty if it had none
    stack: bytes  # from the stack pointer up
    weight: int  # how many samples it stands for
    is_in_kernel: bool
    time: float  # by `time.monotonic`, at most a moment after it was taken


def booked_seconds(stat_file: str) -> float | None:
    """The processor time of a process or thread, to the kernel's tick. None once it has gone."""
    fields = read_small(stat_file).rpartition(b") ")[2].split()
    return (int(fields[11]) + int(fields[12])) * _TICK if fields else None


class Source(ABC):
    kind: ClassVar[SamplerKind]
    register_names: tuple[str, ...]
    has_kernel = True

    def __init__(self) -> None:
        self.lost = 0
        self.names: dict[int, str] = {}  # that threads gave themselves lately
        self.stack_ends: dict[int, int] = {}  # by thread, where known: what lies beyond is not kept
        self.stopping = threading.Event()
        self._backlog: deque[RawSample] = deque()
        self._bytes_in = self._bytes_out = 0  # each is written by one thread at a time
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="sa sampler", daemon=True)

    def __len__(self) -> int:
        return len(self._backlog)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """The backlog stays."""
        self.stopping.set()
        if self._thread.ident:
            self._thread.join()

    def flush(self) -> None:  # noqa: B027 (a source need not keep any elsewhere)
        """Put into the backlog all the samples that have been taken so far."""

    def take(self) -> RawSample:
        """The oldest of the backlog."""
        sample = self._backlog.popleft()
        self._bytes_out += len(sample.stack) + _OVERHEAD
        return sample

    def check(self) -> None:
        """Raise what has ended the collecting thread, if anything has."""
        if self._error:
            raise self._error

    def _useful_size(self, tid: int, sp: int, size: int) -> int:
        left = self.stack_ends.get(tid, 0) - sp
        return left if 0 < left < size else size

    def _note_name(self, tid: int, name: bytes) -> None:
        """The thread may have ended by the time that its samples are decoded."""
        self.names[tid] = name.decode(errors="replace")
        if len(self.names) > _MAX_NAMES:
            del self.names[next(iter(self.names))]

    def _keep(self, sample: RawSample) -> None:
        if self._bytes_in - self._bytes_out > _MAX_BACKLOG:
            self.lost += sample.weight
        else:
            self._bytes_in += len(sample.stack) + _OVERHEAD
            self._backlog.append(sample)

    def _run(self) -> None:
        try:
            self._collect()
        except Exception as error:
            self._error = error

    @abstractmethod
    def _collect(self) -> None:
        """Until `stopping` is set. It then frees what the source holds."""
