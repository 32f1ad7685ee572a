"""The methods that compiled code may have inlined without a trace.

A callee with no call, trap or safepoint leaves nothing in the nmethod. So every small method that
the known inlinees call is suspect, and so is what that one calls in turn.
"""

import re
from collections.abc import Iterable
from contextlib import suppress

from sa.errors import Damaged
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_ABSTRACT
from sa.oops.constant_pool import CacheEntry, ConstantPool, MethodEntry
from sa.oops.klass import InstanceKlass
from sa.oops.loaders import loaded_classes
from sa.oops.method import ConstMethod, Method
from sa.oops.method_data import MethodData
from sa.oops.method_names import name_rows
from sa.oops.symbol import symbol_texts
from sa.target.memory import WORD

# The four invokes, and the VM's own for final methods. An operand byte that looks like one only
# adds a suspect.
_CALL = re.compile(rb"[\xb6-\xb9\xe3](?=(..))", re.DOTALL)
_MAX_SIZE = 325  # bytes of bytecode; C2's usual limit for a hot callee
_MAX_DEPTH = 16

Name = tuple[str | None, str | None]  # and signature


class SilentInlinees:
    def __init__(self, vm: HotSpot, roots: set[int], metadata: set[int]) -> None:
        """`roots` are compiled methods, and `metadata` is what their nmethods name."""
        self._vm = vm
        self.methods: set[int] = set()  # by address
        self._virtual_slots: list[tuple[int, int]] = []  # pool and index of each virtual call
        self._pools: dict[int, tuple[int, int]] = {}
        self._seen_entries: set[int] = set()
        # The archived classes' methods have a C++ vtable of their own.
        some = InstanceKlass(vm, vm.well_known_class("Object")).method_addresses[:1]
        self._vtables = set(self._words([*some, *roots]))
        self.names: set[Name] = set()  # of the calls with no fixed target
        self._classes = {klass.address: klass for klass in loaded_classes(vm)} if roots else {}
        self._candidates: dict[Name, list[int]] = {}  # what receivers have run, by name
        self._add_receivers(metadata)
        found, limit = self._methods_among(metadata | roots), 0xFFFF
        for _ in range(_MAX_DEPTH):
            if not found:
                break
            self._add_receivers(self._met_classes(found))
            callees = self._callees(found, limit)
            self.names |= self._virtual_names()
            for name in self.names & self._candidates.keys():
                callees.update(self._candidates.pop(name))
            found, limit = callees - self.methods - metadata, _MAX_SIZE
            self.methods |= found
        del self._classes, self._candidates, self._seen_entries  # they are large

    def _met_classes(self, methods: set[int]) -> set[int]:
        """Those, not yet taken, that the profiles of these methods name."""
        met: set[int] = set()
        for row in Method.rows(self._vm, methods, Method.data):
            if row and row[0]:
                with suppress(Damaged):
                    met |= self._classes.keys() & MethodData(self._vm, row[0]).cells
        return met

    def _add_receivers(self, words: set[int]) -> None:
        """Each class is taken once, with its superclasses."""
        methods: list[int] = []
        for address in words & self._classes.keys():
            while klass := self._classes.pop(address, None):
                with suppress(Damaged):
                    methods += klass.method_addresses
                address = klass.super_address
        rows = Method.rows(self._vm, methods, Method.counters)
        ran = [at for at, row in zip(methods, rows, strict=True) if row and row[0]]
        for address, row in zip(ran, name_rows(self._vm, ran), strict=True):
            self._candidates.setdefault(row[1:], []).append(address)

    def _words(self, addresses: Iterable[int]) -> list[int]:
        return [row[0] if row else 0 for row in self._vm.target.unpack_each(WORD, addresses)]

    def _methods_among(self, addresses: set[int]) -> set[int]:
        # A virtual call keeps a small index where the others keep their Method.
        large = [address for address in addresses if address > 0xFFFF]
        vtables = self._words(large)
        return {
            at for at, kind in zip(large, vtables, strict=True) if kind and kind in self._vtables
        }

    def _callees(self, methods: set[int], size_limit: int) -> set[int]:
        vm = self._vm
        consts = [row[0] for row in Method.rows(vm, methods, Method.const) if row]
        rows = ConstMethod.rows(vm, consts, ConstMethod.constants, ConstMethod.code_size)
        header, entries = ConstMethod.sizeof(vm), {}
        is_split = "ResolvedMethodEntry" in vm.types
        stride = (MethodEntry if is_split else CacheEntry).sizeof(vm)
        for const, row in zip(consts, rows, strict=True):
            if row and 0 < row[1] <= size_limit:
                with suppress(Damaged):  # it was unloaded meanwhile, or has no calls
                    for operand in _CALL.findall(vm.target.read(const + header, row[1])):
                        first, count = self._entries_of(row[0])
                        if (index := operand[0] | operand[1] << 8) < count:
                            entries[first + index * stride] = row[0]
        new = [address for address in entries if address not in self._seen_entries]
        self._seen_entries.update(new)
        if is_split:
            calls = MethodEntry.rows(vm, new, MethodEntry.pool_index, MethodEntry.method)
        else:
            calls = CacheEntry.rows(vm, new, CacheEntry.indices, CacheEntry.f1, CacheEntry.f2)
        callees = self._methods_among({word for call in calls if call for word in call[1:]})
        abstract = {
            at
            for at, row in zip(callees, Method.rows(vm, callees, Method.access_flags), strict=True)
            if row and row[0] & ACC_ABSTRACT
        }
        fixed = callees - abstract
        self._virtual_slots += [
            (entries[address], call[0] & 0xFFFF)
            for address, call in zip(new, calls, strict=True)
            if call and fixed.isdisjoint(call[1:])
        ]
        return fixed

    def _entries_of(self, pool: int) -> tuple[int, int]:
        """The address and the number of the cache entries that calls index."""
        if pool not in self._pools:
            cache = ConstantPool(self._vm, pool).cache
            if cache is None:
                raise Damaged("a compiled method's class is not linked")
            self._pools[pool] = cache.table("method")[1:]
        return self._pools[pool]

    def _virtual_names(self) -> set[Name]:
        header = ConstantPool.sizeof(self._vm)
        slots = [pool + header for pool, _ in self._virtual_slots]
        indexes = [index for _, index in self._virtual_slots]
        self._virtual_slots.clear()

        def follow(indexes: Iterable[int]) -> list[int]:
            return self._words(at + 8 * (i & 0xFFFF) for at, i in zip(slots, indexes, strict=True))

        names_and_types = follow(member >> 16 for member in follow(indexes))
        names, signatures = follow(names_and_types), follow(pair >> 16 for pair in names_and_types)
        text = symbol_texts(self._vm, [*names, *signatures]).get
        return set(zip(map(text, names), map(text, signatures), strict=True))
