"""Java objects, read field by field."""

import struct
from collections.abc import Iterator
from itertools import compress, count

from sa.errors import Damaged, bounded
from sa.gc.moving import guard_of
from sa.hotspot.vm import HotSpot
from sa.oops.klass import ArrayKlass, InstanceKlass, Klass, klass_at
from sa.oops.references import object_model
from sa.types.cached import cached_property

# The `struct` format of each primitive type, by its descriptor.
PRIMITIVE_FORMATS = {"Z": "?", "B": "b", "C": "H", "S": "h", "I": "i", "J": "q", "F": "f", "D": "d"}
MAX_ELEMENTS = 1 << 26
_LONGEST_NAME = 4096  # bytes or, in JDK 8, chars
_SLOTS_AT_ONCE = 4096


class JavaObject:
    """An object in the Java heap, which is read as it is used.

    `thread["name"]` is a field of any type; `ref` and `number` are for a known one.
    """

    def __init__(self, vm: HotSpot, address: int) -> None:
        self.vm = vm
        self.address = address
        self._guard = guard_of(vm)
        self._found_at = self._guard.now()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JavaObject) and self.address == other.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __repr__(self) -> str:
        return f"<{self.klass.name} at {self.address:#x}>"

    @cached_property
    def klass(self) -> ArrayKlass | InstanceKlass:
        return klass_at(self.vm, object_model(self.vm).klass_of(self._start))

    def has(self, name: str) -> bool:
        return isinstance(self.klass, InstanceKlass) and name in self.klass.instance_fields

    def __getitem__(self, name: str) -> "JavaValue":
        if not isinstance(self.klass, InstanceKlass) or name not in self.klass.instance_fields:
            raise Damaged(f"the {self.klass.name} at {self.address:#x} has no field {name}")
        field = self.klass.instance_fields[name]
        return read_value(self.vm, self._start + field.offset, field.signature)

    def ref(self, name: str) -> "JavaObject | None":
        if (value := self[name]) is None or isinstance(value, JavaObject):
            return value
        raise Damaged(f"the field {name} of {self.klass.name} is not a reference")

    def number(self, name: str) -> int:
        if not isinstance(value := self[name], int):
            raise Damaged(f"the field {name} of {self.klass.name} is not an integer")
        return value

    @property
    def length(self) -> int:
        """The length of an array."""
        length = self.vm.target.i32(self._start + object_model(self.vm).header_size)
        return bounded(length, 0x7FFFFFFF, "an array's length")

    def element(self, index: int) -> "JavaValue":
        klass = self._array_klass()
        bounded(index, self.length - 1, "an array index")
        slot = self._start + klass.header_size + index * klass.element_size
        return read_value(self.vm, slot, klass.element_signature)

    def references(self, limit: int = 1 << 22) -> "list[JavaObject | None]":
        """The elements of an array of objects."""
        length, found = bounded(self.length, limit, "an array's length"), dict(self.occupied())
        return list(map(found.get, range(length)))

    def occupied(self) -> "Iterator[tuple[int, JavaObject]]":
        """An array's elements that are not null, with their indexes. It skips nulls quickly."""
        klass, model = self._array_klass(), object_model(self.vm)
        if not klass.holds_references:
            raise Damaged(f"the {klass.name} at {self.address:#x} holds no references")
        first, step, length = self._start + klass.header_size, klass.element_size, self.length
        for at in range(0, length, _SLOTS_AT_ONCE):
            data = self.vm.target.read(first + step * at, step * min(_SLOTS_AT_ONCE, length - at))
            slots = memoryview(data).cast("I") if step == 4 else memoryview(data).cast("Q")
            for index in compress(count(at), slots):
                if address := model.load(first + step * index):
                    yield index, JavaObject(self.vm, address)

    def content(self) -> bytes:
        """The raw elements of an array."""
        klass = self._array_klass()
        size = bounded(self.length, MAX_ELEMENTS, "an array's length") * klass.element_size
        return self.vm.target.read(self._start + klass.header_size, size) if size else b""

    @property
    def is_string(self) -> bool:
        return self.klass.internal_name == "java/lang/String"

    @property
    def text(self) -> str:
        """The text of a String, or of an array of char."""
        chars = self if isinstance(self.klass, ArrayKlass) else self.ref("value")
        if chars is None:
            raise Damaged(f"the string at {self.address:#x} has no characters")
        if self.has("coder") and self.number("coder") == 0:
            return chars.content().decode("latin-1")
        data = chars.content()
        return data[: len(data) & ~1].decode("utf-16-le", "surrogatepass")

    @property
    def mirrored_class(self) -> Klass | None:
        """The class that a java.lang.Class stands for; None for a primitive type."""
        offset = self.vm.static("java_lang_Class::_klass_offset")
        address = self.vm.target.word(self._start + offset)
        return klass_at(self.vm, address) if address else None

    @property
    def _start(self) -> int:
        """Its address, after a check that no collection has moved it."""
        self._guard.check(self._found_at)
        return self.address

    def _array_klass(self) -> ArrayKlass:
        if not isinstance(self.klass, ArrayKlass):
            raise Damaged(f"the {self.klass.name} at {self.address:#x} is not an array")
        return self.klass


JavaValue = bool | int | float | JavaObject | None


def object_at(vm: HotSpot, address: int) -> JavaObject | None:
    return JavaObject(vm, address) if address else None


def read_value(vm: HotSpot, slot: int, signature: str) -> JavaValue:
    if code := PRIMITIVE_FORMATS.get(signature):
        guard_of(vm).check()
        value: JavaValue = struct.unpack(code, vm.target.read(slot, struct.calcsize(code)))[0]
        return value
    return object_at(vm, object_model(vm).load(slot))


def static_value(klass: InstanceKlass, name: str) -> JavaValue:
    for field in klass.fields:
        if field.is_static and field.name == name:
            mirror = Klass(klass.vm, klass.address).mirror_address  # anew, as a collection moves it
            return read_value(klass.vm, mirror + field.offset, field.signature)
    raise Damaged(f"{klass.name} has no static field {name}")


def name_in(string: JavaObject) -> str:
    """The text of a String that an answer repeats, as each frame does its module's name."""
    if chars := string.ref("value"):
        bounded(chars.length, _LONGEST_NAME, "the length of a name")
    return string.text
