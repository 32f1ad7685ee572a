"""The fields that a class declares. The VM has kept them in two forms."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import bounded
from sa.hotspot.containers import metadata_array, metadata_bytes
from sa.hotspot.layouts.value_classes import flat_field_bits, refuse_value_classes
from sa.hotspot.streams import compressed_stream
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_STATIC
from sa.oops.constant_pool import ConstantPool
from sa.oops.symbol import symbol_text

_CLASS_FILE_FLAGS = 0x50DF
_OLD_HAS_GENERIC_SIGNATURE = 0x800


class JavaField(NamedTuple):
    name: str
    signature: str
    offset: int  # in the object; for a static field, in its class's mirror
    access_flags: int
    is_injected: bool  # added by the VM, and unknown to Java
    name_index: int  # in the constant pool, as are the next three; 0 for none
    signature_index: int
    constant_value_index: int
    generic_signature_index: int

    @property
    def is_static(self) -> bool:
        return bool(self.access_flags & ACC_STATIC)

    @property
    def is_reference(self) -> bool:
        return self.signature[:1] in ("L", "[")


# Offset, access flags, is injected, and the four indexes.
_Raw = tuple[int, int, bool, int, int, int, int]


def fields_from_stream(vm: HotSpot, pool: ConstantPool, address: int) -> list[JavaField]:
    return _named(vm, pool, _stream(vm, metadata_bytes(vm, address)))


def fields_from_array(
    vm: HotSpot, pool: ConstantPool, address: int, java_count: int
) -> list[JavaField]:
    return _named(vm, pool, _array(vm, metadata_array(vm, address, "H"), java_count))


def _stream(vm: HotSpot, data: bytes) -> Iterator[_Raw]:
    initialized, injected, generic, contended = (
        1 << vm.types.shift(f"FieldInfo::FieldFlags::_ff_{name}")
        for name in ("initialized", "injected", "generic", "contended")
    )
    read, flat = compressed_stream(vm, data).unsigned, flat_field_bits(vm)
    for _ in range(bounded(read() + read(), 0x1FFFF, "a class's number of fields")):
        name, signature, offset, access, flags = read(), read(), read(), read(), read()
        if flags & flat:
            raise refuse_value_classes("flat fields")
        value = read() if flags & initialized else 0
        generic_signature = read() if flags & generic else 0
        if flags & contended:
            read()
        yield offset, access, bool(flags & injected), name, signature, value, generic_signature


def _array(vm: HotSpot, slots: tuple[int, ...], java_count: int) -> Iterator[_Raw]:
    width = bounded(vm.types.constant("FieldInfo::field_slots") - 6, 16, "a field's width") + 6
    tag_bits = bounded(vm.types.constant("FIELDINFO_TAG_SIZE"), 8, "a field's tag size")
    # The generic signatures follow the last field, so each one shortens the table of fields.
    rows: list[tuple[int, ...]] = []
    end = len(slots)
    while (at := len(rows) * width) + width <= end:
        rows.append(slots[at : at + 6])
        end -= bool(slots[at] & _OLD_HAS_GENERIC_SIGNATURE)
    generics = iter(slots[end:])
    for number, (access, name, signature, value, low, high) in enumerate(rows):
        generic = next(generics, 0) if access & _OLD_HAS_GENERIC_SIGNATURE else 0
        offset = (high << 16 | low) >> tag_bits
        yield offset, access, number >= java_count, name, signature, value, generic


def _named(vm: HotSpot, pool: ConstantPool, found: Iterator[_Raw]) -> list[JavaField]:
    raws = list(found)
    known = pool.texts(index for raw in raws if not raw[2] for index in raw[3:5])

    def text(index: int, injected: bool) -> str:
        if not injected:
            return known[index]
        table = vm.static_address("Symbol::_vm_symbols[0]", "vmSymbols::_symbols[0]")
        return symbol_text(vm, vm.target.word(table + 8 * index))

    return [
        JavaField(
            text(name, injected),
            text(signature, injected),
            offset,
            access & _CLASS_FILE_FLAGS,
            injected,
            name,
            signature,
            value,
            generic,
        )
        for offset, access, injected, name, signature, value, generic in raws
    ]
