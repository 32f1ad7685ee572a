"""Thousands of classes, methods and names at once, as numpy columns."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool
from sa.oops.klass import InstanceKlass
from sa.oops.method import ConstMethod, Method
from sa.oops.symbol import Symbol
from sa.oops.utf8 import decode_modified_utf8
from sa.target.columns import Arrays, Column, ScatteredPieces, column_of, ranks
from sa.types.columns import cells, checked_columns, columns, columns_at

_WORD, _LENGTH = [(0, "Q")], [(0, "i")]


def pointer_arrays(vm: HotSpot, arrays: Column) -> Arrays:
    """The elements of many an `Array<T*>`. A null one is empty."""
    is_read, (lengths,) = checked_columns(vm.target, arrays, _LENGTH)
    found = Arrays.of_words(vm.target, arrays + 8, lengths)
    return found._replace(is_read=found.is_read & (is_read | (arrays == 0)))


def method_arrays(vm: HotSpot, classes: list[InstanceKlass]) -> dict[int, tuple[int, ...]]:
    """The `method_addresses` of each class, by its address; none if they cannot be read."""
    found = pointer_arrays(vm, column_of([it.raw(InstanceKlass.methods_array) for it in classes]))
    methods = tuple(found.elements.tolist())
    spans = pairwise([0, *np.cumsum(found.lengths).tolist()])
    return {it.address: methods[start:end] for it, (start, end) in zip(classes, spans, strict=True)}


class MethodTable(NamedTuple):
    """A row for each method of some classes that can be read."""

    address: Column
    holder: Column  # the index of its class
    const: Column
    profile: Column
    counters: Column
    access: Column
    code: Column
    pool: Column
    size: Column  # of its bytecodes
    name_index: Column
    signature_index: Column

    @classmethod
    def read(cls, vm: HotSpot, method_arrays: Column) -> "MethodTable":
        arrays = pointer_arrays(vm, method_arrays)
        fields = Method.const, Method.data, Method.counters, Method.access_flags
        changing = columns(vm, Method, arrays.elements, *fields, Method.code_address)
        names = ConstMethod.name_index, ConstMethod.signature_index
        wanted = cells(vm, ConstMethod, ConstMethod.constants, ConstMethod.code_size, *names)
        is_read, fixed = checked_columns(vm.target, changing[0], wanted)
        return cls(*(it[is_read] for it in (arrays.elements, arrays.owners, *changing, *fixed)))


def name_columns(vm: HotSpot, methods: Sequence[int]) -> tuple[list[int], list[str]]:
    """Each method's constant pool; and all their names, followed by all their signatures."""
    (consts,) = columns(vm, Method, column_of(methods), Method.const)
    wanted = ConstMethod.constants, ConstMethod.name_index, ConstMethod.signature_index
    pools, *indexes = columns(vm, ConstMethod, consts, *wanted)
    slots = (pools + ConstantPool.sizeof(vm) + 8 * np.stack(indexes)) * (pools > 0)
    (symbols,) = columns_at(vm.target, slots.ravel(), _WORD)
    known, places = ranks(symbols)
    texts = np.array(symbol_column(vm, known), object)
    return pools.tolist(), texts[places].tolist()


def symbol_column(vm: HotSpot, symbols: Column) -> list[str]:
    """The text of each Symbol; empty for one that cannot be read."""
    is_read, (lengths,) = checked_columns(vm.target, symbols, cells(vm, Symbol, Symbol.length))
    bodies = ScatteredPieces(
        vm.target, (symbols + Symbol.offset_of(vm, Symbol.body)) * is_read, lengths
    )
    return [data.decode() if data.isascii() else _unusual_text(data) for data in bodies.each()]


def _unusual_text(data: bytes | bytearray) -> str:
    with suppress(Damaged):
        return decode_modified_utf8(bytes(data))
    return ""
