"""Decoding the profiles of many methods together, or of one in the same way."""

from itertools import compress

import numpy as np

from sa.errors import Damaged
from sa.hotspot.layouts.profiles import trap_bits
from sa.hotspot.vm import HotSpot
from sa.oops.bodies import NO_LINE, BodyHeads
from sa.oops.bytecodes import NAMES
from sa.oops.method import Method
from sa.oops.method_data import Kind, MethodData
from sa.oops.training import training_run
from sa.profiles.batch import ProfileBatch, ProfileHeads, batches
from sa.profiles.classes import SeenClasses
from sa.profiles.objects import Objects, optional, results
from sa.profiles.profile import MethodProfile
from sa.profiles.records import HANDLER, Records, paired_records
from sa.profiles.site_columns import SiteColumns
from sa.profiles.training import Inherited, own_profile, subtract_training
from sa.profiles.traps import TrapState, method_traps, reasons
from sa.runtime.counts import MethodCounts, counter_bits
from sa.target.columns import ScatteredPieces, column_of
from sa.types.columns import cells, checked_columns

_NO_CACHE = (
    "this run's counts cannot be told from a training run's without the file of the AOT cache"
)


def profile_addresses(vm: HotSpot, methods: list[int]) -> list[int]:
    """0 for none. For a method that cannot be read, 1 is an address that will be found damaged."""
    is_read, (profiles,) = checked_columns(
        vm.target, column_of(methods), cells(vm, Method, Method.data)
    )
    return list(np.where(is_read, profiles, 1).tolist())


def decode_profiles(vm: HotSpot, methods: list[MethodCounts]) -> list[MethodProfile | Damaged]:
    """One for each method. A call costs as much as a hundred methods, so give them all at once."""
    found = _decode(vm, methods)
    if vm.target.is_live:  # a profile may have been cleaned meanwhile
        again = [at for at, it in enumerate(found) if isinstance(it, MethodProfile) and it.lost]
        for at, profile in zip(again, _decode(vm, [methods[at] for at in again]), strict=True):
            found[at] = profile
    return found


def _decode(vm: HotSpot, methods: list[MethodCounts]) -> list[MethodProfile | Damaged]:
    if not methods:
        return []
    addresses = column_of([each.method.address for each in methods])
    wanted = cells(vm, Method, Method.const, Method.data)
    is_read, (consts, profiles) = checked_columns(vm.target, addresses, wanted)
    is_profiled = (profiles != 0) | ~is_read  # a batch reports the unreadable
    heads = ProfileHeads.read(vm, profiles[is_profiled])
    body_heads = BodyHeads.read(vm, addresses[is_profiled], consts[is_profiled])
    profiled, classes = list(compress(methods, is_profiled.tolist())), SeenClasses(vm)
    found: list[MethodProfile | Damaged] = []
    for batch in batches(vm, heads, body_heads):
        own = profiled[len(found) : len(found) + len(batch.ends)]
        found += _BatchDecoder(batch, classes).profiles(own)
    decoded = iter(found)
    return [
        next(decoded) if has_one else MethodProfile(counts.method, counts)
        for counts, has_one in zip(methods, is_profiled.tolist(), strict=True)
    ]


