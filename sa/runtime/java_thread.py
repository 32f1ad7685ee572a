"""The VM's list of Java threads."""

import struct
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from sa.errors import bounded
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.klass import OopHolder
from sa.oops.objects import JavaObject, object_at
from sa.oops.references import object_model, oop_or_handle
from sa.target.arch import PPC64LE
from sa.target.base import NativeThread
from sa.target.stack import Stack
from sa.types import address_of, integer, nullable, per_vm

MAX_THREADS = 1_000_000
FATAL_SIGNALS = (4, 6, 7, 8, 11)  # ILL, ABRT, BUS, FPE, SEGV
_ANCHOR = struct.Struct("<3Q")
_LOCK_STACK = ("_top", "_base[0]")


class OSThread(VmRecord, ctype="OSThread"):
    tid = integer("_thread_id", code="i")


class Anchor(NamedTuple):
    """The newest Java frame of a thread that has left Java code. `sp` is 0 if there is none."""

    sp: int
    pc: int
    fp: int

    @classmethod
    def in_copy(cls, vm: HotSpot, stack: Stack, address: int) -> "Anchor":
        return cls._make(_layout(vm).order_anchor([stack.word(address + at) for at in (0, 8, 16)]))


class JavaThread(OopHolder, ctype="JavaThread"):
    """A thread that can run Java code. Compiler threads are among them."""

    os_thread = nullable(OSThread, "_osthread")
    stack_base = integer("_stack_base")  # the highest address
    stack_size = integer("_stack_size")
    pending_monitor = integer("_current_pending_monitor")
    waiting_monitor = integer("_current_waiting_monitor")
    deoptimizing = integer("_vframe_array_head")  # the frames that it is rebuilding, or 0
    _state = integer("_thread_state", code="i")
    _anchor = address_of("_anchor")
    _lock_stack = address_of("_lock_stack")
    _virtual_thread = integer("_vthread")
    _next = integer("_next")
    _thread_object = integer("_threadObj")

    @property
    def object_address(self) -> int:
        return _layout(self.vm).load_object(self.raw(JavaThread._thread_object))

    @property
    def object(self) -> JavaObject | None:
        """Its java.lang.Thread, which a thread that is still attaching lacks."""
        return object_at(self.vm, self.object_address)

    @property
    def name(self) -> str | None:
        name = (thread := self.object) and thread.ref("name")
        return name.text if name else None

    @property
    def tid(self) -> int | None:
        at = self.raw(JavaThread.os_thread)
        return self.vm.target.i32(at + _layout(self.vm).tid_offset) if at else None

    @property
    def state(self) -> str:
        """Such as "in_Java", "in_vm", "in_native" or "blocked"; a transition adds "_trans"."""
        return _layout(self.vm).states.get(self._state, "unknown")

    @property
    def anchor(self) -> Anchor:
        words = _ANCHOR.unpack(self.vm.target.read(self.raw(JavaThread._anchor), _ANCHOR.size))
        return Anchor._make(_layout(self.vm).order_anchor(words))

    @property
    def mounted_address(self) -> int:
        """Of the virtual thread that it carries, or else of its own java.lang.Thread."""
        layout = _layout(self.vm)
        return layout.load_object(self.raw(layout.current_thread))

    def lightweight_locks(self) -> list[int]:
        """The objects that it has locked without leaving its name in them."""
        vm = self.vm
        if not self.has(vm, JavaThread._lock_stack):
            return []
        top, base = (self._lock_stack + vm.types["LockStack"][name].offset for name in _LOCK_STACK)
        end = self.address + vm.target.u32(top)
        count = bounded(max(end - base, 0) // 8, 64, "the size of a lock stack")
        resolve = object_model(vm).resolve
        return [resolve(each, self.address) for each in vm.target.array(base, "Q", count)]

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
    return [JavaThread(vm, address) for address in java_thread_addresses(vm)]


def java_thread_addresses(vm: HotSpot) -> Sequence[int]:
    """`java_threads` for less work."""
    if JavaThread.has(vm, JavaThread._next):
        return [thread.address for thread in java_threads(vm)]
    threads = _ThreadsList(vm, vm.static("ThreadsSMRSupport::_java_thread_list"))
    count = bounded(threads.length, MAX_THREADS, "the number of threads")
    return vm.target.array(threads.threads, "Q", count)


def reporting_thread(vm: HotSpot) -> int:
    """The address of the Thread that reports a fatal error. It is 0 if the VM does not say."""
    return vm.static("VMError::_thread") if vm.types.find("VMError::_thread") else 0


def killed_thread(vm: HotSpot) -> NativeThread | None:
    """In a core, the thread that took a fatal signal last. The kernel puts it first."""
    natives = [] if vm.target.is_live else vm.target.threads()
    return natives[0] if natives and natives[0].signal in FATAL_SIGNALS else None


def crashed_thread(vm: HotSpot) -> JavaThread | None:
    """The Java thread that a fatal error was reported on, if there was one."""
    threads = java_threads(vm)
    if address := reporting_thread(vm):
        return next((thread for thread in threads if thread.address == address), None)
    registers = (killed := killed_thread(vm)) and killed.registers
    return next((each for each in threads if registers and each.stack_holds(registers.sp)), None)


class _Layout:
    """What a dump would otherwise look up for every thread, while the VM stands still."""

    def __init__(self, vm: HotSpot) -> None:
        anchor, constants = vm.types["JavaFrameAnchor"], vm.types.constants
        # PPC64 has no frame pointer but the stack pointer.
        names = ("sp", "pc", "sp" if vm.target.arch == PPC64LE else "fp")
        offsets = (anchor[f"_last_Java_{name}"].offset for name in names)
        self.order_anchor = itemgetter(*(bounded(at // 8, 2, "an anchor's slot") for at in offsets))
        self.tid_offset = OSThread.offset_of(vm, OSThread.tid)
        self.states = {
            value: name.removeprefix("_thread_")
            for name, value in constants.items()
            if name.startswith("_thread_")
        }
        self.load_object = partial(
            oop_or_handle, vm, vm.types["JavaThread"]["_threadObj"].type_name
        )
        can_carry = JavaThread.has(vm, JavaThread._virtual_thread)
        self.current_thread = JavaThread._virtual_thread if can_carry else JavaThread._thread_object


_layout = per_vm(_Layout)
