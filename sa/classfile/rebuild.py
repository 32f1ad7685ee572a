"""From an InstanceKlass to the bytes of its class file."""

import struct
from collections.abc import Iterator, Sequence
from functools import partial

from sa.classfile.methods import MethodWriter
from sa.classfile.overpasses import declared_pool_length
from sa.classfile.pool import Edit, PoolWriter, counted, u2
from sa.errors import Damaged
from sa.hotspot.containers import metadata_array, metadata_bytes
from sa.hotspot.layouts.class_attributes import Annotations, attribute_offsets, record_component
from sa.hotspot.layouts.value_classes import (
    ACC_IDENTITY,
    PREVIEW_MINOR_VERSION,
    has_value_classes,
    refuse_value_classes,
)
from sa.oops.constant_pool import ConstantPool
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method
from sa.target.steady import until_steady
from sa.types import integer

_MAGIC = b"\xca\xfe\xba\xbe"
_CLASS_FILE_FLAGS = 0x7631
_LIVE_ATTEMPTS = 5
_MAX_COUNT = 0xFFFF


class _Origin:
    """What moved from the class to its constant pool in JDK 15."""

    minor_version = integer("_minor_version")
    major_version = integer("_major_version")
    generic_signature_index = integer("_generic_signature_index")


class _Pool(_Origin, ConstantPool):
    pass


class _Klass(_Origin, InstanceKlass):
    annotations = integer("_annotations")
    inner_classes = integer("_inner_classes")
    debug_extension = integer("_source_debug_extension")


def class_file(
    klass: InstanceKlass, infer_stack_maps: bool = True, edit_literal: Edit | None = None
) -> bytes:
    """A class file that defines this class again, with every attribute that the VM keeps.

    Inferring the stack maps that the VM has dropped may add constants to the pool.
    The VM is not paused. If it links or redefines the class meanwhile, the class is read again.
    """
    read = partial(_read_once, klass, infer_stack_maps, edit_literal)
    return until_steady(klass.vm.target, read, attempts=_LIVE_ATTEMPTS)


def _read_once(klass: InstanceKlass, infer_stack_maps: bool, edit_literal: Edit | None) -> bytes:
    before = _Klass(klass.vm, klass.address)
    try:
        content = _ClassWriter(before).write(infer_stack_maps, edit_literal)
    except struct.error as error:
        raise Damaged("it holds a number that is too large for a class file") from error
    after = _Klass(klass.vm, klass.address) if klass.vm.target.is_live else before
    if _identity(after) != _identity(before) or after.symbol != klass.symbol:
        raise Damaged("the VM changed the class while it was being read")
    return content


def _identity(klass: _Klass) -> tuple[object, ...]:
    return klass.symbol, klass.constants, klass.constants.cache, klass.methods_array


