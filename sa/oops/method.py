"""Methods: their names, bytecodes, lines and counters."""

import struct
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple, Self

from sa.errors import Damaged, bounded
from sa.hotspot.layouts import refuse
from sa.hotspot.layouts.encodings import opcodes_are_known
from sa.hotspot.vm import HotSpot, VmRecord
from sa.oops.access import ACC_NATIVE, ACC_STATIC
from sa.oops.bytecodes import BREAKPOINT, FINALIZING_RETURN, without_flat_opcodes
from sa.oops.constant_pool import ConstantPool
from sa.oops.klass import InstanceKlass, instance_klass_at
from sa.oops.lines import line_decoder
from sa.oops.method_data import MethodData
from sa.types import integer, nullable, per_vm, pointer
from sa.types.cached import cached_property

MAX_WORDS = 1 << 20
ANNOTATIONS = (
    "method_annotations",
    "parameter_annotations",
    "type_annotations",
    "default_annotations",
)
_ROW_WIDTHS = {
    "method_parameters": 2,
    "checked_exceptions": 1,
    "exception_table": 4,
    "localvariable_table": 6,
}
_TRAILING = (*ANNOTATIONS, "generic_signature", *_ROW_WIDTHS)


class Handler(NamedTuple):
    start: int
    end: int
    bci: int
    class_index: int  # in the constant pool; 0 catches everything


class MethodCounters(VmRecord, ctype="MethodCounters"):
    """The two raw counters keep flags in their low bits; see `sa.runtime.counts`."""

    invocation_counter = integer("_invocation_counter")
    backedge_counter = integer("_backedge_counter")
    throwout_count = integer("_interpreter_throwout_count")
    interpreter_invocation_count = integer("_interpreter_invocation_count")


class _Breakpoint(VmRecord, ctype="BreakpointInfo"):
    opcode = integer("_orig_bytecode")
    bci = integer("_bci")
    name_index = integer("_name_index")
    signature_index = integer("_signature_index")
    next = integer("_next")


class ConstMethod(VmRecord, ctype="ConstMethod"):
    """The part of a method that comes from the class file. Bytecodes and tables follow it."""

    usual_size = 512
    constants = pointer(ConstantPool, "_constants")
    size_in_words = integer("_constMethod_size")
    bits = integer("_flags", "_flags._flags")
    code_size = integer("_code_size")
    name_index = integer("_name_index")
    signature_index = integer("_signature_index")
    max_stack = integer("_max_stack")
    max_locals = integer("_max_locals")
    parameter_slots = integer("_size_of_parameters")
    stackmap = integer("_stackmap_data")

    @property
    def code_address(self) -> int:
        return self.address + self.sizeof(self.vm)

    @cached_property
    def body(self) -> bytes:
        """All that follows the struct: the bytecodes, the line table, and the other tables."""
        size = 8 * bounded(self.size_in_words, MAX_WORDS, "a method's size") - self.sizeof(self.vm)
        if size < self.code_size:
            raise Damaged(f"the method at {self.address:#x} is smaller than its bytecodes")
        return self.bytes_at(self.code_address, size)

    def has_table(self, name: str) -> bool:
        """Whether it has a "linenumber_table", "exception_table", "generic_signature" and so on."""
        return bool(self.bits & table_bits(self.vm)[name])

    @cached_property
    def line_table(self) -> list[tuple[int, int]]:
        """(bci, line), in the order of the class file."""
        if not self.has_table("linenumber_table"):
            return []
        decoder = line_decoder(self.vm)
        if not (table := decoder.match(self.body, self.code_size)):
            raise Damaged(f"the line table of the method at {self.address:#x} has no end")
        steps = decoder.steps(table[0][:-1])
        return list(zip(accumulate(steps.bcis), accumulate(steps.lines), strict=True))

    @cached_property
    def tables(self) -> dict[str, tuple[int, ...]]:
        """What it has of `ANNOTATIONS` and `_ROW_WIDTHS`, which lie backwards from its end.

        Annotations are one pointer each. A table is its 16-bit cells, row after row.
        """
        body, bits, masks = self.body, self.bits, table_bits(self.vm)
        end, tables = len(body), {}
        for name in _TRAILING:
            if not bits & masks[name]:
                continue
            code, count = "Q" if name in ANNOTATIONS else "H", 1
            if name in _ROW_WIDTHS:
                end -= 2
                count = int.from_bytes(body[end : end + 2], "little") * _ROW_WIDTHS[name]
            end -= count * struct.calcsize(code)
            if end < self.code_size:
                raise Damaged(f"the tables of the method at {self.address:#x} overlap its code")
            tables[name] = struct.unpack_from(f"<{count}{code}", body, end)
        return tables

    @property
    def exception_table(self) -> list[Handler]:
        cells = self.tables["exception_table"] if self.has_table("exception_table") else ()
        return [Handler(*cells[at : at + 4]) for at in range(0, len(cells), 4)]


