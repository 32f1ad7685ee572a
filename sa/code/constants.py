"""Names for the addresses and constants in machine code.

The VM's relocations would say which numbers are pointers, but their format is not exported. So a
number is named only if what it points to proves to be a class, a method, an object or code.
"""

import json
from collections.abc import Callable
from contextlib import suppress

from sa.code.blob import NMethod
from sa.code.cache import code_cache_span
from sa.code.names import code_place
from sa.errors import Damaged, Unreadable
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass, Klass, klass_at
from sa.oops.method import Method
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from sa.target.demangle import demangle
from sa.types import per_vm

ADDRESSES = range(1 << 20, 1 << 56)
_MAX_SUPERS = 256
_MAX_TEXT = 60


class ConstantNames:
    """Make it together with the copy of the code, since a collection rewrites that."""

    def __init__(self, nmethod: NMethod, code: bytes) -> None:
        self._nmethod = nmethod
        self._content = code
        self._vm: HotSpot = nmethod.vm
        self._names: dict[int, str | None] = {}
        self._static_fields: dict[int, str] = {}  # of the classes whose mirrors were named
        self._narrow = self._compressed_forms()
        self._objects = self._objects_in(code) if self._vm.target.is_live else None

    def of_target(self, address: int) -> str | None:
        """Where a call or jump goes."""
        lasting = _lasting_names(self._vm)
        return lasting.get(address) or _first_of(address, self._code, self._native)

    def of_number(self, number: int) -> str | None:
        if number not in self._names:
            name = None
            if whole := self._narrow.get(number & 0xFFFFFFFF if number >> 63 else number):
                name = _first_of(whole, self._class, self._object)
                name = f"{name}, compressed" if name and whole != number else name
            if not name and number in ADDRESSES:
                readers = (self._entry, self._class, self._method, self._object, self._symbol)
                name = _first_of(number, *readers)
            self._names[number] = name
        return self._names[number]

    def of_method(self, address: int) -> str | None:
        return _first_of(address, self._method) if address in ADDRESSES else None

    def of_memory(self, address: int) -> str | None:
        """A variable that the code reads or writes."""
        return self._static_fields.get(address) or _first_of(address, self._symbol)

    def _compressed_forms(self) -> dict[int, int]:
        """Small numbers prove nothing, so only those of the nmethod's own tables count."""
        model, nmethod = object_model(self._vm), self._nmethod
        forms: dict[int, int] = {}
        if model.compressed_classes:
            forms |= {at - model.klass_base >> model.klass_shift: at for at in nmethod.metadata}
        if model.compressed_oops:
            forms |= {at - model.oop_base >> model.oop_shift: at for at in nmethod.oops}
        return {narrow: whole for narrow, whole in forms.items() if 0 < narrow < 1 << 32}

    def _code(self, address: int) -> str | None:
        place = code_place(self._vm, address)
        if not place:
            return None
        if not isinstance(callee := place.blob, NMethod):
            return _lasting_names(self._vm).setdefault(address, str(place))
        name = place.name if address in (callee.entry, callee.verified_entry) else place
        return f"{name}, compilation {callee.compile_id} at tier {callee.tier}"

    def _entry(self, address: int) -> str | None:
        """The name of the code that starts at an address.

        A half-built constant may happen to point into the middle of some code, which gets no name.
        """
        place = code_place(self._vm, address) if address in code_cache_span(self._vm) else None
        return str(place) if place and not place.offset else None

    def _native(self, address: int) -> str | None:
        if not (module := self._vm.target.module_at(address)):
            return None
        return self._symbol(address) or f"{module.name}+{address - module.base:#x}"

    def _symbol(self, address: int) -> str | None:
        lasting = _lasting_names(self._vm)
        if address not in lasting and (module := self._vm.target.module_at(address)):
            symbol = module.symbols.starting_at(address)
            lasting[address] = demangle(symbol.name) if symbol else ""
        return lasting.get(address)

    def _class(self, address: int) -> str | None:
        return f"class {klass_at(self._vm, address).name}" if self._is_class(address) else None

    def _method(self, address: int) -> str | None:
        method = Method(self._vm, address)
        is_method = self._is_class(method.constants.holder_address)
        return (
            f"method {method}" if is_method and address in method.holder.method_addresses else None
        )

    def _objects_in(self, code: bytes) -> dict[int, str | None]:
        """The names of whatever the code may refer to in the heap.

        ZGC mends the code, and then forgets where the objects went, with no pause in between.
        """
        nmethod, collector = self._nmethod, collector_of(self._vm)
        in_code = _words_within(code, collector.reserved)
        words = in_code.union(at for at in nmethod.oops if at in collector.reserved)
        names = {at: _first_of(at, self._read_object) for at in words}
        if in_code and collector.moves_concurrently:
            now = nmethod.read_section(range(nmethod.content_begin, nmethod.code_end))
            if not all(at.to_bytes(8, "little") in now for at in in_code):
                raise Damaged("the collector changed it while it was read")
        return names

    def _object(self, address: int) -> str | None:
        return self._read_object(address) if self._objects is None else self._objects.get(address)

    def _read_object(self, reference: int) -> str | None:
        if reference % 8 or not reference:
            return None
        model, address = object_model(self._vm), reference
        with suppress(Unreadable):  # an old snapshot lacks the tables that say where it has moved
            address = collector_of(self._vm).resolve_in_code(reference, self._content)
        if not address or not self._is_class(model.klass_of(address)):
            return None
        value = JavaObject(self._vm, address)
        if value.is_string:
            text = value.text
            return json.dumps(text[:_MAX_TEXT], ensure_ascii=False) + "..." * (
                len(text) > _MAX_TEXT
            )
        if value.klass.internal_name != "java/lang/Class" or not (klass := value.mirrored_class):
            return f"a {value.klass.name}"
        for field in klass.fields if isinstance(klass, InstanceKlass) else ():
            if field.is_static:
                self._static_fields[reference + field.offset] = f"{klass.name}.{field.name}"
        return f"{klass.name}.class"

    def _is_class(self, address: int) -> bool:
        """Whether its superclasses lead to Object."""
        root = _object_class(self._vm)
        for _ in range(_MAX_SUPERS):
            if address == root or not address or address % 8:
                break
            address = Klass(self._vm, address).super_address
        return address == root


def _words_within(code: bytes, wanted: range) -> set[int]:
    """The 64-bit numbers at any offset that lie in this range."""
    words: set[int] = set()
    for skip in range(min(8, len(code))):
        words.update(memoryview(code)[skip : len(code) - (len(code) - skip) % 8].cast("Q"))
    return {word for word in words if word in wanted}


@per_vm
def _lasting_names(vm: HotSpot) -> dict[int, str]:
    """The cached names of stubs and native symbols, which unlike nmethods never go away."""
    return {}


@per_vm
def _object_class(vm: HotSpot) -> int:
    return vm.well_known_class("Object")


def _first_of(address: int, *readers: Callable[[int], str | None]) -> str | None:
    for read in readers:
        with suppress(Damaged):
            if name := read(address):
                return name
    return None
