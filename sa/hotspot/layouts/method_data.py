"""The header of a profile (MethodData), of which JDK 27 exports only `_method` and the size.

The fields after the trap histogram move with the number of trap reasons, which is exported. They
are added if the struct then has its exported size, and checked on a profile of the target.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sa.errors import Damaged, bounded
from sa.hotspot.layouts import refuse
from sa.target.memory import WORD
from sa.types import CField, Image

_COUNTERS = "MethodData::CompilerCounters"
_COUNTERS_OFFSET, _HISTOGRAM_OFFSET = 32, 48
# Name, type and offset: from the start of the struct, then from the end of the histogram.
_HEAD = (
    ("_size", "int", 16),
    ("_compiler_counters._nof_decompiles", "uint", _COUNTERS_OFFSET),
    ("_compiler_counters._nof_overflow_recompiles", "uint", _COUNTERS_OFFSET + 4),
    ("_compiler_counters._trap_hist._array[0]", "u1", _HISTOGRAM_OFFSET),
)
_TAIL = (
    ("_invocation_counter", "uint", 32),
    ("_backedge_counter", "uint", 36),
    ("_invoke_mask", "int", 52),
    ("_backedge_mask", "int", 56),
    ("_data_size", "int", 68),
    ("_parameters_type_data_di", "int", 72),
    ("_data[0]", "intptr_t", 80),
)
_TAIL_SIZE = 88
_UNCONFIRMED = "MethodData is placed, and not yet confirmed"  # a key of the VM's memo
_MASKS = ("_invoke_mask", "_backedge_mask")  # each is a run of ones above a counter's carry bit
_SAMPLES = 4


def add_method_data_fields(vm: Image) -> None:
    types = vm.types
    ctype, reasons = types.get("MethodData"), types.constants.get("Deoptimization::Reason_tenured")
    if not ctype or not reasons or "_size" in ctype:
        return
    tail = _HISTOGRAM_OFFSET + -(-reasons // 8) * 8  # "tenured" is last, and not in the histogram
    if tail + _TAIL_SIZE != ctype.size:
        return
    for start, fields in ((0, _HEAD), (tail, _TAIL)):
        for name, type_name, offset in fields:
            types.add_field(CField("MethodData", name, type_name, start + offset))
    types.declare(_COUNTERS).size = tail - _COUNTERS_OFFSET
    if "DataLayout" not in types:  # the header of each record, which left the tables with it
        types.add_field(CField("DataLayout", "_header._struct._traps", "u4", 4))
    vm.memo[_UNCONFIRMED] = True


def confirm_method_data(vm: Image, class_slot: int) -> None:
    """Refuse the placed fields if the class in this slot has profiles, and they fit none."""
    if vm.memo.get(_UNCONFIRMED):
        with suppress(Damaged):  # each profile is checked again as its records are walked
            klass = vm.target.word(class_slot)
            fits = [_fits(vm, profile) for profile in islice(_profiles(vm, klass), _SAMPLES)]
            if fits and not any(fits):
                raise refuse("a profile", "its masks and sizes are not where they should be")
        vm.memo[_UNCONFIRMED] = False


def _profiles(vm: Image, klass: int) -> Iterator[int]:
    array = vm.target.word(klass + vm.types["InstanceKlass"]["_methods"].offset)
    count = bounded(vm.target.i32(array), 0xFFFF, "a class's number of methods")
    offset = vm.types["Method"]["_method_data"].offset
    slots = [method + offset for method in vm.target.array(array + 8, "Q", count)]
    return (row[0] for row in vm.target.unpack_each(WORD, slots) if row and row[0])


def _fits(vm: Image, profile: int) -> bool:
    ctype = vm.types["MethodData"]
    size, data_size, parameters, *masks = (
        vm.target.i32(profile + ctype[name].offset)
        for name in ("_size", "_data_size", "_parameters_type_data_di", *_MASKS)
    )
    room = size - ctype["_data[0]"].offset
    return (
        0 <= data_size < room
        and (parameters in (-1, -2) or data_size < parameters < room)
        and all(mask % 2 == 0 and (mask + 2).bit_count() == 1 for mask in masks)
    )
