"""Sifting out the methods that are not worth naming and counting, which most are not."""

import numpy as np

from sa.hotspot.tiers import UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool
from sa.oops.method import ConstMethod, Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.tables import symbol_column
from sa.runtime.compiled_code import CompiledCode
from sa.runtime.counts import counter_bits, keeps_calls_apart
from sa.target.columns import Column, Mask, are_among, column_of, ranks
from sa.types.columns import cells, checked_columns, columns, columns_at
from sa.why.finding import HOT


def may_be_hot_or_main(vm: HotSpot, code: CompiledCode, methods: list[int]) -> list[bool]:
    """A `Sieve`. It keeps whatever cannot be read, so that this is reported."""
    addresses = column_of(methods)
    wanted = cells(vm, Method, Method.const, Method.data, Method.counters, Method.code_address)
    is_read, (consts, profiles, counters, entries) = checked_columns(vm.target, addresses, wanted)
    most = _most_counted(vm, MethodData, profiles) + _most_counted(vm, MethodCounters, counters)
    if keeps_calls_apart(vm):
        apart = MethodCounters.interpreter_invocation_count
        most += columns(vm, MethodCounters, counters, apart)[0]
    uncounted = [each.method for each in code.versions.values() if each.tier in UNCOUNTED_TIERS]
    is_kept = ~is_read | (most >= HOT) | are_among(addresses, column_of(uncounted))
    has_run = np.flatnonzero(profiles | counters | entries)
    is_kept[has_run] |= _are_named(vm, consts[has_run], "main")
    return list(is_kept.tolist())


def _most_counted(
    vm: HotSpot, record: type[MethodData | MethodCounters], addresses: Column
) -> Column:
    """Calls and backedges, before anything is taken off them."""
    wanted = cells(vm, record, record.invocation_counter, record.backedge_counter)
    is_read, (calls, loops) = checked_columns(vm.target, addresses, wanted)
    shift = counter_bits(vm).shift
    return np.where(is_read, (calls >> shift) + (loops >> shift), HOT * (addresses != 0))


def _are_named(vm: HotSpot, consts: Column, name: str) -> Mask:
    pools, indexes = columns(vm, ConstMethod, consts, ConstMethod.constants, ConstMethod.name_index)
    slots = (pools + ConstantPool.sizeof(vm) + 8 * indexes) * (pools > 0)
    symbols, places = ranks(columns_at(vm.target, slots, [(0, "Q")])[0])
    return np.array([text == name for text in symbol_column(vm, symbols)], np.bool_)[places]
