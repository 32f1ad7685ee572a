"""What the values in a crashed thread's registers point to."""

import re
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from sa.errors import Damaged, Unsupported, is_complete, withhold_notices
from sa.explore.places import Namer
from sa.gc.moving import while_held
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from sa.target.core import Core
from sa.target.guards import readable_part

if TYPE_CHECKING:
    from sa.heap.shapes import Shapes

HOLDS_TEXT = "no address, but text"
_LONGEST_TEXT = 80
_C_STRING = re.compile(rb"[\t\n -~]{4,}(?=\0)|[\t\n -~]{%d}" % _LONGEST_TEXT)
_ALL_TEXT = re.compile(rb"[ -~]{8}")
_MAX_PARSE = 256 << 20  # bytes of a region, to find the object that holds an address


class Register(NamedTuple):
    """A register at the moment of a crash."""

    name: str
    value: int | None  # None where a report leaves it out
    points_to: str | None = None
    text: str | None = None  # of the Java or C string that it points to, or that it holds itself


class Pointee(NamedTuple):
    description: str | None = None
    text: str | None = None


class Pointees:
    """These are details: one that cannot be read is None, and leaves the answer whole."""

    def __init__(self, vm: HotSpot, sp: int) -> None:
        self._vm, self._target = vm, vm.target
        self._stack = vm.target.mapping_at(sp)
        self._known: dict[int, Pointee] = {}
        header = vm.target.manifest.header if isinstance(vm.target, Core) else None
        self._is_masked = bool(header and header.left_out)

    def register(self, name: str, value: int) -> Register:
        if not value and self._is_masked:
            return Register(name, value, "0, or text that the snapshot leaves out")
        return Register(name, value, *self.of(value)) if name != "eflags" else Register(name, value)

    def of(self, value: int) -> Pointee:
        if value not in self._known:
            self._known[value] = Pointee()
            with withhold_notices(), suppress(Damaged, Unsupported):
                self._known[value] = self._describe(value)
        return self._known[value]

    def _describe(self, value: int) -> Pointee:
        if _ALL_TEXT.fullmatch(data := value.to_bytes(8, "little")):
            return Pointee(HOLDS_TEXT, data.decode())
        if value in self._namer.heap and self._target.mapping_at(value):
            return self._in_heap(value)
        if self._target.mapping_at(value):
            return Pointee(self._outside_heap(value), self._c_string(value))
        model = object_model(self._vm)
        is_narrow = model.compressed_oops and 0 < value < 1 << 32
        if is_narrow and (wide := model.widen(value)) in self._namer.heap:
            found = self._object(wide) if self._has_header(wide) else None
            if found and found.address == wide:
                return self._describe_object(found, wide, "compressed: ")
        return Pointee()

    def _outside_heap(self, address: int) -> str | None:
        with withhold_notices() as notices:
            place = self._namer.outside_heap(address)
        if place.kind != "mapping" or not (mapping := self._target.mapping_at(address)):
            return str(place)
        if mapping.path.startswith("/"):
            return f"{mapping.path}+{mapping.offset + address - mapping.start:#x}"
        if mapping == self._stack:
            return "this thread's stack"
        is_snapshot = isinstance(self._target, Core) and self._target.manifest
        return place.description if is_complete(notices) and not is_snapshot else None

    def _in_heap(self, address: int) -> Pointee:
        with suppress(Damaged):
            if found := self._object(address):
                return self._describe_object(found, address)
        return Pointee("in the Java heap")

    def _describe_object(self, found: JavaObject, address: int, start: str = "") -> Pointee:
        name, offset, text = found.klass.name, address - found.address, None
        description = f"{start}object of {name}{f' {offset:+#x}' if offset else ''}"
        if name == "java.lang.String" and not collector_of(self._vm).collections().is_under_way:
            with suppress(Damaged):
                text = (found.text or "")[:_LONGEST_TEXT]
        return Pointee(description, text)

    def _object(self, address: int) -> JavaObject | None:
        """Where the heap cannot be walked up to it, an object is known by its header alone."""
        vm, found = self._vm, None
        regions = collector_of(vm).regions()
        if any(it.start <= address < min(it.top, it.start + _MAX_PARSE) for it in regions):
            from sa.heap.search import object_holding  # it loads numpy

            found = while_held(vm, lambda: object_holding(vm, address))
        return found or (JavaObject(vm, address) if self._has_header(address) else None)

    def _has_header(self, address: int) -> bool:
        with suppress(Damaged):
            klass = object_model(self._vm).klass_of(address)
            return not address % 8 and klass in self._shapes.kind_of
        return False

    def _c_string(self, address: int) -> str | None:
        mapping = self._target.mapping_at(address)
        with suppress(Damaged):
            data = readable_part(self._target, address, address + _LONGEST_TEXT)
            found = _C_STRING.match(data)
            # The six bytes of a pointer may all be printable, and so may a few of code.
            is_pointer = self._target.mapping_at(int.from_bytes(data[:8], "little"))
            if found and not is_pointer and mapping and "x" not in mapping.permissions:
                return found[0].decode()
        return None

    @cached_property
    def _namer(self) -> Namer:
        return Namer(self._vm)

    @cached_property
    def _shapes(self) -> "Shapes":
        from sa.heap.shapes import Shapes  # it loads numpy

        return Shapes(self._vm)
