"""Which methods a method's bytecodes can reach, going by the names in its constant pool.

Compilers look a callee up by its name, so they inline calls that the interpreter never resolved.
Every name here is the address of its Symbol, and classes of one name count as one.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from sa.errors import Damaged, bounded
from sa.hotspot.containers import metadata_array
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool, Tag
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.method import ConstMethod

# The four invokes, and the VM's own for final methods. An operand byte that looks like one only
# adds a call.
_CALL = re.compile(rb"[\xb6-\xb9\xe3](?=(..))", re.DOTALL)
_METHOD_TAGS = (Tag.METHODREF, Tag.INTERFACE_METHODREF)

# There are tens of thousands of these, so they are plain tuples.
Call = tuple[int, int, int]  # the names of the class and the method, and the signature
Code = tuple[int, int, int]  # the addresses of a ConstMethod and its pool, and its bytecodes' size


class Pools(dict[int, Sequence[int]]):
    """The slots of constant pools, by address. Those of a pool that cannot be read are empty."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._header = ConstantPool.sizeof(vm)
        self._names_classes_by_index = ConstantPool.has(vm, ConstantPool.resolved_klasses)
        self._cached: dict[int, tuple[int, ...]] = {}  # the index in the pool of each cache entry
        self._records: dict[int, ConstantPool] = {}
        self.has_missed = False  # something of a core could not be read

    def read_together(self, pools: Iterable[int]) -> None:
        self._records = {it.address: it for it in ConstantPool.read_together(self._vm, pools)}

    def __missing__(self, pool: int) -> Sequence[int]:
        self[pool] = ()
        try:
            size = 8 * bounded(self._record(pool).length, 0xFFFF, "the length of a constant pool")
            self[pool] = memoryview(self._vm.target.read(pool + self._header, size)).cast("Q")
        except Damaged:
            self._note_miss()
        return self[pool]

    def calls_in(self, methods: Iterable[Code]) -> set[Call]:
        read, header = self._vm.target.read, ConstMethod.sizeof(self._vm)
        by_pool: dict[int, list[bytes]] = {}
        for const, pool, size in methods:
            try:
                if size > 3:
                    by_pool.setdefault(pool, []).append(read(const + header, size))
            except Damaged:
                self._note_miss()
        calls: set[Call] = set()
        for pool, codes in by_pool.items():
            try:
                if operands := set(memoryview(b"".join(_CALL.findall(b"".join(codes)))).cast("H")):
                    indexes = self._cached.get(pool) or self._read_cache(pool)
                    self._add(calls, pool, [indexes[at] for at in operands if at < len(indexes)])
            except Damaged:
                self._note_miss()
        return calls

    def calls_of(self, classes: Iterable[InstanceKlass]) -> set[Call]:
        """All that their pools name. A redefined class keeps the entries of its old versions."""
        calls: set[Call] = set()
        for klass in classes:
            try:
                pool = klass.constants
                indexes = [at for at, tag in enumerate(pool.tags) if tag in _METHOD_TAGS]
                self._add(calls, pool.address, indexes)
            except Damaged:
                self._note_miss()
        return calls

    def _add(self, calls: set[Call], pool: int, indexes: list[int]) -> None:
        slots = self[pool]
        for index in indexes:
            try:
                member = slots[index]
                holder, name_and_type = slots[member & 0xFFFF], slots[member >> 16 & 0xFFFF]
                if self._names_classes_by_index:
                    holder = slots[holder >> 16 & 0xFFFF]
                else:  # an odd slot is a name, and an even one is a class
                    holder = holder - 1 if holder & 1 else Klass(self._vm, holder).raw(Klass.symbol)
                calls.add(
                    (holder, slots[name_and_type & 0xFFFF], slots[name_and_type >> 16 & 0xFFFF])
                )
            except (IndexError, Damaged):
                continue  # what only looked like a call named another kind of entry

    def _record(self, pool: int) -> ConstantPool:
        return self._records.get(pool) or ConstantPool(self._vm, pool)

    def _read_cache(self, pool: int) -> tuple[int, ...]:
        cache = self._record(pool).cache
        indexes = self._cached[pool] = cache.pool_indexes("method") if cache else ()
        return indexes

    def _note_miss(self) -> None:
        """In a live VM, the class was unloaded meanwhile."""
        self.has_missed |= not self._vm.target.is_live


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
