"""Where compiled code keeps a scope's locals, operands and monitors at a safepoint."""

from typing import NamedTuple

from sa.code.scopes import DebugInfo
from sa.errors import Damaged, bounded
from sa.hotspot.layouts.value_classes import has_value_classes
from sa.hotspot.streams import CompressedStream
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

_LOCATION, _INT, _OOP, _LONG, _DOUBLE, _OBJECT, _OBJECT_ID, _BOX, _MARKER, _MERGE = range(10)
_TYPES = ("normal", "oop", "int_in_long", "lng", "float_in_dbl", "dbl", "narrowoop")
_MAX_VALUES = 1 << 17
_MAX_NESTING = 200


class Location(NamedTuple):
    type: str  # one of `_TYPES`
    register: int | None
    stack_offset: int  # in bytes from the stack pointer, if it is in no register


class Constant(NamedTuple):
    type: str  # "normal", "lng" or "dbl"
    bits: int


class ConstantOop(NamedTuple):
    slot: int  # in the nmethod; 0 for null


class Replaced(NamedTuple):
    """An object that was never allocated, as its fields live in registers and on the stack."""

    mirror: "Value"
    fields: "list[Value]"


Value = Location | Constant | ConstantOop | Replaced | None  # None is a dead value


class Monitor(NamedTuple):
    owner: Value
    is_eliminated: bool


class ScopeValues:
    """The values at one safepoint, whose scopes share its replaced objects."""

    def __init__(self, debug: DebugInfo, objects_offset: int) -> None:
        self._debug = debug
        self._types = _location_types(debug.nmethod.vm)
        self._objects: dict[int, Replaced] = {}
        self.values(objects_offset)

    def values(self, offset: int) -> list[Value]:
        return self._list(self._debug.stream_at(offset), 0) if offset else []

    def monitors(self, offset: int) -> list[Monitor]:
        """The oldest first."""
        if not offset:
            return []
        stream, monitors = self._debug.stream_at(offset), []
        for _ in range(bounded(stream.unsigned(), _MAX_VALUES, "a scope's number of monitors")):
            stream.unsigned()  # where the lock itself is
            monitors.append(Monitor(self._value(stream, 0), bool(stream.byte())))
        return monitors

    def _list(self, stream: CompressedStream, depth: int) -> list[Value]:
        count = bounded(stream.unsigned(), _MAX_VALUES, "a scope's number of values")
        return [self._value(stream, depth) for _ in range(count)]

    def _value(self, stream: CompressedStream, depth: int) -> Value:
        code = stream.unsigned()
        if code == _LOCATION:
            bits = stream.unsigned()
            kind, place = self._types.get(bits & 15), bits >> 5
            return Location(kind, place if bits & 16 else None, 4 * place) if kind else None
        if code == _INT:
            return Constant("normal", stream.signed() & 0xFFFFFFFF)
        if code == _LONG:
            low, high = (stream.signed() & 0xFFFFFFFF for _ in range(2))
            return Constant("lng", high << 32 | low)
        if code == _DOUBLE:
            high, low = (int(f"{stream.unsigned():032b}"[::-1], 2) for _ in range(2))
            return Constant("dbl", high << 32 | low)
        if code == _OOP:
            slots = self._debug.nmethod.oops_section[::8]
            index = bounded(stream.unsigned(), len(slots), "the index of a constant object")
            return ConstantOop(slots[index - 1] if index else 0)
        if code == _OBJECT_ID:
            return self._objects.get(stream.unsigned())
        if code in (_OBJECT, _BOX, _MERGE):
            return self._object(stream, code, bounded(depth + 1, _MAX_NESTING, "a value's depth"))
        if code == _MARKER:
            return None
        raise Damaged(f"a scope holds a value of the unknown kind {code}")

    def _object(self, stream: CompressedStream, code: int, depth: int) -> Replaced:
        number = stream.unsigned()
        if code == _MERGE:  # one of several objects, which may be a real one
            _, real = self._value(stream, depth), self._value(stream, depth)
            replaced = Replaced(None, [real, *self._list(stream, depth)])
        else:
            # Newer VMs put a flag here, which the code of a constant object cannot be taken for.
            if stream.byte() > 1:
                stream.position -= 1
            mirror = self._value(stream, depth)
            if has_value_classes(self._debug.nmethod.vm):
                self._value(stream, depth)  # whether it is null, or an array's kind
            replaced = Replaced(mirror, self._list(stream, depth))
        self._objects[number] = replaced
        return replaced


@per_vm
def _location_types(vm: HotSpot) -> dict[int, str]:
    return {vm.types.constant(f"Location::{name}"): name for name in _TYPES}
