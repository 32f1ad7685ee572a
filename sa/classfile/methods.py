"""The methods of a class file."""

import struct
from itertools import chain

from sa.classfile.pool import PoolWriter, counted, u2
from sa.hotspot.containers import metadata_bytes
from sa.hotspot.layouts.class_attributes import OVERPASS
from sa.oops.bytecodes import Restorer
from sa.oops.klass import InstanceKlass
from sa.oops.method import ConstMethod, Method

_CLASS_FILE_FLAGS = 0x1DFF
_ANNOTATION_ATTRIBUTES = {
    "method_annotations": "RuntimeVisibleAnnotations",
    "parameter_annotations": "RuntimeVisibleParameterAnnotations",
    "type_annotations": "RuntimeVisibleTypeAnnotations",
    "default_annotations": "AnnotationDefault",
}


def method_table(klass: InstanceKlass, pool: PoolWriter) -> bytes:
    """In the order of their source lines, since the VM forgets that of the class file."""
    restorer = Restorer(pool.source)
    methods = [Method(klass.vm, address) for address in klass.method_addresses]
    declared = [method for method in methods if not method.const.bits & OVERPASS]
    declared.sort(key=lambda method: _place(method.const))
    return counted([_method_info(method, pool, restorer) for method in declared])


def _place(const: ConstMethod) -> tuple[int, int, int]:
    lines = const.line_table
    return lines[0][1] if lines else 0, const.name_index, const.signature_index


def _method_info(method: Method, pool: PoolWriter, restorer: Restorer) -> bytes:
    const = method.const
    attributes = {"Code": _code(method, pool, restorer)} if const.code_size else {}
    for name, cells in const.tables.items():
        if name in _ANNOTATION_ATTRIBUTES:
            attributes[_ANNOTATION_ATTRIBUTES[name]] = metadata_bytes(method.vm, cells[0])
        elif name == "generic_signature":
            attributes["Signature"] = u2(*cells)
        elif name == "checked_exceptions":
            attributes["Exceptions"] = u2(len(cells), *cells)
        elif name == "method_parameters":
            attributes["MethodParameters"] = bytes([len(cells) // 2 & 0xFF]) + u2(*cells)
    head = u2(method.access_flags & _CLASS_FILE_FLAGS, const.name_index, const.signature_index)
    return head + pool.attributes(**attributes)


def _code(method: Method, pool: PoolWriter, restorer: Restorer) -> bytes:
    const = method.const
    code = restorer.restore(method.bytecodes)
    handlers = const.tables.get("exception_table", ())
    attributes = {"StackMapTable": metadata_bytes(method.vm, const.stackmap)}
    if lines := const.line_table:
        attributes["LineNumberTable"] = u2(len(lines), *chain.from_iterable(lines))
    if cells := const.tables.get("localvariable_table"):
        attributes |= _variable_tables(cells)
    head = struct.pack(">HHI", const.max_stack, const.max_locals, len(code))
    return head + code + u2(len(handlers) // 4, *handlers) + pool.attributes(**attributes)


def _variable_tables(cells: tuple[int, ...]) -> dict[str, bytes]:
    """The VM keeps both tables in one."""
    plain, generic = [], []
    for at in range(0, len(cells), 6):
        start, length, name, descriptor, signature, slot = cells[at : at + 6]
        plain.append(u2(start, length, name, descriptor, slot))
        if signature:
            generic.append(u2(start, length, name, signature, slot))
    return {
        "LocalVariableTable": counted(plain),
        "LocalVariableTypeTable": counted(generic) if generic else b"",
    }
