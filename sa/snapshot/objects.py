"""The few Java objects that compiled code depends on: constants, and method handles."""

from contextlib import suppress

from sa.code.cache import nmethods
from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_FINAL
from sa.oops.klass import ArrayKlass, InstanceKlass
from sa.oops.objects import JavaObject, JavaValue, object_at, read_value
from sa.target.memory import Span

_INVOKE = "java/lang/invoke/"


class Constants:
    """Reads just enough of each: its class, an array's length, a string's characters."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._seen: set[int] = set()
        self._pending: list[JavaObject] = []
        self._strings: list[JavaObject] = []
        self._public: set[JavaValue] = set()

    def add_class(self, klass: InstanceKlass) -> None:
        vm, mirror = self._vm, klass.mirror_address
        self._add(object_at(vm, mirror))
        self._add(object_at(vm, klass.loader_data.loader_address))
        for field in klass.fields if mirror else ():
            if field.is_static and field.access_flags & ACC_FINAL:
                self._add(value := read_value(vm, mirror + field.offset, field.signature))
                if not klass.loader_data.loader_address:
                    self._public.add(value)
        if array := object_at(vm, klass.constants.resolved_references_address):
            for value in array.references():
                self._add(value)
                self._public.add(value)  # a literal, which the class file has anyway

    def add_code(self) -> None:
        for nmethod in nmethods(self._vm):
            with suppress(Damaged):
                for address in nmethod.oops:
                    self._add(object_at(self._vm, address))

    def read(self) -> list[Span]:
        """Read them, and give the characters of the strings that the program computed."""
        while self._pending:
            with suppress(Damaged):  # the queries will say so, if they miss it
                self._read(self._pending.pop())
        computed = []
        for string in self._strings:
            with suppress(Damaged):
                chars = string.ref("value")
                if string.text and chars and isinstance(chars.klass, ArrayKlass):
                    start = chars.address + chars.klass.header_size
                    if string not in self._public:
                        computed.append((start, start + len(chars.content())))
        return computed

    def _add(self, value: JavaValue) -> None:
        if isinstance(value, JavaObject) and value.address not in self._seen:
            self._seen.add(value.address)
            self._pending.append(value)

    def _read(self, value: JavaObject) -> None:
        klass = value.klass
        if isinstance(klass, ArrayKlass):
            if value.length and klass.element_signature.startswith(f"L{_INVOKE}"):
                for element in value.references():
                    self._add(element)
        elif value.is_string:
            self._strings.append(value)
        elif klass.internal_name == "java/lang/Class":
            module = value.ref("module") if value.mirrored_class and value.has("module") else None
            self._add(name := module and module.ref("name"))
            self._public.add(name)
        elif klass.internal_name.startswith(_INVOKE) and "$$Lambda" not in klass.internal_name:
            for field in klass.instance_fields:
                self._add(value[field])
