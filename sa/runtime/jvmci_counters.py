"""JVMCI's benchmark counters: an array in each thread, which Graal's code adds to."""

import re
from typing import NamedTuple

from sa.errors import Damaged, NoMatch, Unsupported, bounded, incomplete, notice, salvage
from sa.gc.moving import undisturbed, while_held
from sa.hotspot.layouts.jvmci import exited_counters_slot, thread_counters_offset
from sa.hotspot.vm import HotSpot
from sa.oops.java_maps import map_entries
from sa.oops.klass import internal_names
from sa.oops.loaders import loaded_classes
from sa.oops.objects import JavaObject, static_value
from sa.runtime.java_thread import JavaThread, java_threads
from sa.schema import Key, json_form
from sa.target.memory import Row
from sa.target.steady import until_steady

_MAX_COUNTERS = 1_000_000  # the VM's own limit
_ATTEMPTS = 5
_GRAAL_CLASS = "/compiler/hotspot/debug/BenchmarkCounters"  # in org/graalvm, later in jdk/graal
_COMPILER_THREAD = re.compile(r".* CompilerThread\d+")


class BenchmarkCounter(NamedTuple):
    """One of JVMCI's benchmark counters, over all threads."""

    index: int  # type: ignore[assignment]
    name: str | None  # None where Graal's names are not in the Java heap
    group: str | None
    value: int | None  # of all threads, as the VM adds them up; None if a part is unreadable
    exited: int | None  # the share of the threads that have ended


@json_form(
    values=Key("counters", via=lambda values: [{"index": i, "value": n} for i, n in values.items()])
)
class ThreadCounters(NamedTuple):
    """One thread's share of the benchmark counters."""

    name: str | None
    tid: int | None
    is_excluded: bool  # a compiler thread, which the totals leave out
    values: dict[int, int] | None  # those that are not 0, by index; None if they are unreadable


@json_form(has_totals=None)
class BenchmarkCounters(NamedTuple):
    """All the benchmark counters of a VM."""

    counters: list[BenchmarkCounter]  # those that have a name or a count, by index
    threads: list[ThreadCounters]  # those that have a count
    has_totals: bool  # if so, a counter that is not listed is 0


class _Sample(NamedTuple):
    exited: Row | None
    arrays: dict[JavaThread, Row | Damaged]


def benchmark_counters(vm: HotSpot) -> BenchmarkCounters:
    sample = _steady_sample(vm, _counter_count(vm))
    if sample.exited is None:
        incomplete(
            "the counts of exited threads are missing, and so are the totals: this libjvm has no "
            "symbol for JavaThread::_jvmci_old_thread_counters. Install its debug symbols."
        )
    threads = [
        _describe(thread, values)
        for thread, values in sample.arrays.items()
        if isinstance(values, Damaged) or any(values)
    ]
    counted = [thread.values for thread in threads if not thread.is_excluded]
    has_totals = sample.exited is not None and None not in counted
    names = _names(vm)
    indexes = {index for index, value in enumerate(sample.exited or ()) if value}
    indexes.update(names, *(thread.values or () for thread in threads))
    counters = []
    for index in sorted(indexes):
        exited = sample.exited[index] if sample.exited else None
        total = None
        if exited is not None and has_totals:
            total = exited + sum(values.get(index, 0) for values in counted if values)
        name, group = names.get(index) or (None, None)
        counters.append(BenchmarkCounter(index, name, group, total, exited))
    return BenchmarkCounters(counters, threads, has_totals)


def _counter_count(vm: HotSpot) -> int:
    if "JVMCICounterSize" not in vm.flags:
        raise Unsupported(
            "this VM was built without JVMCI, and so has no benchmark counters",
            "`sa profile` shows the counters that C1 and the interpreter keep.",
        )
    if not (count := vm.flags.number("JVMCICounterSize")):
        raise NoMatch(
            "this VM keeps no benchmark counters, since JVMCICounterSize is 0",
            "Start it with -XX:+UseJVMCICompiler -XX:JVMCICounterSize=N and "
            "-Dgraal.GenericDynamicCounters=true, or use `sa profile`.",
        )
    return bounded(count, _MAX_COUNTERS, "JVMCICounterSize")


def _steady_sample(vm: HotSpot, count: int) -> _Sample:
    """A thread that ends moves its counts, so a sample is good only if none ended meanwhile."""
    offset = thread_counters_offset(vm)
    slot = exited_counters_slot(vm, vm.target.word(java_threads(vm)[0].address + offset))

    def exited() -> Row | None:
        return vm.target.array(vm.target.word(slot), "q", count) if slot else None

    def array(thread: JavaThread) -> Row | Damaged:
        try:
            return vm.target.array(vm.target.word(thread.address + offset), "q", count)
        except Damaged as error:
            return error

    def take() -> _Sample:
        return _Sample(exited(), {thread: array(thread) for thread in java_threads(vm)})

    def is_current(sample: _Sample) -> bool:
        return sample.arrays.keys() <= set(java_threads(vm)) and sample.exited == exited()

    return until_steady(
        vm.target, take, is_current, attempts=_ATTEMPTS, otherwise=lambda: while_held(vm, take)
    )


def _describe(thread: JavaThread, values: Row | Damaged) -> ThreadCounters:
    vm, name, tid, is_compiler = thread.vm, None, None, False
    with salvage(f"the name of the thread at {thread.address:#x}"):
        tid = thread.tid
        name = undisturbed(vm, lambda: JavaThread(vm, thread.address).name)
        if _COMPILER_THREAD.fullmatch(name or ""):  # anyone can take the name, but not the vtable
            is_compiler = vm.target.word(thread.address) != vm.target.word(
                java_threads(vm)[0].address
            )
    is_excluded = is_compiler and bool(vm.flags.get("JVMCICountersExcludeCompiler"))
    if isinstance(values, Damaged):
        incomplete(f"the counters of the thread {name} are missing: {values.cause}")
        return ThreadCounters(name, tid, is_excluded, None)
    return ThreadCounters(name, tid, is_excluded, {at: n for at, n in enumerate(values) if n})


def _names(vm: HotSpot) -> dict[int, tuple[str, str]]:
    with salvage("the list of the counters' names"):
        return undisturbed(vm, lambda: _read_names(vm))
    return {}


def _read_names(vm: HotSpot) -> dict[int, tuple[str, str]]:
    classes = loaded_classes(vm)
    texts = internal_names(vm, classes)
    for klass in classes:
        if texts.get(klass.address, "").endswith(_GRAAL_CLASS) and klass.is_initialized:
            break
    else:
        notice("the counters have no names, since no Graal runs in the Java heap (libgraal?)")
        return {}
    names = {}
    if isinstance(counter_map := static_value(klass, "counterMap"), JavaObject):
        for key, counter in map_entries(counter_map):
            if not key or not counter or not (group := counter.ref("group")):
                raise Damaged("an entry of Graal's counterMap is empty")
            index = bounded(counter.number("index"), _counter_count(vm) - 1, "a counter's index")
            names[index] = key.text.removesuffix(f"#{group.text}"), group.text
    return names
