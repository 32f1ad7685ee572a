"""Which methods a method's bytecodes can reach, going by the names in its constant pool.

Compilers look a callee up by its name, so they inline calls that the interpreter never resolved.
Every name here is the address of its Symbol, and classes of one name count as one.
"""

from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import CacheEntry, ConstantPool, ConstantPoolCache, MethodEntry, Tag
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import ConstMethod
from sa.oops.tables import MethodTable
from sa.target.columns import Arrays, Column, Mask, ScatteredPieces, column_of, positions, ranks
from sa.types.columns import cells, checked_columns, columns

_FIRST_INVOKE, _INVOKE_FINAL = 0xB6, 0xE3  # the four invokes, and the VM's own for final methods
_METHOD_TAGS = (Tag.METHODREF, Tag.INTERFACE_METHODREF)


class Calls(NamedTuple):
    """A row for each call."""

    caller: Column  # its row in the table of methods; -1 for what only a pool names
    holder: Column  # the name of the class
    name: Column
    signature: Column


class Pools:
    """The slots of many constant pools. A pool is named by its position among them."""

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
        """0 for an index outside its pool."""
        is_inside = indexes < self._lengths[pools]
        return np.where(is_inside, self._slots[(self._firsts[pools] + indexes) * is_inside], 0)

    def calls_in(self, methods: MethodTable, rows: Column) -> tuple[Calls, Column]:
        """The calls of these methods, and the rows of those whose calls cannot all be read.

        The pools that were given must start with those of the table.
        """
        rows = rows[methods.size[rows] > 3]
        starts, sizes = methods.const[rows] + ConstMethod.sizeof(self._vm), methods.size[rows]
        pieces = ScatteredPieces(self._vm.target, starts, sizes)
        code, ends = np.frombuffer(pieces.joined(), np.uint8), np.cumsum(sizes * pieces.is_read)
        # An operand byte that looks like an invoke only adds a call.
        at = np.flatnonzero((code - np.uint8(_FIRST_INVOKE) < 4) | (code == _INVOKE_FINAL))
        owners = np.searchsorted(ends, at, "right")
        has_operand = at + 2 < ends[owners]
        at, callers = at[has_operand], rows[owners[has_operand]]
        pools = self.places[callers]
        is_read, indexes = self._cached(pools, code[at + 1] | code[at + 2].astype(np.int64) << 8)
        missed = np.append(rows[~pieces.is_read], callers[~(is_read & self.is_read[pools])])
        return self._named(callers, pools, indexes), missed

    def calls_of(self, classes: list[InstanceKlass]) -> tuple[Calls, bool]:
        """All that their pools name, and whether that could all be read.

        A redefined class keeps the entries of its old versions.
        """
        addresses: list[int] = []
        indexes: list[int] = []
        is_whole = True
        for klass in classes:
            try:
                pool = klass.constants
                indexes += [at for at, tag in enumerate(pool.tags) if tag in _METHOD_TAGS]
                addresses += [pool.address] * (len(indexes) - len(addresses))
            except Damaged:
                is_whole = False
        pools, is_known = positions(self.addresses, column_of(addresses))
        calls = self._named(np.full(len(pools), -1), pools, column_of(indexes))
        return calls, is_whole and bool((is_known & self.is_read[pools]).all())

    def _cached(self, pools: Column, operands: Column) -> tuple[Mask, Column]:
        """The index in its pool of each cache entry; 0 if there is no such entry."""
        vm, caches = self._vm, self._caches
        is_apart = ConstantPoolCache.has(vm, ConstantPoolCache.method_entries)
        field = ConstantPoolCache.method_entries if is_apart else ConstantPoolCache.length
        is_read, (counts,) = checked_columns(vm.target, caches, cells(vm, ConstantPoolCache, field))
        is_read |= caches == 0
        if is_apart:
            arrays = counts
            has_length, (counts,) = checked_columns(vm.target, arrays, [(0, "i")])
            is_read &= has_length | (arrays == 0)
            firsts = arrays + 8 + MethodEntry.offset_of(vm, MethodEntry.pool_index)
        else:
            firsts = caches + ConstantPoolCache.sizeof(vm)
            firsts += CacheEntry.offset_of(vm, CacheEntry.indices)
        stride = (MethodEntry if is_apart else CacheEntry).sizeof(vm)
        exists = operands < counts[pools]
        entries = ScatteredPieces(vm.target, (firsts[pools] + stride * operands) * exists, 2)
        return is_read[pools] & (entries.is_read | ~exists), entries.column(0, "H")

    def _named(self, callers: Column, pools: Column, indexes: Column) -> Calls:
        def low(slots: Column) -> Column:
            return self.slots(pools, slots & 0xFFFF)

        members = low(indexes)
        holders, pairs = low(members), low(members >> 16)
        if ConstantPool.has(self._vm, ConstantPool.resolved_klasses):
            holders = low(holders >> 16)
        else:  # an odd slot is a name, and an even one is a class
            is_name = holders & 1
            (names,) = columns(self._vm, Klass, holders * (1 - is_name), Klass.symbol)
            holders = np.where(is_name, holders - 1, names)
        # What only looked like a call names another kind of entry, and so no method.
        rows = np.flatnonzero((indexes != 0) & (holders != 0))
        return Calls(*(it[rows] for it in (callers, holders, low(pairs), low(pairs >> 16))))