class _ClassWriter:
    def __init__(self, klass: _Klass) -> None:
        self._klass = klass
        self._vm = vm = klass.vm
        self._pool = PoolWriter(klass.constants, declared_pool_length(klass))
        is_in_class = klass.has(vm, _Klass.major_version)
        self._origin = klass if is_in_class else _Pool(vm, klass.constants.address)
        if has_value_classes(vm) and self._origin.minor_version == PREVIEW_MINOR_VERSION:
            raise refuse_value_classes("the attributes of a preview class file")
        pointers = vm.target.array(klass.annotations, "Q", 4) if klass.annotations else ()
        self._annotations = Annotations(*pointers)

    def write(self, infer_stack_maps: bool, edit_literal: Edit | None) -> bytes:
        klass, pool = self._klass, self._pool
        parent = pool.klass(klass.super.internal_name) if klass.super else 0
        body = [
            u2(klass.access_flags & _CLASS_FILE_FLAGS, pool.klass(klass.internal_name), parent),
            counted([u2(pool.klass(each.internal_name)) for each in klass.interfaces]),
            self._fields(),
            MethodWriter(klass, pool, self._origin.major_version, infer_stack_maps).table(),
            self._attributes(),
        ]
        if edit_literal:
            pool.edit_literals(edit_literal, self._member_texts)
        version = u2(self._origin.minor_version, self._origin.major_version)
        return b"".join([_MAGIC, version, bytes(pool), *body])

    def _member_texts(self) -> Iterator[str]:
        for field in self._klass.fields:
            yield from (field.name, field.signature)
        for method in Method.with_consts(self._vm, self._klass.method_addresses):
            yield from (method.name, method.signature)

    def _fields(self) -> bytes:
        plain, of_types = (
            dict(enumerate(metadata_array(self._vm, address, limit=_MAX_COUNT)))
            for address in (self._annotations.of_fields, self._annotations.of_field_types)
        )
        return counted(
            [
                u2(field.access_flags, field.name_index, field.signature_index)
                + self._pool.attributes(
                    ConstantValue=_optional(field.constant_value_index),
                    Signature=_optional(field.generic_signature_index),
                    **self._annotated(plain.get(number, 0), of_types.get(number, 0)),
                )
                for number, field in enumerate(self._klass.fields)
                if not field.is_injected
            ]
        )

    def _attributes(self) -> bytes:
        klass, pool, offsets = self._klass, self._pool, attribute_offsets(self._vm)
        # Four cells for each inner class, then two for the enclosing method if there is one.
        cells = metadata_array(self._vm, klass.inner_classes, "H", 4 * _MAX_COUNT + 2)
        inner, enclosing = list(cells[: len(cells) & ~3]), cells[len(cells) & ~3 :]
        if has_value_classes(self._vm):
            inner[3::4] = [flags & ~ACC_IDENTITY for flags in inner[3::4]]
        host = self._member(offsets.nest_host_index, "H")
        extension = klass.debug_extension
        return pool.attributes(
            SourceFile=u2(pool.text(klass.source_file)) if klass.source_file else b"",
            SourceDebugExtension=self._vm.target.c_bytes(extension, 1 << 24) if extension else b"",
            Signature=_optional(self._origin.generic_signature_index),
            **self._annotated(self._annotations.of_class, self._annotations.of_class_types),
            InnerClasses=u2(len(inner) // 4, *inner) if inner else b"",
            EnclosingMethod=u2(*enclosing) if any(enclosing) else b"",
            BootstrapMethods=pool.bootstrap_methods(),
            NestHost=self._classes([host]) if host else b"",
            NestMembers=self._class_list(offsets.nest_members),
            PermittedSubclasses=self._class_list(offsets.permitted_subclasses),
            Record=self._record(self._member(offsets.record_components, "Q")),
        )

    def _annotated(self, plain: int, of_types: int) -> dict[str, bytes]:
        return {
            "RuntimeVisibleAnnotations": metadata_bytes(self._vm, plain),
            "RuntimeVisibleTypeAnnotations": metadata_bytes(self._vm, of_types),
        }

    def _member(self, offset: int | None, code: str) -> int:
        return self._vm.target.array(self._klass.address + offset, code, 1)[0] if offset else 0

    def _classes(self, indexes: Sequence[int]) -> bytes:
        if not all(index in self._pool.class_names for index in indexes):
            raise Damaged("its nest or its permitted subclasses name a constant that is no class")
        return u2(*indexes)

    def _class_list(self, offset: int | None) -> bytes:
        indexes = metadata_array(self._vm, self._member(offset, "Q"), "H", _MAX_COUNT)
        return u2(len(indexes)) + self._classes(indexes) if indexes else b""

    def _record(self, array: int) -> bytes:
        texts, components = self._pool.texts, []
        for address in metadata_array(self._vm, array, limit=_MAX_COUNT):
            part = record_component(self._vm, address, lambda at: texts.get(at, "").endswith(";"))
            if part.name_index not in texts or part.descriptor_index not in texts:
                raise Damaged("a record component has no name")
            attributes = self._pool.attributes(
                Signature=_optional(part.generic_signature_index),
                **self._annotated(part.annotations, part.type_annotations),
            )
            components.append(u2(part.name_index, part.descriptor_index) + attributes)
        return counted(components) if array else b""


def _optional(index: int) -> bytes:
    return u2(index) if index else b""
