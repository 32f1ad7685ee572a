"""The fields of java.lang.Thread, read by offset, since a dump reads them for every thread."""

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.fields import JavaField
from sa.oops.klass import instance_klass_at
from sa.oops.objects import JavaObject, JavaValue, read_value
from sa.types import per_vm

# The bits of threadStatus are those of JVMTI's thread states.
TERMINATED, RUNNABLE, WAITING, TIMED, SLEEPING = 0x2, 0x4, 0x10, 0x20, 0x40
IN_OBJECT_WAIT, PARKED, BLOCKED = 0x100, 0x200, 0x400
_STATES = {
    BLOCKED: "BLOCKED",
    TIMED: "TIMED_WAITING",
    WAITING: "WAITING",
    RUNNABLE: "RUNNABLE",
    TERMINATED: "TERMINATED",
}
_DETAILS = {SLEEPING: "sleeping", PARKED: "parking", IN_OBJECT_WAIT | BLOCKED: "on object monitor"}


def state_of(status: int) -> tuple[str, str | None]:
    """The Thread.State, and what jstack adds to it."""
    return (
        next((name for bit, name in _STATES.items() if status & bit), "NEW"),
        next((name for bits, name in _DETAILS.items() if status & bits), None),
    )


class ThreadFields:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._own = instance_klass_at(vm, vm.well_known_class("Thread")).instance_fields
        self._held: dict[str, JavaField] = {}  # those that newer VMs keep in Thread.holder

    def status(self, thread: int) -> int:
        return self.number(thread, "threadStatus")

    def name(self, thread: int) -> str:
        name = self.reference(thread, "name")
        if not name or name.klass.internal_name not in ("java/lang/String", "[C"):
            raise Damaged(f"the thread at {thread:#x} has no name")
        return name.text

    def number(self, thread: int, name: str) -> int:
        if not isinstance(value := self._value(thread, name), int):
            raise Damaged(f"the thread at {thread:#x} has no {name}")
        return value

    def reference(self, thread: int, name: str) -> JavaObject | None:
        value = self._value(thread, name)
        return value if isinstance(value, JavaObject) else None

    def _value(self, thread: int, name: str) -> JavaValue:
        if field := self._own.get(name):
            return read_value(self._vm, thread + field.offset, field.signature)
        if "holder" not in self._own or not (holder := self.reference(thread, "holder")):
            return None
        if name not in self._held:
            self._held = instance_klass_at(self._vm, holder.klass.address).instance_fields
        field = self._held.get(name)
        return (
            read_value(self._vm, holder.address + field.offset, field.signature) if field else None
        )


thread_fields = per_vm(ThreadFields)
