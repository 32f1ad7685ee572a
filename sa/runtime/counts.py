"""How often each method was called, looped and threw, and whether that is the whole truth."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import NamedTuple

from sa.code.blob import NORMAL_ENTRY, NMethod
from sa.code.cache import nmethods
from sa.errors import Damaged, incomplete
from sa.hotspot.layouts.encodings import OLD_COUNT_SHIFT
from sa.hotspot.tiers import PROFILING_TIER, UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_ABSTRACT, ACC_NATIVE
from sa.oops.method import Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.search import MethodName, read_methods
from sa.runtime.inlined import SilentInlinees
from sa.schema import json_form
from sa.target.memory import Row
from sa.types import per_vm

_THROWOUT_LIMIT = 65534  # where the VM stops counting

Version = tuple[int, int, int]  # of compiled code: its tier, its size and its method
_NO_CODE: Version = 0, 0, 0


@json_form(is_throwout_lower_bound="throwouts_lower_bound")
class MethodCounts(NamedTuple):
    """A method and its counts at the moment of reading."""

    method: MethodName
    invocation_count: int
    backedge_count: int
    throwout_count: int | None  # None in a VM built without C2, which does not count them
    tier: int  # of its best code in use, OSR included; 0 if it has none
    code_size: int  # bytes of that code
    is_lower_bound: bool  # some calls or loops ran where nothing counts them
    is_throwout_lower_bound: bool  # only the interpreter counts throwouts

    def __str__(self) -> str:
        return str(self.method)

    @property
    def class_name(self) -> str:
        return self.method.class_name

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def signature(self) -> str:
        return self.method.signature

    @property
    def address(self) -> int:
        return self.method.address


def heat(counts: MethodCounts) -> int:
    return counts.invocation_count + counts.backedge_count


class CounterBits(NamedTuple):
    """The flags below the count in an InvocationCounter."""

    shift: int
    carry: int  # set once the counter has overflowed, or was cut back


@per_vm
def counter_bits(vm: HotSpot) -> CounterBits:
    shift = vm.types.constants.get("InvocationCounter::count_shift", OLD_COUNT_SHIFT)
    if not 0 < shift < 8:
        raise Damaged(f"the VM's table gives counters {shift} flag bits")
    return CounterBits(shift, 1 << shift - 1)


@per_vm
def keeps_calls_apart(vm: HotSpot) -> bool:
    """Without tiers, older VMs overwrite the invocation counter and keep the true count apart."""
    return bool(
        not vm.flags.get("TieredCompilation")
        and vm.flags.get("ProfileInterpreter")
        and MethodCounters.has(vm, MethodCounters.interpreter_invocation_count)
    )


class CompiledCode:
    """What the code cache says about methods. Every set holds addresses of methods."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._roots: set[int] = set()  # compiled at a tier that counts nothing
        self.versions: dict[int, Version] = {}  # by the address of the nmethod
        self.best_osr: dict[int, Version] = {}
        self.unprofiled: set[int] = set()  # compiled or inlined at a tier that needs no profile
        self.uncounted: set[int] = set()  # the same, at a tier that counts nothing
        found = nmethods(vm)
        addresses = [each.address for each in found]
        rows = NMethod.rows(vm, addresses, NMethod.tier, NMethod.method, NMethod.entry_bci)
        for nmethod, row, size in zip(found, rows, NMethod.code_sizes(vm, addresses), strict=True):
            try:
                if row is None or size is None:
                    raise Damaged("its header cannot be read")
                tier, method, entry_bci = row
                version = self.versions[nmethod.address] = tier, size, method
                if entry_bci != NORMAL_ENTRY and nmethod.state == "in_use":
                    self.best_osr[method] = max(self.best_osr.get(method, version), version)
                if tier != PROFILING_TIER:
                    members = (method,) if nmethod.state == "dead" else (method, *nmethod.metadata)
                    self.unprofiled.update(members)
                    if tier in UNCOUNTED_TIERS:
                        self.uncounted.update(members)
                        self._roots.add(method)
            except Damaged as error:
                if not vm.target.is_live:  # in a live VM, the code was freed meanwhile
                    incomplete(f"the nmethod at {nmethod.address:#x} is missing: {error.cause}")

    @cached_property
    def silent(self) -> SilentInlinees:
        """It takes longer than all the rest, and a hot method is known to be uncounted without."""
        return SilentInlinees(self._vm, self._roots, self.uncounted)


@contextmanager
def one_look_at_the_code(vm: HotSpot) -> Iterator[None]:
    """For several queries in a row, each of which would read the whole code cache."""
    vm.memo[CompiledCode] = cache(CompiledCode)
    try:
        yield
    finally:
        del vm.memo[CompiledCode]


