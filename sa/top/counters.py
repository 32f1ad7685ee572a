"""The counters of all methods at one moment, and how they grew since another."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.hotspot.vm import HotSpot
from sa.oops.method import Method, MethodCounters
from sa.oops.method_data import MethodData
from sa.oops.training import training_run
from sa.runtime.invocation_counter import counter_bits, keeps_calls_apart
from sa.target.columns import Column, positions
from sa.types.columns import columns

_IN_PROFILE = MethodData.invocation_counter, MethodData.backedge_counter, MethodData.decompiles


class Growth(NamedTuple):
    calls: Column
    loops: Column
    decompiles: Column
    was_cut: NDArray[np.bool_]  # a counter fell, so its growth is unknown


class Counters:
    """Each column has a row for each method. A count is MethodCounters plus MethodData."""

    def __init__(self, vm: HotSpot, methods: Column) -> None:
        self.methods = methods
        self._training = training_run(vm)
        fields = (Method.const, Method.counters, Method.data, Method.code_address)
        self._consts, counters, profiles, self.code = columns(vm, Method, methods, *fields)
        untiered = keeps_calls_apart(vm)
        calls, loops = columns(
            vm,
            MethodCounters,
            counters,
            MethodCounters.interpreter_invocation_count
            if untiered
            else MethodCounters.invocation_counter,
            MethodCounters.backedge_counter,
        )
        owners, *profiled = columns(
            vm,
            MethodData,
            profiles,
            MethodData.method_address,
            *_IN_PROFILE,
        )
        self._profiles = profiles
        self._shift = shift = counter_bits(vm).shift
        self._cells = np.stack([calls, loops, *(each * (owners == methods) for each in profiled)])
        self._cells[int(untiered) : 4] >>= shift

    def since(self, before: "Counters") -> Growth:
        at, is_known = positions(before.methods, self.methods)
        is_known &= before._consts[at] == self._consts  # else another method took its place
        change = self._cells - before._cells[:, at] * is_known
        span, profiles = self._training.span, self._profiles
        is_new = ~is_known | (before._profiles[at] != profiles)
        for index in np.flatnonzero(is_new & (span.start <= profiles) & (profiles < span.stop)):
            change[2:, index] = self._less_training(int(profiles[index]), change[2:, index])
        calls, loops, more_calls, more_loops, decompiles = np.maximum(change, 0)
        was_cut = change[:4].min(axis=0) < 0
        return Growth(calls + more_calls, loops + more_loops, decompiles, was_cut)

    def _less_training(self, profile: int, counts: Column) -> Column:
        """For a profile that came from an AOT cache in this interval. -1 is for what is unknown."""
        if (trained := self._training.counters(profile, *_IN_PROFILE)) is None:
            return np.full_like(counts, -1)
        calls, loops, decompiles = trained
        return counts - np.array([calls >> self._shift, loops >> self._shift, decompiles], np.int64)

    def gone_since(self, before: "Counters") -> list[int]:
        """The addresses at which a method of `before` no longer is."""
        at, is_there = positions(self.methods, before.methods)
        gone: list[int] = before.methods[~is_there | (self._consts[at] != before._consts)].tolist()
        return gone
