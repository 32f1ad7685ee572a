"""Classes, as the VM keeps them."""

import re
from collections.abc import Iterable, Iterator

from sa.errors import Damaged
from sa.gc.moving import guard_of, undisturbed
from sa.hotspot.containers import metadata_array
from sa.hotspot.layouts.encodings import anonymous_class_bit, anonymous_classes_named_by_hash
from sa.hotspot.layouts.marks import old_identity_hash
from sa.hotspot.layouts.value_classes import check_not_flat
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.access import ACC_INTERFACE
from sa.oops.constant_pool import ConstantPool
from sa.oops.fields import JavaField, fields_from_array, fields_from_stream
from sa.oops.references import oop_or_handle
from sa.oops.symbol import Symbol, symbol_texts
from sa.types import Field, integer, per_vm, pointer
from sa.types.cached import cached_property

MAX_CLASSES = 4_000_000
_MAX_DEPTH = 10_000
_HIDDEN_NAME = re.compile(r"\+(?=0x[0-9a-f]+;?$)")


class OopHolder(VmRecord):
    """A record with fields that refer to Java objects."""

    def oop(self, field: Field[int]) -> int:
        """The address of the object in such a field, or 0."""
        value = self.raw(field)
        described = self.find(self.vm, field)
        return oop_or_handle(self.vm, described.type_name if described else "", value)


class ClassLoaderData(OopHolder, ctype="ClassLoaderData"):
    next = integer("_next")
    is_anonymous = integer("_is_anonymous", "_is_unsafe_anonymous")
    _class_loader = integer("_class_loader")
    _has_mirror_holder = integer("_has_class_mirror_holder")

    @property
    def is_for_one_class(self) -> bool:
        """Whether it serves one hidden class, which can be unloaded apart from its loader."""
        known = self.has(self.vm, ClassLoaderData._has_mirror_holder)
        return known and bool(self._has_mirror_holder)

    @property
    def loader_address(self) -> int:
        """The ClassLoader object; 0 for the boot loader."""
        return self.oop(ClassLoaderData._class_loader)


