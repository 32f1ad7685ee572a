"""The VM's list of Java threads."""

from sa.errors import bounded
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.klass import OopHolder
from sa.oops.objects import JavaObject, object_at
from sa.types import integer, nullable

MAX_THREADS = 1_000_000
_FATAL_SIGNALS = (4, 6, 7, 8, 11)  # ILL, ABRT, BUS, FPE, SEGV


class OSThread(VmRecord, ctype="OSThread"):
    tid = integer("_thread_id", code="i")


class JavaThread(OopHolder, ctype="JavaThread"):
    """A thread that can run Java code. Compiler threads are among them."""

    os_thread = nullable(OSThread, "_osthread")
    stack_base = integer("_stack_base")  # the highest address
    stack_size = integer("_stack_size")
    _next = integer("_next")
    _thread_object = integer("_threadObj")

    @property
    def object(self) -> JavaObject | None:
        """Its java.lang.Thread, which a thread that is still attaching lacks."""
        return object_at(self.vm, self.oop(JavaThread._thread_object))

    @property
    def name(self) -> str | None:
        name = (thread := self.object) and thread.ref("name")
        return name.text if name else None

    def stack_holds(self, address: int) -> bool:
        return self.stack_base - self.stack_size <= address < self.stack_base


class _ThreadsList(VmRecord, ctype="ThreadsList"):
    length = integer("_length")
    threads = integer("_threads")


def java_threads(vm: HotSpot) -> list[JavaThread]:
    """Oldest first. Only a paused VM is sure to keep the list still."""
    if JavaThread.has(vm, JavaThread._next):
        first = vm.static("Threads::_thread_list")
        return list(JavaThread.chain(vm, first, JavaThread._next, MAX_THREADS))[::-1]
    threads = _ThreadsList(vm, vm.static("ThreadsSMRSupport::_java_thread_list"))
    count = bounded(threads.length, MAX_THREADS, "the number of threads")
    return [JavaThread(vm, address) for address in vm.target.array(threads.threads, "Q", count)]


def crashed_thread(vm: HotSpot) -> JavaThread | None:
    """The Java thread that a fatal error was reported on, if there was one."""
    threads = java_threads(vm)
    if vm.types.find("VMError::_thread"):
        address = vm.static("VMError::_thread")
        if address or vm.target.is_live:
            return next((thread for thread in threads if thread.address == address), None)
    # The kernel puts the thread that took the fatal signal first.
    natives = [] if vm.target.is_live else vm.target.threads()
    if not natives or natives[0].signal not in _FATAL_SIGNALS or not natives[0].registers:
        return None
    return next((each for each in threads if each.stack_holds(natives[0].registers.sp)), None)