@per_vm
def table_bits(vm: HotSpot) -> dict[str, int]:
    return {
        name: vm.types.constant(f"ConstMethod::_has_{name}", f"ConstMethodFlags::_misc_has_{name}")
        for name in ("linenumber_table", *_TRAILING)
    }


class Method(VmRecord, ctype="Method"):
    const = pointer(ConstMethod, "_constMethod")
    counters = nullable(MethodCounters, "_method_counters")
    data = nullable(MethodData, "_method_data")
    access_flags = integer("_access_flags")
    intrinsic_id = integer("_intrinsic_id")
    code_address = integer("_code")  # the nmethod that calls enter, or 0

    def __str__(self) -> str:
        return f"{self.class_name}.{self.name}{self.signature}"

    def __repr__(self) -> str:
        return f"<Method {self} at {self.address:#x}>"

    @classmethod
    def with_consts(cls, vm: HotSpot, addresses: Iterable[int]) -> list[Self]:
        """Many methods and their `const`, read together."""
        methods = cls.read_together(vm, addresses)
        sound = [each for each in methods if each._values and each.raw(cls.const)]
        consts = ConstMethod.read_together(vm, [each.raw(cls.const) for each in sound])
        for method, const in zip(sound, consts, strict=True):
            method.const = const
        return methods

    @property
    def constants(self) -> ConstantPool:
        return self.const.constants

    @cached_property
    def holder(self) -> InstanceKlass:
        return instance_klass_at(self.vm, self.constants.holder_address)

    @property
    def class_name(self) -> str:
        return self.holder.name

    @cached_property
    def name(self) -> str:
        return self.constants.text(self.const.name_index)

    @cached_property
    def signature(self) -> str:
        return self.constants.text(self.const.signature_index)

    @property
    def is_static(self) -> bool:
        return bool(self.access_flags & ACC_STATIC)

    @property
    def is_native(self) -> bool:
        return bool(self.access_flags & ACC_NATIVE)

    @cached_property
    def bytecodes(self) -> bytes:
        """Its bytecodes as the VM has rewritten them, but without a debugger's breakpoints."""
        code = self._without_breakpoints()
        return without_flat_opcodes(code) if has_flat_opcodes(self.vm) else code

    def _without_breakpoints(self) -> bytes:
        const = self.const
        code = const.body[: const.code_size]
        if BREAKPOINT not in code or not InstanceKlass.has(self.vm, InstanceKlass.breakpoints):
            return code
        restored = bytearray(code)
        first = InstanceKlass(self.vm, self.holder.address).breakpoints
        for point in _Breakpoint.chain(self.vm, first, _Breakpoint.next, 100_000):
            here = (point.name_index, point.signature_index)
            if here == (const.name_index, const.signature_index) and 0 <= point.bci < len(code):
                restored[point.bci] = point.opcode & 0xFF
        return bytes(restored)

    def line_at(self, bci: int) -> int | None:
        """The source line of a bytecode, chosen as the VM does. The entry (-1) counts as 0."""
        bcis, lines = self._lines_by_bci
        index = bisect_left(bcis, bci := bci if bci > 0 else 0)  # the first exact hit wins
        return lines[index + (bcis[index] == bci)] if bci < bcis[-1] else None

    @cached_property
    def _lines_by_bci(self) -> tuple[list[int], list[int | None]]:
        """The bcis end with the end of the code, and the lines start with None."""
        end = self.const.code_size
        table = sorted([each for each in self.const.line_table if each[0] < end], key=itemgetter(0))
        return [*map(itemgetter(0), table), end], [None, *map(itemgetter(1), table)]


@per_vm
def has_flat_opcodes(vm: HotSpot) -> bool:
    """Whether the VM's own opcodes are shifted by those for flat fields.

    Object's constructor has one of the last of them, so it shows any shift.
    """
    if opcodes_are_known(vm):
        return False
    addresses = InstanceKlass(vm, vm.well_known_class("Object")).method_addresses
    constructor = next((m for m in Method.with_consts(vm, addresses) if m.name == "<init>"), None)
    code = constructor._without_breakpoints() if constructor else b""
    if code not in (bytes([FINALIZING_RETURN]), bytes([FINALIZING_RETURN + 2])):
        raise refuse("bytecodes", f"Object's constructor is {code.hex(' ') or 'missing'}")
    return code[0] != FINALIZING_RETURN
