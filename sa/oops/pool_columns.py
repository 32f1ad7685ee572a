"""The entries of many constant pools at once, as numpy columns. A name is its Symbol's address."""

from typing import NamedTuple

import numpy as np

from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ENTRY_ARRAYS, CacheEntry, ConstantPool, ConstantPoolCache, Tag
from sa.oops.klass import Klass
from sa.target.columns import Arrays, Column, Mask, ScatteredPieces, ranks
from sa.types.columns import cells, checked_columns, columns

METHOD_TAGS = (Tag.METHODREF, Tag.INTERFACE_METHODREF)
_LENGTH = [(0, "i")]


class MemberSymbols(NamedTuple):
    holder: Column
    name: Column
    signature: Column


class PoolColumns:
    """A pool is named by its position among them. What is outside its pool reads as 0."""

    def __init__(self, vm: HotSpot, addresses: Column) -> None:
        self._vm = vm
        self.addresses, self.places = ranks(addresses)  # the place of each of the given ones
        wanted = cells(vm, ConstantPool, ConstantPool.length, ConstantPool.cache)
        is_read, (lengths, self._caches) = checked_columns(vm.target, self.addresses, wanted)
        slots = Arrays.of_words(vm.target, self.addresses + ConstantPool.sizeof(vm), lengths)
        self.is_read: Mask = is_read & slots.is_read
        self._lengths = slots.lengths
        self._firsts = np.cumsum(slots.lengths) - slots.lengths
        self._slots = slots.elements if len(slots.elements) else np.zeros(1, np.int64)

    def slots(self, pools: Column, indexes: Column) -> Column:
        is_inside = indexes < self._lengths[pools]
        return np.where(is_inside, self._slots[(self._firsts[pools] + indexes) * is_inside], 0)

    def tags(self, pools: Column, indexes: Column) -> Column:
        (arrays,) = columns(self._vm, ConstantPool, self.addresses, ConstantPool.tags_array)
        is_inside = (indexes < self._lengths[pools]) & (arrays[pools] > 0)
        places = (arrays[pools] + 4 + indexes) * is_inside
        return ScatteredPieces(self._vm.target, places, 1).column(0, "B")

    def cached(self, kind: str, pools: Column, entries: Column) -> tuple[Mask, Column]:
        """Whether each "method" or "indy" entry of a cache can be read, and its index in the pool.

        That is 0 if there is no such entry.
        """
        vm, caches = self._vm, self._caches
        array, entry = ENTRY_ARRAYS[kind]
        is_apart = ConstantPoolCache.has(vm, array)
        wanted = cells(vm, ConstantPoolCache, array if is_apart else ConstantPoolCache.length)
        is_read, (counts,) = checked_columns(vm.target, caches, wanted)
        is_read |= caches == 0
        if is_apart:
            arrays = counts
            has_length, (counts,) = checked_columns(vm.target, arrays, _LENGTH)
            is_read &= has_length | (arrays == 0)
            firsts = arrays + 8 + entry.offset_of(vm, entry.pool_index)
        else:
            firsts = caches + ConstantPoolCache.sizeof(vm)
            firsts += CacheEntry.offset_of(vm, CacheEntry.indices)
        stride = (entry if is_apart else CacheEntry).sizeof(vm)
        exists = entries < counts[pools]
        found = ScatteredPieces(vm.target, (firsts[pools] + stride * entries) * exists, 2)
        return is_read[pools] & (found.is_read | ~exists), found.column(0, "H")

    def class_symbols(self, pools: Column, indexes: Column) -> Column:
        slots = self.slots(pools, indexes)
        if ConstantPool.has(self._vm, ConstantPool.resolved_klasses):
            return self.slots(pools, slots >> 16 & 0xFFFF)
        is_name = slots & 1  # an even slot is a class
        (names,) = columns(self._vm, Klass, slots * (1 - is_name), Klass.symbol)
        return np.where(is_name, slots - 1, names)

    def members(self, pools: Column, indexes: Column) -> MemberSymbols:
        """Of fields, methods or call sites. The holder of the last means nothing."""
        members = self.slots(pools, indexes)
        pairs = self.slots(pools, members >> 16 & 0xFFFF)
        return MemberSymbols(
            self.class_symbols(pools, members & 0xFFFF),
            self.slots(pools, pairs & 0xFFFF),
            self.slots(pools, pairs >> 16 & 0xFFFF),
        )
