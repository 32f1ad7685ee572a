"""Which methods a method's bytecodes can reach, going by the names in its constant pool.

Compilers look a callee up by its name, so they inline calls that the interpreter never resolved.
Every name here is the address of its Symbol, and classes of one name count as one.
"""

from typing import NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.oops.klass import InstanceKlass
from sa.oops.method import ConstMethod
from sa.oops.pool_columns import METHOD_TAGS, PoolColumns
from sa.oops.tables import MethodTable
from sa.target.columns import Column, ScatteredPieces, column_of, positions

_FIRST_INVOKE, _INVOKE_FINAL = 0xB6, 0xE3  # the four invokes, and the VM's own for final methods


class Calls(NamedTuple):
    """A row for each call."""

    caller: Column  # its row in the table of methods; -1 for what only a pool names
    holder: Column  # the name of the class
    name: Column
    signature: Column


class Pools(PoolColumns):
    """Many constant pools, and the calls that they name."""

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
        entries = code[at + 1] | code[at + 2].astype(np.int64) << 8
        is_read, indexes = self.cached("method", pools, entries)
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
                indexes += [at for at, tag in enumerate(pool.tags) if tag in METHOD_TAGS]
                addresses += [pool.address] * (len(indexes) - len(addresses))
            except Damaged:
                is_whole = False
        pools, is_known = positions(self.addresses, column_of(addresses))
        calls = self._named(np.full(len(pools), -1), pools, column_of(indexes))
        return calls, is_whole and bool((is_known & self.is_read[pools]).all())

    def _named(self, callers: Column, pools: Column, indexes: Column) -> Calls:
        members = self.members(pools, indexes)
        # What only looked like a call names another kind of entry, and so no method.
        rows = np.flatnonzero((indexes != 0) & (members.holder != 0))
        return Calls(*(it[rows] for it in (callers, *members)))
