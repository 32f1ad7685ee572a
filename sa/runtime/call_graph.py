"""Which methods a method's bytecodes can reach, going by the names in its constant pool.

Compilers look a callee up by its name, so they inline calls that the interpreter never resolved.
Every name here is the address of its Symbol, and classes of one name count as one.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.hotspot.containers import metadata_array
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool, Tag
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import ConstMethod
from sa.target.memory import WORD

# The four invokes, and the VM's own for final methods. An operand byte that looks like one only
# adds a call.
_CALL = re.compile(rb"[\xb6-\xb9\xe3](?=(..))", re.DOTALL)
_METHOD_TAGS = (Tag.METHODREF, Tag.INTERFACE_METHODREF)

Entry = tuple[int, int]  # the address of a constant pool, and an index in it


class Selector(NamedTuple):
    name: int
    signature: int


class CallReader:
    """Gives each constant pool entry once, however many methods use it."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._header = ConstantPool.sizeof(vm)
        self._pool_indexes: dict[int, tuple[int, ...]] = {}  # by pool, then by index in its cache
        self._given: set[Entry] = set()
        self.has_missed = False  # some method's calls could not be read

    def calls_in(self, consts: list[int]) -> list[Entry]:
        """The new entries that these ConstMethods call."""
        vm, header = self._vm, ConstMethod.sizeof(self._vm)
        rows = ConstMethod.rows(vm, consts, ConstMethod.constants, ConstMethod.code_size)
        entries: set[Entry] = set()
        for const, row in zip(consts, rows, strict=True):
            pool, size = row or (0, 0)
            try:
                if size > 3 and (operands := _CALL.findall(vm.target.read(const + header, size))):
                    indexes = self._pool_indexes.get(pool) or self._read_cache(pool)
                    cached = memoryview(b"".join(operands)).cast("H")
                    entries.update([(pool, indexes[at]) for at in cached if at < len(indexes)])
            except Damaged:
                self.has_missed |= not vm.target.is_live  # in a live VM, it was unloaded meanwhile
        return self._new(entries)

    def all_calls_of(self, classes: Iterable[InstanceKlass]) -> list[Entry]:
        """The new entries that name a method. A redefined class keeps those of its old versions."""
        entries: set[Entry] = set()
        for klass in classes:
            with suppress(Damaged):
                pool = klass.constants
                tags = enumerate(pool.tags)
                entries.update((pool.address, at) for at, tag in tags if tag in _METHOD_TAGS)
        return self._new(entries)

    def selectors(self, calls: list[Entry]) -> list[Selector]:
        pools = [pool for pool, _ in calls]
        members = self.slots(pools, (index for _, index in calls))
        pairs = self.slots(pools, (member >> 16 for member in members))
        return self.selectors_at(pools, pairs, [pair >> 16 for pair in pairs])

    def selectors_at(
        self, pools: list[int], names: list[int], signatures: list[int]
    ) -> list[Selector]:
        symbols = self.slots(pools * 2, names + signatures)
        return [tuple.__new__(Selector, it) for it in zip(symbols, symbols[len(pools) :])]  # noqa: B905

    def class_names(self, calls: list[Entry]) -> list[int]:
        vm, pools = self._vm, [pool for pool, _ in calls]
        slots = self.slots(pools, self.slots(pools, (index for _, index in calls)))
        if ConstantPool.has(vm, ConstantPool.resolved_klasses):
            return self.slots(pools, (slot >> 16 for slot in slots))
        # An odd slot is a name, and an even one is a class.
        rows = Klass.rows(vm, [0 if slot & 1 else slot for slot in slots], Klass.symbol)
        return [row[0] if row else slot - 1 for slot, row in zip(slots, rows, strict=True)]

    def slots(self, pools: list[int], indexes: Iterable[int]) -> list[int]:
        """Only the low 16 bits of each index count."""
        header = self._header
        places = [p + header + 8 * (i & 0xFFFF) for p, i in zip(pools, indexes, strict=True)]
        return [row[0] if row else 0 for row in self._vm.target.unpack_each(WORD, places)]

    def _new(self, entries: set[Entry]) -> list[Entry]:
        entries -= self._given
        self._given |= entries
        return sorted(entries)

    def _read_cache(self, pool: int) -> tuple[int, ...]:
        cache = ConstantPool(self._vm, pool).cache
        indexes = self._pool_indexes[pool] = cache.pool_indexes("method") if cache else ()
        return indexes


class Hierarchy:
    """Which classes may supply the method that a call names."""

    def __init__(self, vm: HotSpot, classes: list[InstanceKlass]) -> None:
        names = {klass.address: klass.raw(Klass.symbol) for klass in classes}
        self._parents: dict[int, set[int]] = {}
        self._children: dict[int, set[int]] = {}
        self._ancestors: dict[int, set[int]] = {}
        self._families: dict[int, set[int]] = {}
        arrays: dict[int, tuple[int, ...]] = {}  # most classes share the empty one
        for klass in classes:
            name, array = names[klass.address], klass.interfaces_array
            if array not in arrays:
                with suppress(Damaged):
                    arrays[array] = metadata_array(vm, array, limit=0xFFFF)
            for parent in filter(
                None, map(names.get, (klass.super_address, *arrays.get(array, ())))
            ):
                self._parents.setdefault(name, set()).add(parent)
                self._children.setdefault(parent, set()).add(name)

    def ancestors(self, name: int) -> set[int]:
        """Itself too. A static, private or special call finds its method among these."""
        if name not in self._ancestors:
            self._ancestors[name] = _reachable({name}, self._parents)
        return self._ancestors[name]

    def family(self, name: int) -> set[int]:
        """Its subtypes, and all that those inherit from. A virtual call ends among these."""
        if name not in self._families:
            self._families[name] = _reachable(_reachable({name}, self._children), self._parents)
        return self._families[name]


def _reachable(start: set[int], edges: dict[int, set[int]]) -> set[int]:
    seen, front = set(start), start
    while front:
        front = {each for node in front for each in edges.get(node, ())} - seen
        seen |= front
    return seen
