"""What a VM is."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from sa.errors import salvage
from sa.gc.registry import collector_name
from sa.hotspot import launch
from sa.hotspot.layouts.fatal_error import fatal_error
from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import java_threads, killed_thread, reporting_thread
from sa.triage.out_of_memory import OutOfMemory, out_of_memory_errors

if TYPE_CHECKING:
    from sa.triage.crash import Crash


class VmInfo(NamedTuple):
    """What a VM is, how it was started and, if it is dead, how it died."""

    version: str
    build: str | None  # the VM's own long description
    libjvm: str
    arch: str
    pid: int
    gc: str
    max_heap: int  # bytes
    command: str | None
    main: str | None
    arguments: list[str] | None
    thread_count: int | None  # of the platform threads that can run Java code
    crash: Crash | None
    out_of_memory: list[OutOfMemory]  # the kinds of OutOfMemoryError that have left a trace


def vm_info(vm: HotSpot) -> VmInfo:
    command = arguments = thread_count = crash = None
    with salvage("the command line"):
        command, arguments = launch.java_command(vm), launch.vm_arguments(vm)
    with salvage("the number of threads"):
        thread_count = _thread_count(vm)
    if (error := fatal_error(vm)) or reporting_thread(vm) or killed_thread(vm):
        from sa.triage.crash import describe_crash  # it loads the unwinder
        from sa.triage.details import with_details

        crash = with_details(vm, describe_crash(vm, error))
    return VmInfo(
        vm.version,
        _build(vm),
        vm.libjvm.path,
        vm.target.arch.name,
        vm.target.pid,
        collector_name(vm),
        vm.flags.number("MaxHeapSize"),
        command,
        command and launch.main_of(command),
        arguments,
        thread_count,
        crash,
        out_of_memory_errors(vm, error.message if error else None),
    )


def _build(vm: HotSpot) -> str | None:
    return vm.static_text("Abstract_VM_Version::_s_internal_vm_info_string")


def _thread_count(vm: HotSpot) -> int:
    counter = "Threads::_number_of_threads"
    return vm.static(counter) if vm.types.find(counter) else len(java_threads(vm))
