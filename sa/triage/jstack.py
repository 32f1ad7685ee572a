"""What jstack prints around the stacks, as far as it can be known from outside."""

import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged, Unsupported, withhold_notices
from sa.gc.registry import collector_of
from sa.hotspot.layouts.thread_dump import DumpStyle, dump_style, handles_in_use
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import JavaThread
from sa.stacks.dump import RawDump
from sa.stacks.results import ThreadStack
from sa.stacks.vm_threads import vm_threads
from sa.target import elf

_COMPILER = re.compile(r"(C[12]|JVMCI\S*) CompilerThread\d+")
_THREAD_LIST = "ThreadsSMRSupport::_java_thread_list"
_NICE_IN_NOTE = 3
_NICE, _START = 16, 19  # in /proc's stat, after the name


class Scheduling(NamedTuple):
    """What the kernel knows of a thread. A core has only the nice value, of the whole process."""

    nice: int
    cpu_seconds: float | None = None
    elapsed_seconds: float | None = None


class JstackDetails(NamedTuple):
    """The parts of the VM's own thread dump that are not in its threads."""

    time: float | None  # since the epoch; a core does not say when it was written
    title: str
    style: DumpStyle
    thread_list: int | None  # the address of the VM's list
    vm_threads: list[ThreadStack]
    scheduling: dict[int | None, Scheduling]  # by `ThreadStack.tid`
    compile_tasks: dict[int | None, str | None]  # by the same, for each compiler thread
    jni_references: tuple[int, ...]  # the global ones and the weak ones, or on JDK 8 their sum


def jstack_details(vm: HotSpot, dump: RawDump) -> JstackDetails:
    style = dump_style(vm)
    others: list[ThreadStack] = []
    references: tuple[int, ...] = ()
    thread_list = None
    with suppress(Damaged):  # an old snapshot has none of these
        others = vm_threads(vm, dump.outside_java)
    with suppress(Damaged):
        references = jni_references(vm)
    if vm.types.find(_THREAD_LIST):
        thread_list = vm.static(_THREAD_LIST)
    return JstackDetails(
        time.time() if vm.target.is_live else None,
        _title(vm),
        style,
        thread_list,
        others,
        _scheduling(vm, dump, style.has_times),
        _compile_tasks(vm, dump.threads) if style.has_tasks else {},
        references,
    )


def _title(vm: HotSpot) -> str:
    """Such as "OpenJDK 64-Bit Server VM (21.0.10+7 mixed mode, sharing)"."""
    build = vm.static_text("Abstract_VM_Version::_s_internal_vm_info_string") or ""
    name, flags = build.partition(" for ")[0], vm.flags
    mode = "mixed" if flags.get("UseCompiler", True) else "interpreted"
    words = [f"{mode if flags.get('UseInterpreter', True) else 'compiled'} mode"]
    if flags.get("NeverActAsServerClassMachine") and flags.get("TieredStopAtLevel") == 1:
        words.append("emulated-client")
    with suppress(Damaged):
        if flags.get("UseSharedSpaces") or (
            vm.types.find("FileMapInfo::_current_info")
            and "UseSharedSpaces" not in flags
            and vm.static("FileMapInfo::_current_info")
        ):
            words.append("sharing")
    return f"{name.removesuffix(')')} {', '.join(words)})"


def jni_references(vm: HotSpot) -> tuple[int, ...]:
    heads = [vm.static(f"JNIHandles::_{name}_handles") for name in ("global", "weak_global")]
    if "OopStorage" in vm.types:
        return tuple(handles_in_use(vm, each) for each in heads)
    from sa.hotspot.layouts.handles import jni_handles

    heap, deleted = collector_of(vm).reserved, vm.static("JNIHandles::_deleted_handle")
    return (sum(it in heap and it != deleted for head in heads for it in jni_handles(vm, head)),)


def _scheduling(vm: HotSpot, dump: RawDump, with_times: bool) -> dict[int | None, Scheduling]:
    if not vm.target.is_live:
        from sa.target.core import Core

        core = vm.target if isinstance(vm.target, Core) else None
        notes = core.core_notes(elf.NT_PRPSINFO, elf.PRPSINFO.size) if core else []
        nice = int.from_bytes(notes[0][_NICE_IN_NOTE:][:1], signed=True) if notes else 0
        return dict.fromkeys((each.tid for each in dump.natives), Scheduling(nice))
    from sa.target.tracer.calls import read_small

    now, tick = time.clock_gettime(time.CLOCK_BOOTTIME), os.sysconf("SC_CLK_TCK")
    found: dict[int | None, Scheduling] = {}
    for native in dump.natives:
        folder = f"/proc/{vm.target.pid}/task/{native.host_tid}"
        if not (stat := read_small(f"{folder}/stat").rpartition(b") ")[2].split(None, _START + 1)):
            continue  # it has ended
        run = read_small(f"{folder}/schedstat").split() if with_times else None
        cpu = int(run[0]) / 1e9 if run else None
        elapsed = max(now - int(stat[_START]) / tick, 0) if with_times else None
        found[native.tid] = Scheduling(int(stat[_NICE]), cpu, elapsed)
    return found


def _compile_tasks(vm: HotSpot, threads: list[ThreadStack]) -> dict[int | None, str | None]:
    tasks: dict[int | None, str | None] = {}
    for thread in threads:
        if not (thread.address and _COMPILER.fullmatch(thread.name or "")):
            continue
        if thread.activity == "waiting on condition" and thread.vm_state == "blocked":
            tasks[thread.tid] = None
            continue
        from sa.ci.task_line import task_line

        with suppress(Damaged, Unsupported), withhold_notices():  # it may end while it is read
            tasks[thread.tid] = task_line(JavaThread(vm, thread.address))
    return tasks
