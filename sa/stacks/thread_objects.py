"""The fields of java.lang.Thread, read by offset, since a dump reads them for every thread."""

from functools import lru_cache

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.fields import JavaField
from sa.oops.klass import ArrayKlass, instance_klass_at, klass_at
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from sa.types import per_vm
from sa.types.cached import cached_property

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
_USUAL_NAME = 1 << 12  # bytes
_DETAILS = {SLEEPING: "sleeping", PARKED: "parking", IN_OBJECT_WAIT | BLOCKED: "on object monitor"}


@lru_cache
def state_of(status: int) -> tuple[str, str | None]:
    """The Thread.State, and what jstack adds to it."""
    return (
        next((name for bit, name in _STATES.items() if status & bit), "NEW"),
        next((name for bits, name in _DETAILS.items() if status & bits), None),
    )


class ThreadFields:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._model = object_model(vm)
        self._own = instance_klass_at(vm, vm.well_known_class("Thread")).instance_fields
        self._held: dict[str, JavaField] = {}  # those that newer VMs keep in Thread.holder
        self._string_class = vm.well_known_class("String")
        self._byte_arrays: dict[int, int] = {}  # by class, where the elements start

    @cached_property
    def _string_fields(self) -> dict[str, JavaField]:
        return instance_klass_at(self._vm, self._string_class).instance_fields

    def status(self, thread: int) -> int:
        slot = self._slot(thread, "threadStatus")
        return self._vm.target.i32(slot) if slot else 0

    def blocker(self, thread: int) -> int:
        return self._model.load(self._slot(thread, "parkBlocker"))

    def id(self, thread: int) -> int:
        return self._vm.target.word(self._slot(thread, "tid"))

    def is_daemon(self, thread: int) -> bool:
        return bool(self._vm.target.u8(self._slot(thread, "daemon")))

    def priority(self, thread: int) -> int:
        return self._vm.target.i32(self._slot(thread, "priority"))

    def name(self, thread: int, known: dict[int, str] | None = None) -> str:
        """`known` keeps names by their addresses, since unnamed threads all share one."""
        name, known = self._model.load(self._slot(thread, "name")), {} if known is None else known
        if name not in known:
            known[name] = self._text(thread, name)
        return known[name]

    def _text(self, thread: int, name: int) -> str:
        is_chars = self._own["name"].signature == "[C"  # in early JDK 8
        if not name or not (is_chars or self._model.klass_of(name) == self._string_class):
            raise Damaged(f"the thread at {thread:#x} has no name")
        return (not is_chars and self._latin1(name)) or JavaObject(self._vm, name).text

    def _latin1(self, string: int) -> str | None:
        """The usual String, for a third of what a JavaObject costs."""
        model, target, fields = self._model, self._vm.target, self._string_fields
        if "coder" not in fields or target.u8(string + fields["coder"].offset):
            return None
        if not (chars := model.load(string + fields["value"].offset)):
            return None
        if (klass := model.klass_of(chars)) not in self._byte_arrays:
            found = klass_at(self._vm, klass)
            if not (isinstance(found, ArrayKlass) and found.internal_name == "[B"):
                return None
            self._byte_arrays[klass] = found.header_size
        length = target.i32(chars + model.header_size)
        if not 0 < length <= _USUAL_NAME:
            return None
        return target.read(chars + self._byte_arrays[klass], length).decode("latin-1")

    def _slot(self, thread: int, name: str) -> int:
        """A field's address; 0 if it belongs in a holder, and the thread has none."""
        if field := self._own.get(name):
            return thread + field.offset
        if "holder" not in self._own or not (
            holder := self._model.load(self._slot(thread, "holder"))
        ):
            return 0
        if name not in self._held:
            self._held = instance_klass_at(self._vm, self._model.klass_of(holder)).instance_fields
        if name not in self._held:
            raise Damaged(f"the thread at {thread:#x} has no {name}")
        return holder + self._held[name].offset


thread_fields = per_vm(ThreadFields)