class _BatchDecoder:
    """What most profiles have is done in columns. The few that have more get it one by one."""

    def __init__(self, batch: ProfileBatch, classes: SeenClasses) -> None:
        self._vm = vm = batch.vm
        self._batch = batch
        self._classes = classes
        # After the cells, since the VM counts a trap before it marks the place.
        self._histogram_size = size = reasons(vm).histogram_size
        starts = batch.heads.address + MethodData.offset_of(vm, MethodData.trap_histogram_address)
        histograms = ScatteredPieces(vm.target, starts * batch.is_read, size)
        self._is_read = histograms.is_read
        self._histograms = np.frombuffer(histograms.side_by_side(size), np.uint8).reshape(-1, size)
        self._more = {owner: batch.profile(owner) for owner in batch.with_more_records()}
        self._trained: dict[int, Inherited | Damaged | None] = {}

    def profiles(self, methods: list[MethodCounts]) -> list[MethodProfile | Damaged]:
        batch, heads = self._batch, self._batch.heads
        self._subtract_training()
        records = paired_records(batch, self._more)
        lines = self._lines(records)
        calls = heads.invocation_counter >> counter_bits(self._vm).shift
        profiles = list(
            results(
                MethodProfile,
                method=[each.method for each in methods],
                counts=methods,
                is_profiled=True,
                profiled_calls=optional(calls, calls != 0),  # without tiers, old VMs keep none
                sites=SiteColumns(batch, records, lines, self._classes).by_owner(),
                decompiles=heads.decompiles,
                recompiles=heads.recompiles,
            )
        )
        for owner, data in self._more.items():
            profiles[owner] = self._with_parameters(profiles[owner], owner, data)
        states = self._trap_states(records, lines)
        for owner in {*states, *np.flatnonzero(self._histograms.any(axis=1)).tolist()}:
            profiles[owner] = self._with_traps(profiles[owner], owner, states.get(owner, []))
        for owner, lost in batch.lost.items():
            if lost:
                profiles[owner] = profiles[owner]._replace(lost=tuple(lost))
        found: list[MethodProfile | Damaged] = [*profiles]
        for owner, inherited in self._trained.items():
            found[owner] = _without_training(profiles[owner], inherited)
        for owner in np.flatnonzero(~self._is_read).tolist():
            found[owner] = _why_unreadable(Method(self._vm, methods[owner].address))
        return found

    def _subtract_training(self) -> None:
        batch, heads, span = self._batch, self._batch.heads, training_run(self._vm).span
        is_trained = (heads.address >= span.start) & (heads.address < span.stop) & self._is_read
        for owner in np.flatnonzero(is_trained).tolist():
            data = self._more.get(owner) or batch.profile(owner)
            try:
                self._trained[owner] = inherited = subtract_training(data)
            except Damaged as error:
                self._trained[owner], inherited = error, None
            if inherited:
                batch.cells.view(np.uint64)[batch.firsts[owner] : batch.ends[owner]] = data.cells
                heads.invocation_counter[owner] = data.invocation_counter
                heads.decompiles[owner] = data.decompiles
                heads.recompiles[owner] = data.overflow_recompiles
                before = np.frombuffer(inherited.trap_histogram, np.uint8, self._histogram_size)
                self._histograms[owner] -= np.minimum(self._histograms[owner], before)

    def _lines(self, records: Records) -> Objects:
        lines, endless = self._batch.bodies.lines(records.owner, records.bci)
        for owner in endless:
            self._batch.lose(owner, "the lines are missing: its line table has no end")
        return optional(lines, lines != NO_LINE)

    def _with_parameters(
        self, profile: MethodProfile, owner: int, data: MethodData
    ) -> MethodProfile:
        try:
            types = self._classes.types(data.cells, data.parameters) if data.parameters else ()
            info = data.argument_info
        except Damaged as error:
            what = f"the records of parameters and handlers are missing: {error.cause}"
            if what not in self._batch.lost.get(owner, ()):
                self._batch.lose(owner, what)
            return profile
        masks = data.cells[info.start + 2 : info.end] if info else ()
        if not (types or any(masks)):
            return profile
        modified = tuple(compress(range(len(masks)), masks))
        return profile._replace(parameters=types, modified_arguments=modified)

    def _trap_states(self, records: Records, lines: Objects) -> dict[int, list[TrapState]]:
        """By owner."""
        shift, many = trap_bits(self._vm)
        states = records.header >> shift & 2 * many + 1
        rows = np.flatnonzero(states * (records.kind != HANDLER))
        marked = records.take(rows)
        found = results(
            TrapState,
            bci=marked.bci,
            # A JVMCI compiler books an inlinee's trap here too, with the inlinee's bci.
            line=None if self._vm.flags.get("UseJVMCICompiler") else lines[rows],
            bytecode=[NAMES[opcode] for opcode in marked.opcode.tolist()],
            is_speculative=marked.kind == Kind.SPECULATIVE_TRAP,
            bits=states[rows],
        )
        by_owner: dict[int, list[TrapState]] = {}
        for owner, state in zip(marked.owner.tolist(), found, strict=True):
            by_owner.setdefault(owner, []).append(state)
        return by_owner

    def _with_traps(
        self, profile: MethodProfile, owner: int, states: list[TrapState]
    ) -> MethodProfile:
        counts = reasons(self._vm).counts(self._histograms[owner].tobytes())
        traps = method_traps(self._vm, states, counts, self._batch.lost.setdefault(owner, []))
        by_frequency = sorted(counts.items(), key=lambda item: -item[1])
        return profile._replace(traps=tuple(traps), trap_counts=tuple(by_frequency))


def _without_training(
    profile: MethodProfile, inherited: Inherited | Damaged | None
) -> MethodProfile | Damaged:
    if inherited is None:
        return MethodProfile(
            profile.method, profile.counts, True, lost=(_NO_CACHE,), is_trained=True
        )
    return inherited if isinstance(inherited, Damaged) else own_profile(profile, inherited)


def _why_unreadable(method: Method) -> Damaged:
    try:
        _ = method.data and method.data.cells, method.bytecodes
    except Damaged as error:
        return error
    return Damaged("its profile cannot be read")
