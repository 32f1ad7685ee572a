"""The decoded code of a VM that keeps running, and keeps replacing it."""

import time
from bisect import bisect_right, insort
from collections.abc import Iterable
from itertools import accumulate
from operator import attrgetter
from typing import Any

from sa.code.blob import CodeBlob, NMethod
from sa.code.cache import HeapBlock
from sa.gc.moving import guard_of
from sa.hotspot.vm import HotSpot
from sa.oops.klass import Klass
from sa.oops.method_names import method_names
from sa.stacks.sites import Code, Sites

_REST = 100  # a check is followed by this many times its own duration without one


class StaleCode:
    """The places of freed blobs. They may overlap, as one may have taken another's."""

    def __init__(self, places: Iterable[range]) -> None:
        ordered = sorted(places, key=attrgetter("start"))
        self._starts = [place.start for place in ordered]
        self._ends = [0, *accumulate((place.stop for place in ordered), max)]

    def remove_from(self, by_pc: dict[int, Any]) -> None:
        for pc in [pc for pc in by_pc if pc < self._ends[bisect_right(self._starts, pc)]]:
            del by_pc[pc]


class CodeMap(Sites):
    """Sites that are forgotten one by one as they go stale, and never pause the VM."""

    def __init__(self, vm: HotSpot) -> None:
        super().__init__(vm)
        self._starts: list[int] = []  # of the blobs in `_codes`, in order
        self._code_due = self._methods_due = 0.0

    def code_at(self, pc: int) -> Code:
        if index := bisect_right(self._starts, pc):
            code = self._codes[self._starts[index - 1]]
            if pc in code.range:
                return code
        known = len(self._codes)
        code = super().code_at(pc)
        if len(self._codes) > known:
            insort(self._starts, code.blob.address)
        return code

    def forget_stale_code(self) -> StaleCode | None:
        """Drop the blobs that have been freed, and say where they were."""
        began = time.monotonic()
        if began < self._code_due:
            return None
        vm, codes, clock = self.vm, self._codes, time.thread_time()
        nmethods = [code.nmethod for code in codes.values() if code.nmethod]
        others = [code.blob for code in codes.values() if not code.nmethod]
        sizes = CodeBlob.rows(vm, [blob.address for blob in others], CodeBlob.size)
        are_same = NMethod.unchanged(vm, nmethods)
        are_same += [row == (blob.size,) for blob, row in zip(others, sizes, strict=True)]
        # A freed blob keeps its header while newer ones are cut from the end of its memory.
        addresses, header = [blob.address for blob in (*nmethods, *others)], HeapBlock.sizeof(vm)
        blocks = HeapBlock.rows(vm, [address - header for address in addresses], HeapBlock.used)
        stale = {
            codes.pop(address)
            for address, is_same, block in zip(addresses, are_same, blocks, strict=True)
            if not (is_same and block == (1,))
        }
        if stale:
            self._starts = sorted(codes)
            self._returns = {pc: it for pc, it in self._returns.items() if it.code not in stale}
        self._code_due = began + _REST * (time.thread_time() - clock)
        return StaleCode(code.range for code in stale) if stale else None

    def forget_stale_methods(self) -> bool:
        """Whether a method was unloaded, which only a collection does. Then all is forgotten."""
        began = time.monotonic()
        if began < self._methods_due or (now := guard_of(self.vm).look()) == self._checked_at:
            return False
        self._checked_at, clock = now, time.thread_time()
        names = method_names(self.vm, self._methods)
        stale = {at for at, (_, frame) in self._methods.items() if names.get(at) != frame.method}
        if stale:
            for address in stale:
                del self._methods[address]
            self._bytecodes.clear()
            self._returns = {
                pc: site
                for pc, site in self._returns.items()
                if stale.isdisjoint([frame.method.address for frame in site.frames])
            }
        self._methods_due = began + _REST * (time.thread_time() - clock)
        return bool(stale)

    def _module_name(self, holder: Klass) -> None:
        """It lies in Java objects, which can only be read for sure in a pause."""
