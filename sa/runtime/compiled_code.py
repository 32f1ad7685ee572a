"""What the code cache says about methods: their tiers, and where they run without being counted."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import NamedTuple

from sa.code.blob import NORMAL_ENTRY, NMethod
from sa.code.cache import nmethod_addresses
from sa.errors import Damaged, incomplete
from sa.hotspot.layouts.profiles import status_bits
from sa.hotspot.layouts.status import Bit
from sa.hotspot.tiers import C2_TIER, PROFILING_TIER, UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.runtime.policy import compilation_policy


class Version(NamedTuple):
    """One compilation of a method."""

    tier: int
    size: int  # of its code
    method: int
    compile_id: int
    entry_bci: int


NO_CODE = Version(0, 0, 0, 0, NORMAL_ENTRY)


class CompiledCode:
    """One look at the code cache. Every set holds addresses of methods."""

    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self.versions: dict[int, Version] = {}  # by the address of the nmethod
        self.best_osr: dict[int, Version] = {}
        self.osr_tiers: dict[int, set[int]] = {}  # of each method's OSR code, in use or not
        self.at_tier_2: set[int] = set()  # compiled or inlined there
        self.optimized: dict[int, set[int]] = {}  # what each tier 4 nmethod in use names
        self.unprofiled: set[int] = set()  # compiled or inlined at a tier that needs no profile
        self.uncounted: set[int] = set()  # of those, the ones whose calls are not counted there
        self._roots: dict[int, set[int]] = {}  # the methods compiled at each tier but 3
        self._has_dead_code = False
        addresses = nmethod_addresses(vm)
        fields = NMethod.tier, NMethod.method, NMethod.compile_id, NMethod.entry_bci
        rows, sizes = NMethod.rows(vm, addresses, *fields), NMethod.code_sizes(vm, addresses)
        notable = []
        for address, row, size in zip(addresses, rows, sizes, strict=True):
            if row is None or size is None:
                self._lose(address, "its header cannot be read")
                continue
            tier, method, compile_id, entry_bci = row
            version = tuple.__new__(Version, (tier, size, method, compile_id, entry_bci))
            self.versions[address] = version
            if tier != PROFILING_TIER or entry_bci != NORMAL_ENTRY:
                notable.append(address)
        nmethods = NMethod.read_together(vm, notable)
        NMethod.read_metadata(vm, nmethods)
        for nmethod in nmethods:
            try:
                self._add(nmethod, self.versions[nmethod.address])
            except Damaged as error:
                self._lose(nmethod.address, error.cause)

    @cached_property
    def may_have_lost_code(self) -> bool:
        """Freed code leaves a gap in the compile ids, unless it was the newest.

        Then the code that it replaced has gone before it, in a VM that compiles step by step.
        """
        ids = {version.compile_id for version in self.versions.values()}
        has_gaps = self._has_dead_code or max(ids, default=0) != len(ids)
        return has_gaps or not compilation_policy(self._vm).is_stepwise

    def may_have_hidden(self, profiled: list[int]) -> set[int]:
        """Those of these methods with a profile that freed code alone keeps from being exact."""
        if not self.may_have_lost_code or compilation_policy(self._vm).has_only_tier_3:
            return set()
        # An excluded method is barred from both compilers, and is neither compiled nor inlined.
        vm, bits = self._vm, status_bits(self._vm)
        not_c1 = Bit(bits.offset, bits.not_c1).set_in(vm, profiled)
        return set(profiled) - Bit(bits.offset, bits.not_c2).set_in(vm, not_c1)

    @cached_property
    def fully_counted(self) -> set[int]:
        """The methods that no compiled code has run without counting, be it present or freed.

        It takes longer than all the rest, and a hot method is known to be uncounted without it.
        """
        from sa.runtime.uncounted import CodeEvidence, fully_counted_methods

        evidence = CodeEvidence(self._roots, self.uncounted, self.may_have_lost_code)
        return fully_counted_methods(self._vm, evidence)

    def _lose(self, address: int, cause: str) -> None:
        self._has_dead_code = True
        if not self._vm.target.is_live:  # in a live VM, the code was freed meanwhile
            incomplete(f"the nmethod at {address:#x} is missing: {cause}")

    def _add(self, nmethod: NMethod, version: Version) -> None:
        if version.entry_bci != NORMAL_ENTRY:
            method = version.method
            self.osr_tiers.setdefault(method, set()).add(version.tier)
            if nmethod.state == "in_use":
                self.best_osr[method] = max(self.best_osr.get(method, version), version)
        if version.tier != PROFILING_TIER:
            self._add_unprofiled(nmethod, version)

    def _add_unprofiled(self, nmethod: NMethod, version: Version) -> None:
        is_dead = nmethod.state == "dead"
        self._has_dead_code |= is_dead
        members = {version.method} if is_dead else {version.method, *nmethod.metadata}
        self.unprofiled |= members
        if version.tier == 2:
            self.at_tier_2 |= members
        elif version.tier == C2_TIER and nmethod.state == "in_use":
            self.optimized[nmethod.address] = members
        if version.tier:  # not the wrapper of a native method
            self._roots.setdefault(version.tier, set()).add(version.method)
        # Tier 2 counts the calls of the compiled method, but not those of its inlinees.
        is_counted = version.tier and version.tier not in UNCOUNTED_TIERS
        self.uncounted |= members - {version.method} if is_counted else members


def compiled_code(vm: HotSpot) -> CompiledCode:
    """A new look, except inside `one_look_at_the_code`."""
    code: CompiledCode = vm.memo.get(CompiledCode, CompiledCode)(vm)
    return code


@contextmanager
def one_look_at_the_code(vm: HotSpot) -> Iterator[None]:
    """For several queries in a row, each of which would read the whole code cache."""
    if CompiledCode in vm.memo:
        yield
        return
    vm.memo[CompiledCode] = cache(CompiledCode)
    try:
        yield
    finally:
        del vm.memo[CompiledCode]
