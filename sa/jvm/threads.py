"""Threads, crashes, properties and performance counters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sa.jvm.basics import Basics

if TYPE_CHECKING:
    from sa.hotspot.vm import HotSpot
    from sa.oops.objects import JavaObject
    from sa.runtime.perf import PerfCounter
    from sa.stacks.results import ThreadStack
    from sa.triage.hangs.diagnosis import Diagnosis
    from sa.triage.info import VmInfo
    from sa.triage.thread_dump import ThreadDump


class ThreadQueries(Basics):
    def threads(
        self,
        *,
        native: bool = False,
        locals: bool = False,
        references: bool = False,
        parked_virtual: bool = True,
        registers: bool = False,
    ) -> list[ThreadStack]:
        """Every thread with its stack. A live VM is paused only while the stacks are copied.

        `native` adds `mixed_frames` and the threads that run no Java code. `locals` and
        `references` fill in the like-named fields of each frame. `registers` fills in that of
        each thread, and implies `native`.

        for thread in vm.threads():
            print(thread.name, thread.state, *thread.frames[:1])
        """
        self.target.expect_pause()
        from sa.stacks.describe import Options
        from sa.stacks.dump import thread_dump

        native |= registers
        options = Options(native, locals, references, parked_virtual, _instances, registers)
        return thread_dump(self, options)

    def thread_dump(
        self,
        *,
        native: bool = False,
        locals: bool = False,
        parked_virtual: bool = True,
        registers: bool = False,
        for_jstack: bool = False,
    ) -> ThreadDump:
        """`threads` with their deadlocks and diagnoses, all of one moment.

        `for_jstack` adds what else jstack prints, such as times and the VM's own threads.

        dump = vm.thread_dump()
        print(len(dump.threads), dump.diagnoses, dump.unchecked)
        """
        self.target.expect_pause()
        from sa.stacks.describe import Options
        from sa.triage.thread_dump import diagnosed_dump

        options = Options(native or registers, locals, False, parked_virtual, _instances, registers)
        return diagnosed_dump(self, options, for_jstack=for_jstack)

    def diagnoses(self) -> list[Diagnosis]:
        """Why threads hang, from a new dump. A healthy VM has none.

        for diagnosis in vm.diagnoses():
            print(diagnosis.kind, diagnosis.message, *diagnosis.evidence, sep="\\n")
        """
        return self.thread_dump().diagnoses

    def deadlocks(self, threads: list[ThreadStack] | None = None) -> list[list[ThreadStack]]:
        """The cycles of threads that wait for each other's locks, in a new dump or in `threads`.

        for cycle in vm.deadlocks():
            print(" -> ".join(thread.label for thread in cycle))
        """
        from sa.stacks.results import find_deadlocks

        return find_deadlocks(self.threads() if threads is None else threads)

    def info(self) -> VmInfo:
        """What this VM is and, if it crashed, how. It pauses only a VM that is reporting a crash.

        if crash := vm.info().crash:
            print(crash.signal, crash.compiling, *crash.frames[:5], sep="\\n")
        """
        from sa.triage.info import vm_info

        return vm_info(self)

    def properties(self, pattern: str | None = None) -> dict[str, str]:
        """The system properties as they are now, by name. `pattern` is any part of a name.

        print(vm.properties()["java.home"])
        """
        from sa.runtime.properties import system_properties

        return system_properties(self, pattern)

    def perf_counters(self, pattern: str | None = None) -> list[PerfCounter]:
        """The counters that jstat reads, by name. `pattern` is any part of a name.

        for counter in vm.perf_counters("sun.gc.collector"):
            print(counter.name, counter.value, counter.unit)
        """
        from sa.runtime.perf import perf_counters

        return perf_counters(self, pattern)


def _instances(vm: HotSpot, klass_address: int) -> list[JavaObject]:
    from sa.heap.search import instances_of  # it loads numpy

    return instances_of(vm, klass_address)
