"""A sampler that is started, drained at intervals, and stopped."""

import errno
import gc
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from sa.errors import BadTarget, SaError, TargetGone, incomplete, notice
from sa.hotspot.vm import HotSpot
from sa.progress import report_progress
from sa.sampling.code_map import CodeMap
from sa.sampling.labels import KERNEL, Labels
from sa.sampling.perf_events import PerfEvents
from sa.sampling.results import HotInstruction, Recording
from sa.sampling.source import RawSample, Source, booked_seconds
from sa.sampling.stacks import StackReader
from sa.sampling.tally import StackTally, pack
from sa.sampling.threads import ThreadBook
from sa.sampling.waits import Waits
from sa.target.process import Process
from sa.target.stack import Cpu, Stack

DEFAULT_RATE, MAX_RATE = 100, 10_000
_JOB = "Recording"
_NAP, _RESPONSE = 0.02, 0.1  # seconds
_BATCH = 16  # samples, between two looks at the clock
_TOLERATED = 0.05  # the share of lost or broken samples beyond which the answer is partial
_FROZEN_BY_PYTHON = 1000  # objects at most; 3.12 freezes a few hundred before the caller does
_REFUSALS = {
    errno.EMFILE: "the VM has more threads than this process may open files for",
    errno.ENOMEM: "this user may lock too little memory for them",
}


class StackSampler:
    """Samples from when it is made until `stop`, or the end of its `with` block.

    The stacks are copied in the background, and decoded by `run` and `drain`. In between, the
    caller may ask the VM anything. Where threads must be interrupted for their samples, the rate
    is at most `interrupt_rate`.
    """

    def __init__(
        self,
        vm: HotSpot,
        rate: int = DEFAULT_RATE,
        *,
        wall: bool = False,
        interrupt_rate: int = MAX_RATE,
    ) -> None:
        process = vm.target
        if not isinstance(process, Process):
            raise BadTarget(f"no time passes in {process.name}", "Give the id of a running VM.")
        if not 1 <= rate <= MAX_RATE:
            raise SaError(f"{rate} samples a second cannot be had", f"Ask for 1 to {MAX_RATE:,}.")
        self.has_exited = False
        self._vm, self._process, self._is_wall = vm, process, wall
        self._code_map = code_map = CodeMap(vm)
        self._labels = Labels(vm)
        self._reader = StackReader(code_map, self._labels)
        flags = vm.flags
        self._has_small_inlinees = bool(flags.get("DebugNonSafepoints"))
        self._source = source = _open_source(process, rate, min(rate, interrupt_rate))
        self._rate = rate = min(rate, interrupt_rate) if source.kind == "interrupts" else rate
        # A pass of Python's collector over the caller's objects can outlast the kernel's buffers.
        self._has_frozen = gc.get_freeze_count() < _FROZEN_BY_PYTHON
        if self._has_frozen:
            gc.freeze()
        source.start()
        self._threads = ThreadBook(code_map, process, source)
        self._waits = Waits(vm, rate, self._threads, self._reader, self._labels) if wall else None
        self._tally = StackTally()
        self._since, self._until = time.monotonic(), float("inf")
        self._cpu_seconds = 0.0
        self._look_at_process()
        self._cpu_drained = self._cpu_seconds
        self._undecoded = self._lost_drained = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def stop(self) -> None:
        """What has been sampled can still be drained."""
        if self._until > (now := time.monotonic()):
            self._until = now
            self._source.stopping.set()
            self._look_at_process()
            self._look_at_waits(now)
        self._source.stop()
        if self._has_frozen:
            self._has_frozen = False
            gc.unfreeze()
        if self._waits:
            self._waits.close()

    def run(self, seconds: float) -> None:
        """Let time pass, and decode the samples as they come. It ends early if the VM exits."""
        deadline = time.monotonic() + seconds
        while not self.has_exited and (left := deadline - time.monotonic()) > 0:
            self._source.check()
            if not self._source:
                nap = min(self._waits.due - time.monotonic(), _NAP) if self._waits else _NAP
                time.sleep(max(min(left, nap), 0))
            if self._waits and self._waits.due <= (now := time.monotonic()) < self._until:
                self._look_at_waits(now)
            self._decode(_BATCH)
            if time.monotonic() > self._looked_at + _RESPONSE:
                self._look_at_process()

    def drain(self) -> Recording:
        """What has been sampled since the start or the last `drain`."""
        source = self._source
        source.check()
        now = min(time.monotonic(), self._until)
        if now < self._until:
            self._look_at_process()
            self._look_at_waits(now)
        source.flush()
        self._decode(len(source))
        tally, self._tally = self._tally, StackTally()
        stacks = tally.stacks(self._labels.frames)
        counts = self._reader.instructions
        lost = source.lost + self._undecoded
        recording = Recording(
            seconds=now - self._since,
            rate=self._rate,
            sampler=source.kind,
            is_wall=self._is_wall,
            ended_by="exit" if self.has_exited else "time",
            samples=sum(stack.hits for stack in stacks),
            broken=sum(stack.hits for stack in stacks if stack.ending == "broken"),
            cut=sum(stack.hits for stack in stacks if stack.ending == "cut"),
            lost=lost - self._lost_drained,
            cpu_seconds=self._cpu_seconds - self._cpu_drained,
            has_kernel=source.has_kernel,
            has_small_inlinees=self._has_small_inlinees,
            is_thinned=tally.is_thinned,
            stacks=stacks,
            instructions=[HotInstruction(*where, hits) for where, hits in counts.most_common()],
            locks=self._waits.take_locks() if self._waits else [],
        )
        counts.clear()
        self._code_map.doubt()
        self._since, self._cpu_drained, self._lost_drained = now, self._cpu_seconds, lost
        return recording

    def _look_at_process(self) -> None:
        self._looked_at: float = time.monotonic()
        if (seconds := booked_seconds(f"/proc/{self._process.pid}/stat")) is not None:
            self._cpu_seconds = seconds
        self.has_exited |= not self._process.peek(self._vm.libjvm.base, 1)

    def _look_at_waits(self, now: float) -> None:
        if self._waits and not self.has_exited:
            with suppress(TargetGone):
                if not self._source:
                    self._reader.move_to(now)
                self._waits.look(self._tally, now)

    def _decode(self, count: int) -> None:
        source = self._source
        for _ in range(min(count, len(source))):
            sample = source.take()
            try:
                self._count(sample)
            except TargetGone:
                self.has_exited = True
                self._undecoded += sample.weight

    def _count(self, sample: RawSample) -> None:
        tid, values, data, weight, is_in_kernel, sampled_at = sample
        if not self.has_exited:  # or else what is known is all there is
            self._reader.move_to(sampled_at)
        labels = [KERNEL] if is_in_kernel else []
        if values:
            arch = self._process.arch
            registers = dict(zip(self._source.register_names, values, strict=False))
            stack = Stack(registers[arch.sp], data)
            thread = self._threads.identify(tid, stack.low)
            cpu = Cpu(arch, stack, registers[arch.pc], registers, {})
            stack_end = self._source.stack_ends.get(tid)
            labels += self._reader.of_running(cpu, thread.address, stack_end, weight)
        else:
            thread = self._threads.identify(tid)
        self._tally.add(thread, "running", packed := pack(labels), weight)
        if self._waits and (missed := self._waits.runnable_before(tid, weight)):
            self._tally.add(thread, "runnable", packed, missed)


