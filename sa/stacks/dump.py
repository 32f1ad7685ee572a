"""A thread dump: pause to copy, decode afterwards, and begin again if the VM moved things."""

from contextlib import nullcontext, suppress
from typing import NamedTuple

from sa.errors import Damaged, incomplete_each, withhold_notices
from sa.gc.moving import paused, undisturbed
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import java_threads
from sa.stacks.capture import capture, copy_threads
from sa.stacks.decoder import Decoder
from sa.stacks.describe import Options
from sa.stacks.forked import survivors_of_fork
from sa.stacks.locks import may_contradict
from sa.stacks.parked import ParkedThreads
from sa.stacks.results import ThreadStack
from sa.stacks.sites import shared_sites
from sa.stacks.sleepers import EarlyCopies
from sa.target.base import NativeThread
from sa.target.steady import until_steady

_BETWEEN_MOMENTS = 0.03  # seconds, in which a thread can get further
_REHEARSED = 4  # threads


class RawDump(NamedTuple):
    """The threads, and what else their diagnoses need."""

    threads: list[ThreadStack]
    natives: list[NativeThread]  # all, as the operating system has them
    unchecked: dict[str, str]  # by kind of diagnosis, why its evidence could not be read

    @property
    def outside_java(self) -> list[NativeThread]:
        java = {thread.tid for thread in self.threads if thread.kind == "platform"}
        return [each for each in self.natives if each.tid not in java]


def thread_dump(vm: HotSpot, options: Options) -> list[ThreadStack]:
    return raw_dump(vm, options).threads


def raw_dump(vm: HotSpot, options: Options) -> RawDump:
    dump = until_steady(
        vm.target,
        lambda: _live_dump(vm, options) if vm.target.is_live else _dump(vm, options),
        lambda dump: not was_bad_moment(dump.threads),
        interval=_BETWEEN_MOMENTS,
    )
    _warn_of_gaps(dump.threads)
    return dump


def dump_of_one(vm: HotSpot, native: NativeThread) -> list[ThreadStack]:
    """One thread of a paused VM with its native frames, then any virtual thread that it carries."""
    copies = capture(vm, [native], with_native=True)
    decoder = Decoder(vm, Options(native=True, parked_virtual=False))
    threads = decoder.decode([copy for copy in copies if copy.native is native])
    _warn_of_gaps(threads)
    return threads


def _warn_of_gaps(threads: list[ThreadStack]) -> None:
    problems = [
        f'the stack of "{thread.label}" is incomplete: {thread.problem}'
        for thread in threads
        if thread.problem
    ]
    incomplete_each(problems, "stacks are incomplete")


def _live_dump(vm: HotSpot, options: Options) -> RawDump:
    _rehearse(vm, is_whole=options.native)
    sites = shared_sites(vm)

    def read() -> RawDump:
        is_held = vm.target.is_paused  # throughout, as it collects faster than a dump is decoded
        if is_held and not sites.are_current():
            sites.forget()
        dump = _dump(vm, options)
        if not is_held and not sites.are_current():
            sites.forget()
            raise Damaged("code or classes were freed under the thread dump")
        return dump

    return undisturbed(vm, read)


def was_bad_moment(threads: list[ThreadStack]) -> bool:
    """Whether a thread was caught where it cannot be walked, as amid a change of stacks."""
    switches = any(each.kind == "virtual" for each in threads)
    return any(each.problem and (switches or each.vm_state == "in_Java") for each in threads)


def _rehearse(vm: HotSpot, *, is_whole: bool) -> None:
    """Learn the layouts and classes that the copying needs, so that the pause need not.

    Where sleepers are copied before the pause, that teaches all but what a few threads can.
    """
    with suppress(Damaged), withhold_notices():
        threads = java_threads(vm)
        copy_threads(vm, threads if is_whole else threads[:_REHEARSED], [], with_native=False)


def _dump(vm: HotSpot, options: Options, *, may_spare: bool = True) -> RawDump:
    target, sites = vm.target, shared_sites(vm)
    target.refresh(modules=options.native)  # threads and libraries may have come meanwhile
    parked = ParkedThreads(vm, options.find_instances) if options.parked_virtual else None
    spares = may_spare and not options.native  # native frames take a stopped thread's registers
    with target.sparing_sleepers() if spares else nullcontext({}) as sleepers:
        early = EarlyCopies(vm, sleepers)
        with paused(vm):
            copies, natives = early.complete(with_native=options.native), target.threads()
            others = parked.settle(copies) if parked else []
            for native in natives:
                # No check of a return address covers the code that a thread is running.
                if native.registers and sites.is_generated(native.registers.pc):
                    with suppress(Damaged):
                        sites.code_at(native.registers.pc)
    natives = [*natives, *sleepers.values()]
    if (survivors := survivors_of_fork(target, copies, natives)) is not None:
        copies, others, parked = survivors, [], None
    decoder = Decoder(vm, options)
    threads = decoder.decode(copies, others)
    if early.late and may_contradict(threads, early.late):
        return _dump(vm, options, may_spare=False)
    decoder.find_obstacles(threads)
    if parked and parked.problem:
        threads.append(ThreadStack("parked virtual threads", "virtual", problem=parked.problem))
    return RawDump(threads, natives, decoder.unchecked)
