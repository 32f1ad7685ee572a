"""Samples from the kernel's timer, which copies a thread's stack and lets it run on.

Each thread gets one event for each processor, because only such events can share a ring, and be
inherited by the threads that it starts. The events end with this process, whatever ends it.

An event first fires after a whole period on its processor. So the threads of a large pool, which
each run little and all over the machine, would never be seen. Each event therefore has an *opener*,
which fires once, at a random point of the first period. As it is not inherited, it also keeps the
kernel from swapping a thread's events with those of one that it has started.
"""

import errno
import fcntl
import os
import random
import resource
import struct
import threading
import time
from contextlib import ExitStack, suppress
from itertools import product

from sa.sampling import perf_abi as abi
from sa.sampling.perf_abi import Ring
from sa.sampling.source import RawSample, Source
from sa.target.process import Process
from sa.target.tracer.sleepers import thread_ids

_SLACK = 0.25  # seconds for which a ring should last at least
_SMALLEST_RING = 1 << 18
_USUAL_RINGS, _ALL_RINGS = 16 << 20, 64 << 20  # bytes for all processors, at least and at most
_LONGEST_NAP = 0.02  # seconds
_LISTINGS = 4
_PHASES = 32
_SPARE_DESCRIPTORS = 256
_MAX_WITH_OPENERS = 1 << 17  # events; each takes the kernel over a kilobyte
_SAMPLE_PARTS = abi.SAMPLE_TID | abi.SAMPLE_ID | abi.SAMPLE_REGS_USER | abi.SAMPLE_STACK_USER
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
        self._reading = threading.Lock()  # of the rings
        self._owners: dict[int, int] = {}  # likewise, the descriptor of the ring
        self._openers: set[int] = set()  # their ids
        self._opened: set[tuple[int, int]] = set()  # the threads and processors that have one
        self._random = random.Random()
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
        room, count = _allow_descriptors() - _SPARE_DESCRIPTORS, len(tids) * len(cpus)
        if count > room:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        self._map_rings(cpus)
        regular = self._accepted_attributes(tids, min(cpus, default=0))
        phases = [self._attributes((n + 0.5) / _PHASES) for n in range(_PHASES)]
        has_openers = 2 * count <= min(room, _MAX_WITH_OPENERS)
        events, openers, seen = [], [], set[int]()
        for _ in range(_LISTINGS):  # a thread may start another before it has its events
            for tid, cpu in product(tids, cpus):
                with suppress(ProcessLookupError):
                    if has_openers:
                        openers.append(self._watch(tid, cpu, self._random.choice(phases)))
                        self._opened.add((tid, cpu))
                    events.append(self._watch(tid, cpu, regular))
            seen.update(tids)
            if not (tids := [tid for tid in thread_ids(self._pid) if tid not in seen]):
                break
        for event in openers:
            self._openers.add(int.from_bytes(fcntl.ioctl(event, abi.IOC_ID, bytes(8)), "little"))
            fcntl.ioctl(event, abi.IOC_REFRESH, 1)
        for event in events:
            fcntl.ioctl(event, abi.IOC_ENABLE)

    def _watch(self, tid: int, cpu: int, attributes: bytes) -> int:
        event = abi.open_event(self._arch, attributes, tid, cpu)
        self._held.callback(os.close, event)
        fcntl.ioctl(event, abi.IOC_SET_OUTPUT, self._owners[cpu])
        return event

    def _attributes(self, periods: float, **flags: bool) -> bytes:
        return abi.attributes(
            config=abi.CPU_CLOCK,
            sample_period=round(periods * 10**9 / self._rate),  # nanoseconds
            sample_type=_SAMPLE_PARTS,
            flags=flags | {"disabled": True, "exclude_kernel": not self.has_kernel},
            sample_regs_user=abi.MACHINES[self._arch].register_mask,
            sample_stack_user=abi.MAX_STACK,
        )

    def _map_rings(self, cpus: set[int]) -> None:
        """They belong to idle events of this process, as any thread of the target may end."""
        idle = abi.attributes(config=abi.DUMMY, flags={"disabled": True, "exclude_kernel": True})
        count = max(len(cpus), 1)
        needed = 1 << 16 + int(self._rate * _SLACK).bit_length()  # rounded up to a power of two
        total = min(max(count * needed, _USUAL_RINGS), _ALL_RINGS)
        wanted = total // count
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
        flags = dict.fromkeys(("inherit", "inherit_thread", "comm", "task"), True)
        while True:
            attributes = self._attributes(1, **flags)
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
            self._held.callback(self._drop_rings)
            while not self.stopping.wait(self._nap):
                self.flush()
            self.flush()
            if any(ring.was_full for ring in self._rings.values()):
                time.sleep(max(0.05, min(3 / self._rate, 0.5)))  # the count comes with a sample
                self.flush()

    def flush(self) -> None:
        with self._reading:
            self._empty_rings()

    def _drop_rings(self) -> None:
        """They are about to be unmapped."""
        with self._reading:
            self._rings = {}

    def _empty_rings(self) -> None:
        for cpu, ring in self._rings.items():
            for kind, misc, at in ring.records():
                if kind == abi.RECORD_SAMPLE:
                    self._read_sample(cpu, ring, at, misc & abi.MODE_BITS == abi.KERNEL_MODE)
                elif kind == abi.RECORD_LOST:
                    self.lost += _LOST.unpack(ring.read(at, _LOST.size))[0]
                elif kind == abi.RECORD_COMM:
                    _, tid, name = _COMM.unpack(ring.read(at, _COMM.size))
                    self._note_name(tid, name.partition(b"\0")[0])
                elif kind == abi.RECORD_EXIT:
                    (tid,) = _EXIT.unpack(ring.read(at, _EXIT.size))
                    self.stack_ends.pop(tid, None)
                    for each in self._rings:
                        self._trusted.pop((tid, each), None)

    def _read_sample(self, cpu: int, ring: Ring, at: int, is_in_kernel: bool) -> None:
        head = self._head
        pid, tid, event, has_registers, *registers, room = head.unpack(ring.read(at, head.size))
        if pid != self._pid or not self._counts(event, (tid, cpu)):
            return
        if not (has_registers and room):
            self._keep(RawSample(tid, (), b"", 1, is_in_kernel, time.monotonic()))
            return
        size = int.from_bytes(ring.read(at + head.size + room, 8), "little")
        stack = ring.read(at + head.size, self._useful_size(tid, registers[self._sp], size))
        self._keep(RawSample(tid, tuple(registers), stack, 1, is_in_kernel, time.monotonic()))

    def _counts(self, event: int, place: tuple[int, int]) -> bool:
        if event in self._openers:
            return True
        if place in self._opened:
            self._opened.remove(place)
            if self._random.getrandbits(1):  # the opener stood for half of this period too
                return False
        # A thread that began while the events were opened may have its own and inherited ones.
        return self._trusted.setdefault(place, event) == event


def _allow_descriptors() -> int:
    """As many as this process may have."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
