"""How often each method was called, looped and threw, and whether that is the whole truth."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import compress
from typing import NamedTuple

from sa.code.blob import NMethod
from sa.errors import Damaged
from sa.hotspot.layouts.profiles import misses_first_backedge
from sa.hotspot.tiers import UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.oops.access import ACC_ABSTRACT, ACC_NATIVE
from sa.oops.loaders import one_look_at_the_classes
from sa.oops.method import Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.method_names import method_names
from sa.oops.search import MethodName, read_methods
from sa.oops.training import training_run
from sa.runtime.backedges import Backedges, Surplus
from sa.runtime.compiled_code import (
    NO_CODE,
    CompiledCode,
    Version,
    compiled_code,
    one_look_at_the_code,
)
from sa.runtime.invocation_counter import counter_bits, keeps_calls_apart
from sa.runtime.policy import compilation_policy, counts_decay
from sa.schema import json_form
from sa.target.memory import Row

__all__ = ["counter_bits", "keeps_calls_apart", "one_look_at_the_code"]

_THROWOUT_LIMIT = 65534  # where the VM stops counting
_UNREADABLE = (1, 1, 0, 0, 0)  # as of a method that has run, so that the damage is told
_PROFILE_COUNTERS = (
    MethodData.invocation_counter,
    MethodData.backedge_counter,
    MethodData.decompiles,
)


@json_form(is_throwout_lower_bound="throwouts_lower_bound")
class MethodCounts(NamedTuple):
    """A method and its counts at the moment of reading."""

    method: MethodName
    invocation_count: int
    backedge_count: int
    throwout_count: int | None  # None in a VM built without C2, which does not count them
    tier: int  # of its best code in use, OSR included; 0 if it has none
    code_size: int  # bytes of that code
    is_lower_bound: bool  # some calls or loops may have run where nothing counts them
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


def method_counts(vm: HotSpot, pattern: str | None = None, examined: int = 0) -> list[MethodCounts]:
    """Hottest first: by calls plus loop iterations. Those after `examined` pass as lower bounds."""
    if pattern is None and not examined:
        import_module("numpy")  # the search will need it, and all reads before that gain from it
    reader = CountReader(vm, is_quick=examined > 0)
    # The search must know each class that the code names, so the look at the code comes first.
    with one_look_at_the_classes(vm):
        counts = read_methods(vm, pattern, reader.read)
        counts.sort(key=heat, reverse=True)
        first = counts[: max(examined, 0)]
        again = CountReader(vm, reader.code).read([each.method for each in first]) if first else []
    if first:
        # A class that has been unloaded or redefined since then keeps its first reading.
        names = method_names(vm, [each.address for each in first])
        first = [
            new if isinstance(new, MethodCounts) and names.get(old.address) == old.method else old
            for old, new in zip(first, again, strict=True)
        ]
        counts[:examined] = sorted(first, key=heat, reverse=True)
    return counts


class _Tally(NamedTuple):
    """What one of a method's two sets of counters holds of this run."""

    calls: int
    loops: int
    has_missed: bool  # it shows by itself that something went uncounted
    trained_loops: int = 0  # of a profile
    throwouts: int = 0  # of the MethodCounters


_NOTHING = _Tally(0, 0, False)


