"""Which threads ran, and what the compiler threads have to do."""

import os
from contextlib import suppress

from sa.ci.records import CompileTask
from sa.errors import Damaged, Unsupported, bounded, withhold_notices
from sa.gc.registry import collector_of
from sa.hotspot.layouts.compile_queue import CompilerPlaces, compiler_places
from sa.hotspot.vm import HotSpot
from sa.oops.method_names import method_names
from sa.runtime.java_thread import JavaThread, OSThread, java_threads
from sa.target.process import Process
from sa.top.samples import QueueState, ThreadLoad

_TICK = 1 / os.sysconf("SC_CLK_TCK")
_MAX_QUEUE = 1 << 24


class ThreadWatch:
    def __init__(self, vm: HotSpot, process: Process) -> None:
        self._vm = vm
        self._process = process
        self._ticks: dict[int, int] = {}  # by this machine's thread id
        self._java: dict[int, int] = {}  # each JavaThread, by the target's thread id
        self._compilers: dict[int, CompilerPlaces] = {}  # likewise
        self._is_settled = False

    def refresh(self, seconds: float) -> list[ThreadLoad]:
        """The threads that ran since the last refresh, which was `seconds` ago."""
        before, now = self._ticks, self._cpu_times()
        self._ticks = {tid: ticks for tid, (_, ticks) in now.items()}
        busy = {tid: gain for tid in now if (gain := self._ticks[tid] - before.get(tid, 0)) > 0}
        # The kernel knows a thread a moment before the VM does.
        if now.keys() != before.keys() or not self._is_settled:
            self._is_settled = now.keys() == before.keys()
            with suppress(Damaged):  # the list changed under the walk; the old one will do
                self._find_java_threads()
        loads = [
            ThreadLoad(tid, self._java_name(tid) or now[tid][0], min(gain * _TICK / seconds, 1.0))
            for tid, gain in busy.items()
        ]
        return sorted(loads, key=lambda load: -load.cpu)

    def queues(self) -> list[QueueState] | None:
        vm = self._vm
        tasks: dict[tuple[str, int], list[int]] = {}
        if not self._compilers and vm.flags.get("UseCompiler"):
            return None
        for places in self._compilers.values():
            methods = tasks.setdefault((places.compiler, places.queue_length), [])
            with suppress(Damaged):  # the thread has just ended
                if task := vm.target.word(places.task):
                    methods.append(CompileTask(vm, task).raw(CompileTask.method))
        return [
            QueueState(
                name,
                bounded(vm.target.i32(length), _MAX_QUEUE, "the length of a compile queue"),
                list(method_names(vm, methods).values()) if methods else [],
            )
            for (name, length), methods in sorted(tasks.items())
        ]

    def _cpu_times(self) -> dict[int, tuple[str, int]]:
        """Each thread's native name and clock ticks. psutil takes three times as long."""
        times, folder = {}, f"/proc/{self._process.pid}/task"
        with suppress(FileNotFoundError, ProcessLookupError):
            for tid in os.listdir(folder):
                try:
                    file = os.open(f"{folder}/{tid}/stat", os.O_RDONLY)
                    try:
                        head, _, tail = os.read(file, 1024).rpartition(b") ")
                    finally:
                        os.close(file)
                except (FileNotFoundError, ProcessLookupError):
                    continue
                user, system = tail.split(maxsplit=13)[11:13]
                name = head.partition(b"(")[2].decode(errors="replace")
                times[int(tid)] = name, int(user) + int(system)
        return times

    def _find_java_threads(self) -> None:
        vm = self._vm
        threads = [thread.address for thread in java_threads(vm)]
        natives = [
            row[0] if row else 0 for row in JavaThread.rows(vm, threads, JavaThread.os_thread)
        ]
        tids = OSThread.rows(vm, natives, OSThread.tid)
        now = {tid[0]: thread for tid, thread in zip(tids, threads, strict=True) if tid}
        self._compilers = {tid: it for tid, it in self._compilers.items() if tid in now}
        for tid, thread in now.items() - self._java.items():
            if places := compiler_places(vm, thread):
                self._compilers[tid] = places
        self._java = now

    def _java_name(self, host_tid: int) -> str | None:
        thread = self._java.get(self._process.inner_tid(host_tid))
        with suppress(Damaged, Unsupported), withhold_notices():  # it may not wait for a collection
            is_in_place = collector_of(self._vm).watch()
            name = JavaThread(self._vm, thread).name if thread else None
            return name if is_in_place() else None
        return None