def method_counts(vm: HotSpot, pattern: str | None = None) -> list[MethodCounts]:
    """Hottest first: by calls plus loop iterations."""
    reader = CountReader(vm)
    counts = read_methods(vm, pattern, reader.read)
    counts.sort(key=heat, reverse=True)
    return counts


class CountReader:
    """Reads the counts of many methods at once. They are in MethodCounters plus MethodData."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._code: CompiledCode = vm.memo.get(CompiledCode, CompiledCode)(vm)
        self._bits = counter_bits(vm)
        self._is_untiered = keeps_calls_apart(vm)
        # Without a compiler nothing counts. Tier 1 alone inlines whatever is small, run or not.
        is_counting = vm.flags.get("UseCompiler") or vm.flags.get("CountCompiledCalls")
        self._is_never_sure = not is_counting or vm.flags.get("TieredStopAtLevel") == 1
        self._has_throwouts = MethodCounters.has(vm, MethodCounters.throwout_count)
        self._never_run = (0, 0, 0 if self._has_throwouts else None, 0, 0, False, False)

    def read(self, methods: list[MethodName]) -> list[MethodCounts | Damaged | None]:
        vm = self._vm
        fields = (Method.data, Method.counters, Method.access_flags, Method.intrinsic_id)
        rows = Method.rows(vm, [each.address for each in methods], *fields, Method.code_address)
        sound = [row or (0, 0, 0, 0, 0) for row in rows]
        profiles = MethodData.rows(
            vm,
            [row[0] for row in sound],
            MethodData.method_address,
            MethodData.decompiles,
            MethodData.invocation_counter,
            MethodData.backedge_counter,
        )
        counters = MethodCounters.rows(
            vm,
            [row[1] for row in sound],
            MethodCounters.invocation_counter,
            MethodCounters.backedge_counter,
            MethodCounters.throwout_count
            if self._has_throwouts
            else MethodCounters.backedge_counter,
            MethodCounters.interpreter_invocation_count
            if self._is_untiered
            else MethodCounters.invocation_counter,
        )
        return list(map(self._combine, methods, rows, counters, profiles))

    def _combine(
        self, method: MethodName, row: Row | None, counters: Row | None, profile: Row | None
    ) -> MethodCounts | Damaged:
        if row is None or (row[0] and profile is None) or (row[1] and counters is None):
            return Damaged("its counters cannot be read")
        _, _, access, intrinsic, code = row
        address, compiled = method.address, self._code
        if not (
            counters
            or profile
            or code
            or intrinsic
            or self._is_never_sure
            or address in compiled.unprofiled
            or address in compiled.silent.methods
        ):
            return tuple.__new__(MethodCounts, (method, *self._never_run))  # as most methods are
        shift, carry = self._bits
        calls = loops = throwouts = 0
        # The VM runs some intrinsics, and the wrappers of native methods, without counting.
        uncounted = intrinsic or address in compiled.uncounted or (code and access & ACC_NATIVE)
        if counters:
            calls, loops, throwouts = counters[0] >> shift, counters[1] >> shift, counters[2]
            uncounted = uncounted or (counters[0] | counters[1]) & carry
            if self._is_untiered:
                calls = counters[3]
                if counters[1] & carry and loops == 1:  # a compilation raises 0 to 1
                    loops = 0
        if profile:
            if profile[0] != address:
                return Damaged("its profile belongs to another method")
            calls += profile[2] >> shift
            loops += profile[3] >> shift
            uncounted = uncounted or profile[1] or (profile[2] | profile[3]) & carry
        if not uncounted:
            silent = compiled.silent
            uncounted = address in silent.methods or (calls and method[1:3] in silent.names)
        tier, size, _ = compiled.best_osr.get(address, _NO_CODE)
        if code and (entered := self._version_at(code, address))[0] >= tier:
            tier, size, _ = entered
        is_lower_bound = bool(
            (uncounted or tier in UNCOUNTED_TIERS or self._is_never_sure)
            and not access & ACC_ABSTRACT
        )
        # Tier 3 code profiles whatever it inlines, so a profile is the trace that it leaves.
        was_compiled = bool(profile) or address in compiled.unprofiled
        return MethodCounts._make(
            (
                method,
                calls,
                loops,
                throwouts if self._has_throwouts else None,
                tier,
                size,
                is_lower_bound,
                is_lower_bound or was_compiled or throwouts >= _THROWOUT_LIMIT,
            )
        )

    def _version_at(self, code: int, method: int) -> Version:
        version = self._code.versions.get(code, _NO_CODE)
        if version[2] != method:  # it was compiled after the code cache was read
            with suppress(Damaged):
                nmethod = NMethod(self._vm, code)
                version = nmethod.tier, nmethod.code_size, nmethod.raw(NMethod.method)
        return version if version[2] == method else _NO_CODE
