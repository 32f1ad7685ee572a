"""The methods of a class file."""

import struct
from itertools import chain

from sa.classfile.pool import PoolWriter, counted, u2
from sa.classfile.stack_maps import infer_stack_map
from sa.hotspot.containers import metadata_bytes
from sa.hotspot.layouts.class_attributes import OVERPASS
from sa.oops.bytecodes import Restorer
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method

_CLASS_FILE_FLAGS = 0x1DFF
_FIRST_TO_NEED_STACK_MAPS = 51
_ANNOTATION_ATTRIBUTES = {
    "method_annotations": "RuntimeVisibleAnnotations",
    "parameter_annotations": "RuntimeVisibleParameterAnnotations",
    "type_annotations": "RuntimeVisibleTypeAnnotations",
    "default_annotations": "AnnotationDefault",
}


class MethodWriter:
    def __init__(
        self, klass: InstanceKlass, pool: PoolWriter, major_version: int, infer_stack_maps: bool
    ) -> None:
        self._vm = klass.vm
        self._pool = pool
        self._restorer = Restorer(pool.source)
        methods = Method.with_consts(klass.vm, klass.method_addresses)
        self._methods = [method for method in methods if not method.const.bits & OVERPASS]
        self._may_lack_stack_maps = (
            infer_stack_maps
            and major_version >= _FIRST_TO_NEED_STACK_MAPS
            and not any(method.const.stackmap for method in self._methods)
        )

    def table(self) -> bytes:
        """In the order of their source lines, since the VM forgets that of the class file."""
        return counted([self._method(method) for method in sorted(self._methods, key=_place)])

    def _method(self, method: Method) -> bytes:
        const = method.const
        attributes = {"Code": self._code(method)} if const.code_size else {}
        for name, cells in const.tables.items():
            if name in _ANNOTATION_ATTRIBUTES:
                attributes[_ANNOTATION_ATTRIBUTES[name]] = metadata_bytes(self._vm, cells[0])
            elif name == "generic_signature":
                attributes["Signature"] = u2(*cells)
            elif name == "checked_exceptions":
                attributes["Exceptions"] = u2(len(cells), *cells)
            elif name == "method_parameters":
                attributes["MethodParameters"] = bytes([len(cells) // 2 & 0xFF]) + u2(*cells)
        head = u2(method.access_flags & _CLASS_FILE_FLAGS, const.name_index, const.signature_index)
        return head + self._pool.attributes(**attributes)

    def _code(self, method: Method) -> bytes:
        const = method.const
        code = self._restorer.restore(method.bytecodes)
        handlers = const.tables.get("exception_table", ())
        attributes = {"StackMapTable": self._stack_map(method, code)}
        if lines := const.line_table:
            attributes["LineNumberTable"] = u2(len(lines), *chain.from_iterable(lines))
        if cells := const.tables.get("localvariable_table"):
            attributes |= _variable_tables(cells)
        head = struct.pack(">HHI", const.max_stack, const.max_locals, len(code))
        tail = u2(len(handlers) // 4, *handlers) + self._pool.attributes(**attributes)
        return head + code + tail

    def _stack_map(self, method: Method, code: bytes) -> bytes:
        if self._may_lack_stack_maps:
            return infer_stack_map(method, self._pool, code)
        return metadata_bytes(self._vm, method.const.stackmap)


def _place(method: Method) -> tuple[int, int, int]:
    const = method.const
    return (
        const.line_table[0][1] if const.line_table else 0,
        const.name_index,
        const.signature_index,
    )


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
