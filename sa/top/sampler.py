"""Time, rates and news of a running VM, interval by interval."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

import numpy as np

from sa.code.blob import NMethod
from sa.errors import BadTarget, TargetGone, Unsupported, notice
from sa.hotspot.tiers import UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.oops.method_names import method_names
from sa.oops.search import MethodName
from sa.sampling.stops import StopMeter
from sa.target.columns import Column
from sa.target.process import Process
from sa.top.classes import MethodSet
from sa.top.code import CodeWatch
from sa.top.counters import Counters, Growth
from sa.top.deopts import DeoptWatch, DiscardWatch
from sa.top.samples import MethodRate, NewCode, Sample
from sa.top.threads import ThreadWatch
from sa.top.times import sampled_time, start_stacks
from sa.types.columns import columns

_BETWEEN_LOOKS = 0.02  # seconds


class Sampler:
    """Each `sample()` covers the time since the one before, or since the sampler was made.

    It samples stacks in the background until it is closed or dropped.
    """

    def __init__(self, vm: HotSpot, rate: int) -> None:
        if not isinstance(vm.target, Process):
            raise BadTarget(
                f"rates need a running process, and {vm.target.name} is a core",
                "`sa methods` shows the counts that it holds.",
            )
        if not vm.flags.get("UseCompiler") and not vm.flags.get("CountCompiledCalls"):
            notice("this VM runs without a compiler (-Xint), so it counts no calls")
        self._vm = vm
        self._methods = MethodSet(vm)
        self._code = CodeWatch(vm)
        self._threads = ThreadWatch(vm, vm.target)
        self._deopts = DeoptWatch(vm)
        self._discards = DiscardWatch(self._code.refresh())
        methods = self._methods.refresh()
        self._names = method_names(vm, methods.tolist())
        self._counters = Counters(vm, methods)
        self._stacks = start_stacks(vm, rate, self) if rate else None
        self._stops = None
        with suppress(Unsupported):  # the collector is not known
            self._stops = StopMeter(vm)
        self._clock = time.monotonic()
        self._threads.refresh(1.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._stacks:
            self._stacks.stop()

    def wait(self, seconds: float) -> None:
        """Better than a sleep: it decodes samples meanwhile, and sees whom safepoints wait for."""
        deadline = time.monotonic() + seconds
        with suppress(TargetGone):  # the next sample says so
            while (left := deadline - time.monotonic()) > 0:
                if self._stacks and not self._stacks.has_exited:
                    self._stacks.run(min(left, _BETWEEN_LOOKS))
                else:
                    time.sleep(min(left, _BETWEEN_LOOKS))
                if self._stops:
                    self._stops.look()

    def sample(self) -> Sample:
        before, self._counters = self._counters, Counters(self._vm, self._methods.refresh())
        started, self._clock = self._clock, time.monotonic()
        seconds = self._clock - started
        threads = self._threads.refresh(seconds)
        stops = self._stops.take() if self._stops else None
        sampled = sampled_time(self._stacks) if self._stacks else None
        methods, growth = self._counters.methods, self._counters.since(before)
        for address in self._counters.gone_since(before):
            self._names.pop(address, None)
            self._discards.forget(address)
        new_code = self._code.refresh()
        names = self._named(code.method for code in new_code)
        changed = np.flatnonzero(growth.decompiles)
        counted = dict(np.stack([methods, growth.decompiles], 1)[changed].tolist())
        decompiled = self._discards.refresh(counted, new_code)
        self._named(decompiled)
        return Sample(
            time.time(),
            seconds,
            self._rates(growth, seconds),
            [
                NewCode(code.id, names[code.method], code.tier, code.is_osr, code.size)
                for code in new_code
                if code.method in names
            ],
            self._deopts.refresh({names[at]: n for at, n in decompiled.items() if at in names}),
            self._threads.queues(),
            self._code.use,
            threads,
            sampled,
            stops.collections if stops else None,
            stops.safepoints if stops else None,
        )

    def time_left(self, interval: float) -> float:
        """Until the next sample is due."""
        return max(self._clock + interval - time.monotonic(), 0.0)

    def _named(self, addresses: Iterable[int]) -> dict[int, MethodName]:
        """All known names, with these methods' among them unless they were just unloaded."""
        if missing := [address for address in addresses if address not in self._names]:
            self._names |= method_names(self._vm, missing)
        return self._names

    def _rates(self, growth: Growth, seconds: float) -> list[MethodRate]:
        heat = growth.calls + growth.loops
        active = np.flatnonzero(heat)
        active = active[np.argsort(-heat[active], kind="stable")]
        methods = self._counters.methods[active]
        tiers = self._tiers(methods, self._counters.code[active])
        is_lower_bound = (
            growth.was_cut[active] | np.isin(tiers, UNCOUNTED_TIERS) | self._code.uncounted(methods)
        )
        rest = (
            growth.calls[active] / seconds,
            growth.loops[active] / seconds,
            tiers,
            is_lower_bound,
        )
        addresses = methods.tolist()
        names = map(self._named(addresses).get, addresses)
        rows = zip(names, *(column.tolist() for column in rest), strict=True)
        return [MethodRate._make(row) for row in rows if row[0]]

    def _tiers(self, methods: Column, code: Column) -> Column:
        owners, tiers = columns(self._vm, NMethod, code, NMethod.method, NMethod.tier)
        tiers[owners != methods] = 0
        osr = self._code.osr_tiers(set(methods.tolist()))
        for index in np.flatnonzero(np.isin(methods, list(osr))):
            tiers[index] = max(tiers[index], osr[int(methods[index])])
        return tiers
