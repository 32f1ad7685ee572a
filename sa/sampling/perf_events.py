"""Samples from the kernel's timer, which copies a thread's stack and lets it run on.

Each thread gets one event for each processor, because only such events can share a ring, and be
inherited by the threads that it starts. The events end with this process, whatever ends it.
"""

import errno
import fcntl
import os
import resource
import struct
import time
from contextlib import ExitStack, suppress

from sa.sampling import perf_abi as abi
from sa.sampling.perf_abi import Ring
from sa.sampling.source import RawSample, Source
from sa.target.process import Process
from sa.target.tracer.sleepers import thread_ids

_SLACK = 0.25  # seconds for which a ring should last
_SMALLEST_RING, _ALL_RINGS = 1 << 18, 64 << 20
_LONGEST_NAP = 0.02  # seconds
_LISTINGS = 4
_MAX_NAMES = 4096
_LOST = struct.Struct("<8xQ")
_COMM = struct.Struct("<II16s")
_EXIT = struct.Struct("<8xI")


class PerfEvents(Source):
    """Making one raises `OSError` where the kernel refuses."""

    kind = "perf_events"

    def __init__(self, process: Process, rate: int) -> None:
        super().__init__()
        machine = abi.MACHINES[process.arch]
        self.register_names = machine.register_names
        self._sp = machine.register_names.index(process.arch.sp)
        self._pid, self._arch, self._rate = process.pid, process.arch, rate
        self._head = struct.Struct(f"<IIQQ{len(self.register_names)}QQ")
        self._rings: dict[int, Ring] = {}  # by processor
        self._owners: dict[int, int] = {}  # likewise, the descriptor of the ring
        self._events: list[int] = []
        self._trusted: dict[tuple[int, int], int] = {}  # an event's id, by thread and processor
        with ExitStack() as self._held:
            self._open()
            self._held = self._held.pop_all()

    def _open(self) -> None:
        tids = thread_ids(self._pid)
        cpus: set[int] = set()
        for tid in tids:
            with suppress(ProcessLookupError):
                cpus |= os.sched_getaffinity(tid)
        _allow_descriptors()
        self._map_rings(cpus)
        attributes = self._accepted_attributes(tids, min(cpus, default=0))
        seen: set[int] = set()
        for _ in range(_LISTINGS):  # a thread may start another before it has its events
            for tid in tids:
                with suppress(ProcessLookupError):
                    self._watch(tid, attributes)
            seen.update(tids)
            if not (tids := [tid for tid in thread_ids(self._pid) if tid not in seen]):
                break
        for event in self._events:
            fcntl.ioctl(event, abi.IOC_ENABLE)

    def _watch(self, tid: int, attributes: bytes) -> None:
        for cpu, owner in self._owners.items():
            self._events.append(event := abi.open_event(self._arch, attributes, tid, cpu))
            self._held.callback(os.close, event)
            fcntl.ioctl(event, abi.IOC_SET_OUTPUT, owner)

    def _map_rings(self, cpus: set[int]) -> None:
        """They belong to idle events of this process, as any thread of the target may end."""
        idle = abi.attributes(config=abi.DUMMY, flags={"disabled": True, "exclude_kernel": True})
        wanted = min(int(self._rate * _SLACK) << 16, _ALL_RINGS // max(len(cpus), 1))
        size = max(1 << wanted.bit_length() >> 1, 2 * _SMALLEST_RING)
        while True:
            with ExitStack() as mapped:
                for cpu in cpus:
                    self._owners[cpu] = abi.open_event(self._arch, idle, 0, cpu)
                    mapped.callback(os.close, self._owners[cpu])
                try:
                    for cpu, owner in self._owners.items():
                        self._rings[cpu] = Ring(owner, size)
                        mapped.callback(self._rings[cpu].close)
                except OSError:  # a user may lock only so much memory
                    if (size := size // 2) < _SMALLEST_RING:
                        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)) from None
                else:
                    self._held.push(mapped.pop_all())
                    self._nap = min(_LONGEST_NAP, (size >> 16) / self._rate / 4)
                    return

    def _accepted_attributes(self, tids: list[int], cpu: int) -> bytes:
        """The most that this kernel knows, and grants to this user."""
        flags = dict.fromkeys(("disabled", "inherit", "inherit_thread", "comm", "task"), True)
        while True:
            attributes = abi.attributes(
                config=abi.CPU_CLOCK,
                sample_period=10**9 // self._rate,  # nanoseconds
                sample_type=(
                    abi.SAMPLE_TID | abi.SAMPLE_ID | abi.SAMPLE_REGS_USER | abi.SAMPLE_STACK_USER
                ),
                flags=flags | {"exclude_kernel": not self.has_kernel},
                sample_regs_user=abi.MACHINES[self._arch].register_mask,
                sample_stack_user=abi.MAX_STACK,
            )
            try:
                for tid in tids:
                    with suppress(ProcessLookupError):
                        os.close(abi.open_event(self._arch, attributes, tid, cpu))
                        break
                return attributes
            except OSError as error:
                if error.errno == errno.EINVAL and flags["inherit_thread"]:  # before Linux 5.13
                    flags["inherit_thread"] = False
                elif isinstance(error, PermissionError) and self.has_kernel:
                    self.has_kernel = False
                else:
                    raise

    def _collect(self) -> None:
        with self._held:
            while not self.stopping.wait(self._nap):
                self._empty_rings()
            self._empty_rings()
            if any(ring.was_full for ring in self._rings.values()):
                time.sleep(max(0.05, min(3 / self._rate, 0.5)))  # the count comes with a sample
                self._empty_rings()

    def _empty_rings(self) -> None:
        for cpu, ring in self._rings.items():
            for kind, misc, at in ring.records():
                if kind == abi.RECORD_SAMPLE:
                    self._read_sample(cpu, ring, at, misc & abi.MODE_BITS == abi.KERNEL_MODE)
                elif kind == abi.RECORD_LOST:
                    self.lost += _LOST.unpack(ring.read(at, _LOST.size))[0]
                elif kind == abi.RECORD_COMM:
                    _, tid, name = _COMM.unpack(ring.read(at, _COMM.size))
                    self.names[tid] = name.partition(b"\0")[0].decode(errors="replace")
                    if len(self.names) > _MAX_NAMES:
                        del self.names[next(iter(self.names))]
                elif kind == abi.RECORD_EXIT:
                    (tid,) = _EXIT.unpack(ring.read(at, _EXIT.size))
                    self.stack_ends.pop(tid, None)
                    for each in self._rings:
                        self._trusted.pop((tid, each), None)

    def _read_sample(self, cpu: int, ring: Ring, at: int, is_in_kernel: bool) -> None:
        head = self._head
        pid, tid, event, has_registers, *registers, room = head.unpack(ring.read(at, head.size))
        # A thread that began while the events were opened may have its own and inherited ones.
        if pid != self._pid or self._trusted.setdefault((tid, cpu), event) != event:
            return
        if not (has_registers and room):
            self._keep(RawSample(tid, (), b"", 1, is_in_kernel, time.monotonic()))
            return
        size = int.from_bytes(ring.read(at + head.size + room, 8), "little")
        stack = ring.read(at + head.size, self._useful_size(tid, registers[self._sp], size))
        self._keep(RawSample(tid, tuple(registers), stack, 1, is_in_kernel, time.monotonic()))


def _allow_descriptors() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