def record(vm: HotSpot, seconds: float, rate: int, wall: bool) -> Recording:
    """For that long, or with 0 for ever. Ctrl-C or the VM's exit ends it with what there is."""
    with _ctrl_c_noted() as ctrl_c, StackSampler(vm, rate, wall=wall) as sampler:
        deadline = time.monotonic() + (seconds or float("inf"))
        while (left := deadline - time.monotonic()) > 0 and not (sampler.has_exited or ctrl_c):
            if seconds:
                report_progress(_JOB, int(100 * (1 - left / seconds)), 100)
            sampler.run(min(left, _RESPONSE))
    if seconds:
        report_progress(_JOB, 100, 100)
    recording = sampler.drain()
    warn_of_losses(recording)
    return recording._replace(ended_by="interrupt") if ctrl_c else recording


@contextmanager
def _ctrl_c_noted() -> Iterator[list[int]]:
    """Put it into the list instead of raising it, which could leave a table half changed."""
    noted: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield noted
        return
    signal.signal(signal.SIGINT, lambda number, frame: noted.append(number))
    try:
        yield noted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def has_lost_many(recording: Recording) -> bool:
    return _are_many(recording.lost, recording)


def _are_many(samples: int, recording: Recording) -> bool:
    return samples > max(_TOLERATED * (recording.samples + recording.lost), 10)


def warn_of_losses(recording: Recording) -> None:
    """A few are in the nature of sampling, and are only counted. More make the answer partial."""
    due = recording.samples + recording.lost
    if has_lost_many(recording):
        incomplete(
            f"{recording.lost:,} of {due:,} samples were lost, as sa was stopped or got too little "
            f"processor time for {recording.rate:,} Hz"
        )
    if _are_many(recording.broken, recording):
        incomplete(f"the stacks of {recording.broken:,} of {due:,} samples could not be followed")


def _open_source(process: Process, rate: int, interrupt_rate: int) -> Source:
    try:
        return PerfEvents(process, rate)
    except OSError as error:
        from sa.sampling.interrupts import Interrupts

        source = Interrupts(process, interrupt_rate)
        cause = _REFUSALS.get(error.errno or 0, f"the kernel refuses them: {error.strerror}")
        notice(
            f"perf events cannot be used ({cause}), so each running thread is interrupted for its "
            "sample. docs/record.md says how to allow them"
        )
        return source