class CountReader:
    """Reads the counts of many methods at once. They are in MethodCounters plus MethodData."""

    def __init__(
        self, vm: HotSpot, code: CompiledCode | None = None, is_quick: bool = False
    ) -> None:
        """A quick one calls every count a lower bound, and so saves the search for exact ones."""
        self._vm = vm
        self.code = code or compiled_code(vm)
        self._hidden: set[int] = set()
        self._surplus = Surplus(vm, self.code)
        self._bits = counter_bits(vm)
        self._training = training_run(vm)
        self._keeps_calls_apart = keeps_calls_apart(vm)
        self._counts_decay = counts_decay(vm)
        self._misses_first_backedge = misses_first_backedge(vm)
        self._is_never_sure = is_quick or compilation_policy(vm).loses_counts
        self._has_throwouts = MethodCounters.has(vm, MethodCounters.throwout_count)

    def read(self, methods: list[MethodName]) -> list[MethodCounts | Damaged | None]:
        addresses, unprofiled = [each.address for each in methods], self.code.unprofiled
        kept = Method.data, Method.counters, Method.intrinsic_id, Method.code_address
        rows = Method.rows(self._vm, addresses, *kept, Method.access_flags)
        sound = [row or _UNREADABLE for row in rows]
        # Most methods have never run, and so have neither counters, nor a profile, nor code.
        has_run = [
            counters or profile or intrinsic or code or at in unprofiled
            for (profile, counters, intrinsic, code, _), at in zip(sound, addresses, strict=True)
        ]
        others = iter(
            self._read_counters([*compress(methods, has_run)], [*compress(rows, has_run)])
        )
        is_exact = () if self._is_never_sure or all(has_run) else self.code.fully_counted
        exact, unsure, new = self._never_run(False), self._never_run(True), tuple.__new__
        return [
            next(others)
            if flag
            else new(
                MethodCounts,
                (method, *(exact if address in is_exact or row[-1] & ACC_ABSTRACT else unsure)),
            )
            for flag, method, address, row in zip(has_run, methods, addresses, sound, strict=True)
        ]

    def _never_run(self, is_lower_bound: bool) -> Row:
        return 0, 0, 0 if self._has_throwouts else None, 0, 0, is_lower_bound, is_lower_bound

    def _read_counters(
        self, methods: list[MethodName], rows: list[Row | None]
    ) -> list[MethodCounts | Damaged]:
        vm, sound = self._vm, [row or (0, 0, 0, 0, 0) for row in rows]
        profiles = MethodData.rows(
            vm, [data for data, _, _, _, _ in sound], MethodData.method_address, *_PROFILE_COUNTERS
        )
        counters = MethodCounters.rows(
            vm,
            [counters for _, counters, _, _, _ in sound],
            MethodCounters.invocation_counter,
            MethodCounters.backedge_counter,
            # A field that this VM lacks or does not keep up is read as one that it has.
            MethodCounters.interpreter_invocation_count
            if self._keeps_calls_apart
            else MethodCounters.invocation_counter,
            MethodCounters.throwout_count
            if self._has_throwouts
            else MethodCounters.backedge_counter,
        )
        if not self._is_never_sure:
            profiled = [each.address for each in compress(methods, profiles)]
            self._hidden = self.code.may_have_hidden(profiled)
        in_counters = cache(self._in_counters)  # most methods have run a few times, and not looped
        tallies = [in_counters(*row) if row else None for row in counters]
        return list(map(self._combine, methods, rows, tallies, profiles))

    def _combine(
        self, method: MethodName, row: Row | None, counters: _Tally | None, profile: Row | None
    ) -> MethodCounts | Damaged:
        if row is None:
            return Damaged("its counters cannot be read")
        profile_address, counters_address, intrinsic, code, access = row
        address, compiled = method.address, self.code
        if (profile_address and not profile) or (counters_address and not counters):
            return Damaged("its counters cannot be read")
        early, late = counters or _NOTHING, _NOTHING
        if profile:
            owner, invocation_counter, backedge_counter, decompiles = profile
            if owner != address:
                return Damaged("its profile belongs to another method")
            late = self._in_profile(
                profile_address, invocation_counter, backedge_counter, decompiles
            )
        surplus = 0
        if profile and (early.loops or late.loops):
            counted = Backedges(early.loops, late.loops, late.trained_loops)
            try:
                surplus = self._surplus.of(address, profile_address, counted)
            except Damaged:
                surplus = early.loops + late.loops
        best = compiled.best_osr.get(address, NO_CODE)
        if code and (entered := self._version_at(code, address)).tier >= best.tier:
            best = entered
        is_lower_bound = not access & ACC_ABSTRACT and bool(
            self._is_never_sure
            or early.has_missed
            or late.has_missed
            or surplus
            or best.tier in UNCOUNTED_TIERS
            # A call would have made the counters, unless the profile was there first.
            or (
                self._misses_first_backedge
                and counters
                and not early.calls
                and (late.loops or not code)
            )
            # The VM runs some intrinsics, and the wrappers of native methods, without counting.
            or intrinsic
            or (code and access & ACC_NATIVE)
            or address in compiled.uncounted
            or address in self._hidden
            or address not in compiled.fully_counted
        )
        # Tier 3 code profiles whatever it inlines, so a profile is the trace that it leaves.
        was_compiled = bool(profile) or address in compiled.unprofiled
        counts = (
            method,
            early.calls + late.calls,
            early.loops + late.loops - surplus,
            early.throwouts if self._has_throwouts else None,
            best.tier,
            best.size,
            is_lower_bound,
            is_lower_bound or was_compiled or early.throwouts >= _THROWOUT_LIMIT,
        )
        return tuple.__new__(MethodCounts, counts)

    def _in_counters(
        self, invocation_counter: int, backedge_counter: int, calls_apart: int, throwouts: int
    ) -> _Tally:
        shift, carry = self._bits
        calls, loops = invocation_counter >> shift, backedge_counter >> shift
        if self._keeps_calls_apart:
            calls = calls_apart
        elif self._counts_decay and loops >= self._vm.flags.number("CompileThreshold") // 2:
            calls = min(calls, 1)  # the VM raises it to have a method with a hot loop compiled
        if loops == 1 and backedge_counter & carry:  # cutting a counter back raises 0 to 1
            loops = 0
        has_missed = (invocation_counter | backedge_counter) & carry != 0
        return _Tally(calls, loops, has_missed, throwouts=throwouts)

    def _in_profile(
        self, address: int, invocation_counter: int, backedge_counter: int, decompiles: int
    ) -> _Tally:
        shift, carry = self._bits
        calls, loops = invocation_counter >> shift, backedge_counter >> shift
        has_overflowed = (invocation_counter | backedge_counter) & carry != 0
        trained_loops = 0
        if address in self._training.span:
            trained = self._training.counters(address, *_PROFILE_COUNTERS)
            if trained is None:
                return _Tally(0, 0, True)
            trained_calls, trained_loops, trained_decompiles = trained
            calls = max(calls - (trained_calls >> shift), 0)
            loops = max(loops - (trained_loops >> shift), 0)
            decompiles -= trained_decompiles
        has_missed = has_overflowed or decompiles != 0
        return tuple.__new__(_Tally, (calls, loops, has_missed, trained_loops >> shift, 0))

    def _version_at(self, code: int, method: int) -> Version:
        version = self.code.versions.get(code, NO_CODE)
        if version.method != method:  # it was compiled after the code cache was read
            with suppress(Damaged):
                it = NMethod(self._vm, code)
                owner = it.raw(NMethod.method)
                version = Version(it.tier, it.code_size, owner, it.compile_id, it.entry_bci)
        return version if version.method == method else NO_CODE