class Klass(OopHolder, ctype="Klass"):
    symbol = pointer(Symbol, "_name")
    layout_helper = integer("_layout_helper")  # above 0 for instances, below for arrays
    super_address = integer("_super")
    first_subclass = integer("_subklass")
    next_sibling = integer("_next_sibling")
    next_link = integer("_next_link")
    loader_data = pointer(
        ClassLoaderData, "_class_loader_data", "InstanceKlass::_class_loader_data"
    )
    _java_mirror = integer("_java_mirror")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} at {self.address:#x}>"

    @cached_property
    def internal_name(self) -> str:
        """Its name with slashes, as the VM has it."""
        return self.symbol.text

    @cached_property
    def name(self) -> str:
        """Its name as `Class.getName()` gives it."""
        return self.external_name(self.internal_name)

    def external_name(self, internal_name: str) -> str:
        name = internal_name.replace("/", ".")
        return _HIDDEN_NAME.sub("/", name) if "+0x" in name else name

    @property
    def is_hidden(self) -> bool:
        return _HIDDEN_NAME.search(self.internal_name) is not None

    @property
    def mirror_address(self) -> int:
        """The java.lang.Class object, which also holds the static fields."""
        return self.oop(Klass._java_mirror)

    @property
    def super(self) -> "Klass | None":
        return klass_at(self.vm, self.super_address) if self.super_address else None

    def lineage(self) -> Iterator["Klass"]:
        """This class, then its superclasses."""
        klass: Klass | None = self
        for _ in range(_MAX_DEPTH):
            if klass is None:
                return
            yield klass
            klass = klass.super
        raise Damaged(f"the superclasses of the class at {self.address:#x} form a loop")

    def extends(self, internal_name: str) -> bool:
        return any(klass.internal_name == internal_name for klass in self.lineage())

    def subclasses(self) -> Iterator["Klass"]:
        """The direct ones, newest first. Interfaces count as subclasses of Object."""
        return Klass.chain(self.vm, self.first_subclass, Klass.next_sibling, MAX_CLASSES)


class ArrayKlass(Klass, ctype="ArrayKlass"):
    @property
    def header_size(self) -> int:
        return self.layout_helper >> 16 & 0xFF

    @cached_property
    def element_size(self) -> int:
        check_not_flat(self.vm, self.address)
        return 1 << (self.layout_helper & 3)

    @property
    def element_signature(self) -> str:
        return self.internal_name[1:]

    @property
    def holds_references(self) -> bool:
        return self.element_signature[:1] in ("L", "[")


class InstanceKlass(Klass, ctype="InstanceKlass"):
    constants = pointer(ConstantPool, "_constants")
    access_flags = integer("_access_flags")
    init_state = integer("_init_state")
    methods_array = integer("_methods")
    breakpoints = integer("_breakpoints")
    interfaces_array = integer("_local_interfaces")
    _field_stream = integer("_fieldinfo_stream")
    _field_array = integer("_fields")
    _java_fields_count = integer("_java_fields_count")
    _misc_flags = integer("_misc_flags")
    _source_file_index = integer("_source_file_name_index")

    def external_name(self, internal_name: str) -> str:
        name = super().external_name(internal_name)
        if not self.is_anonymous:
            return name
        if not anonymous_classes_named_by_hash(self.vm):
            return f"{name}/{self.address:#018x}"
        identity_hash = undisturbed(self.vm, self._identity_hash, may_pause=False)
        return f"{name}/{identity_hash}" if identity_hash else name

    def _identity_hash(self) -> int:
        guard_of(self.vm).check()
        mirror = Klass(self.vm, self.address).mirror_address  # anew, as a collection moves it
        return mirror and old_identity_hash(self.vm.target.word(mirror))

    @property
    def is_anonymous(self) -> bool:
        """Made by `defineAnonymousClass`, as lambdas were before there were hidden classes."""
        if not _has_anonymous_classes(self.vm):
            return False
        if ClassLoaderData.has(self.vm, ClassLoaderData.is_anonymous):
            return bool(self.loader_data.is_anonymous)
        return bool(self._misc_flags & anonymous_class_bit(self.vm))

    @property
    def is_interface(self) -> bool:
        return bool(self.access_flags & ACC_INTERFACE)

    def has_reached(self, state: str) -> bool:
        """Whether the class is at least "loaded" or "linked"."""
        return self.init_state >= self.vm.types.constant(f"InstanceKlass::{state}")

    @property
    def is_initialized(self) -> bool:
        return self.init_state == self.vm.types.constant("InstanceKlass::fully_initialized")

    @property
    def method_addresses(self) -> tuple[int, ...]:
        return metadata_array(self.vm, self.methods_array, limit=0xFFFF)

    @property
    def interfaces(self) -> list["InstanceKlass"]:
        """The interfaces that it names itself."""
        addresses = metadata_array(self.vm, self.interfaces_array, limit=0xFFFF)
        return [InstanceKlass(self.vm, address) for address in addresses]

    @cached_property
    def source_file(self) -> str | None:
        pool = self.constants
        if self.has(self.vm, InstanceKlass._source_file_index):
            index = self._source_file_index
        else:
            at = self.vm.types["ConstantPool"]["_source_file_name_index"].offset
            index = self.vm.target.u16(pool.address + at)
        return pool.text(index) if index else None

    @cached_property
    def fields(self) -> list[JavaField]:
        """The fields that it declares, static or not, in the order of the class file."""
        if self.has(self.vm, InstanceKlass._field_stream):
            return fields_from_stream(self.vm, self.constants, self._field_stream)
        count = self._java_fields_count
        return fields_from_array(self.vm, self.constants, self._field_array, count)

    @cached_property
    def instance_fields(self) -> dict[str, JavaField]:
        """The fields of an instance by name, inherited ones too; the nearest declaration wins."""
        return _FieldsByName(
            (field.name, field)
            for klass in reversed(list(self.lineage()))
            if isinstance(klass, InstanceKlass)
            for field in klass.fields
            if not field.is_static
        )


class _FieldsByName(dict[str, JavaField]):
    """Code that indexes it names a field that a sound class of the JDK has."""

    def __missing__(self, name: str) -> JavaField:
        raise Damaged(f"a class lacks its field {name}")


def klass_at(vm: HotSpot, address: int) -> ArrayKlass | InstanceKlass:
    """The class at an address, shared with earlier callers so that its name and fields are known.

    For what changes, such as the state of initialization, make a new record instead.
    """
    known = _known_classes(vm)
    klass = known.get(address)
    # A live VM may have unloaded the class and put another in its place.
    if klass is None or (vm.target.is_live and not _has_same_name(klass)):
        is_array = Klass(vm, address).layout_helper < 0
        klass = known[address] = (ArrayKlass if is_array else InstanceKlass)(vm, address)
    return klass


def instance_klass_at(vm: HotSpot, address: int) -> InstanceKlass:
    if not isinstance(klass := klass_at(vm, address), InstanceKlass):
        raise Damaged(f"the class at {address:#x} is an array class")
    return klass


def internal_names(vm: HotSpot, classes: Iterable[Klass]) -> dict[int, str]:
    """The names of many classes at once, by address. Those that cannot be read are left out."""
    symbols = {klass.address: klass.raw(Klass.symbol) for klass in classes}
    texts = symbol_texts(vm, symbols.values())
    return {address: texts[symbol] for address, symbol in symbols.items() if symbol in texts}


def _has_same_name(klass: Klass) -> bool:
    now = klass.vm.target.word(klass.address + Klass.offset_of(klass.vm, Klass.symbol))
    return now == klass.raw(Klass.symbol)


@per_vm
def _has_anonymous_classes(vm: HotSpot) -> bool:
    return ClassLoaderData.has(vm, ClassLoaderData.is_anonymous) or bool(anonymous_class_bit(vm))


@per_vm
def _known_classes(vm: HotSpot) -> dict[int, ArrayKlass | InstanceKlass]:
    return {}
