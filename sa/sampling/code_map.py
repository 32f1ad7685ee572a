"""The decoded code of a VM that keeps running, and keeps replacing it."""

import time
from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from operator import attrgetter
from typing import Any

from sa.code.blob import CodeBlob, NMethod
from sa.code.cache import HeapBlock
from sa.errors import withhold_notices
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass, Klass
from sa.oops.loaders import unchanged
from sa.oops.method import Method
from sa.stacks.results import JavaFrame
from sa.stacks.sites import Code, Sites

_BRIEFLY = 0.02  # seconds
_REST, _SHORT_REST = 200, 5  # a check is followed by this many times its own duration without one


class StaleCode:
    """The places of freed blobs. They may overlap, as one may have taken another's."""

    def __init__(self, places: Iterable[range]) -> None:
        ordered = sorted(places, key=attrgetter("start"))
        self._starts = [place.start for place in ordered]
        self._ends = [0, *accumulate((place.stop for place in ordered), max)]

    def remove_from(self, by_pc: dict[int, Any]) -> None:
        for pc in [pc for pc in by_pc if pc < self._ends[bisect_right(self._starts, pc)]]:
            del by_pc[pc]


class _Pace:
    """How often a check is made, so that it takes a small part of the time."""

    def __init__(self) -> None:
        self.is_wanted = False  # at once, whatever it costs
        self.began = 0.0  # the last one
        self._cost = _BRIEFLY / _REST

    def is_due(self, rest: int = _REST) -> bool:
        return self.is_wanted or time.monotonic() > self.began + self._cost * rest

    @contextmanager
    def checking(self) -> Iterator[None]:
        began, clock = time.monotonic(), time.thread_time()
        yield
        # One that was slow by chance, as for an import, must not put off the next for long.
        self._cost = min(max(time.thread_time() - clock, _BRIEFLY / _REST), 2 * self._cost)
        self.began, self.is_wanted = began, False


class CodeMap(Sites):
    """Sites that are forgotten one by one as they go stale, and never pause the VM."""

    def __init__(self, vm: HotSpot) -> None:
        super().__init__(vm)
        self._starts: list[int] = []  # of the blobs in `_codes`, in order
        # Decoding may lag, and then a freed blob is still the right one for the older samples.
        self.sampled_at = 0.0  # the time of the sample that is being decoded
        self._freed: dict[Code, float] = {}  # with when each was last seen
        self._known_until = 0.0  # all in `_codes` was still there then
        self._code_checks, self._method_checks = _Pace(), _Pace()
        self._holders: dict[int, InstanceKlass] = {}  # of the methods, by address
        self._used_at = HeapBlock.offset_of(vm, HeapBlock.used) - HeapBlock.sizeof(vm)
        self._id_at = NMethod.offset_of(vm, NMethod.compile_id)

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

    def is_current(self, nmethod: NMethod) -> bool:
        """Whether it was there at `sampled_at`, for less work than a check of all takes."""
        if self.sampled_at < self._known_until:
            return True
        read = self.vm.target.peek
        is_used = read(nmethod.address + self._used_at, 1) == b"\1"
        number = read(nmethod.address + self._id_at, 4)
        return is_used and int.from_bytes(number, "little", signed=True) == nmethod.compile_id

    def doubt(self) -> None:
        """Have all that is known checked before the next sample is decoded."""
        self._code_checks.is_wanted = self._method_checks.is_wanted = True

    def forget_stale_code(self, *, is_suspected: bool = False) -> StaleCode | None:
        """Drop the blobs that may have been freed by `sampled_at`, and say where they were."""
        checks = self._code_checks
        if checks.is_due(_SHORT_REST if is_suspected else _REST):
            with checks.checking():
                self._find_freed_code(last_seen=checks.began)
            self._known_until = min(self._freed.values(), default=checks.began)
        if self.sampled_at < self._known_until or not self._freed:
            return None
        stale = {code for code, last_seen in self._freed.items() if last_seen <= self.sampled_at}
        self._codes = {at: code for at, code in self._codes.items() if code not in stale}
        self._starts = sorted(self._codes)
        self._returns = {pc: it for pc, it in self._returns.items() if it.code not in stale}
        self._freed = {code: seen for code, seen in self._freed.items() if code not in stale}
        self._known_until = min(self._freed.values(), default=checks.began)
        return StaleCode(code.range for code in stale)

    def _find_freed_code(self, last_seen: float) -> None:
        codes = sorted(
            set(self._codes.values()) - self._freed.keys(), key=lambda it: not it.nmethod
        )
        for code, is_current in zip(codes, self._are_current(codes), strict=True):
            if not is_current:
                self._freed[code] = last_seen

    def _are_current(self, codes: list[Code]) -> list[bool]:
        """The nmethods come first among them."""
        vm, header = self.vm, HeapBlock.sizeof(self.vm)
        others = [code.blob for code in codes if not code.nmethod]
        sizes = CodeBlob.rows(vm, [blob.address for blob in others], CodeBlob.size)
        are_same = NMethod.unchanged(vm, [code.nmethod for code in codes if code.nmethod])
        are_same += [row == (blob.size,) for blob, row in zip(others, sizes, strict=True)]
        # A freed blob keeps its header while newer ones are cut from the end of its memory.
        blocks = HeapBlock.rows(vm, [code.blob.address - header for code in codes], HeapBlock.used)
        return [is_same and row == (1,) for is_same, row in zip(are_same, blocks, strict=True)]

    def forget_stale_methods(self) -> bool:
        """Drop the methods of classes that were unloaded or redefined. Says if there were any."""
        if not self._method_checks.is_due():
            return False
        holders = self._holders
        # A list of loaders that changes only costs what is known.
        with self._method_checks.checking(), withhold_notices():
            gone = holders.keys() - unchanged(self.vm, list(holders.values()))
        if not gone:
            return False
        stale = {at for at, (method, _) in self._methods.items() if method.holder.address in gone}
        self._holders = {at: holder for at, holder in holders.items() if at not in gone}
        self._methods = {at: known for at, known in self._methods.items() if at not in stale}
        self._bytecodes.clear()
        self._returns = {
            pc: site
            for pc, site in self._returns.items()
            if stale.isdisjoint([frame.method.address for frame in site.frames])
        }
        return True

    def _method(self, address: int) -> tuple[Method, JavaFrame]:
        if not (known := self._methods.get(address)):
            known = super()._method(address)
            if (holder := known[0].holder.address) not in self._holders:
                (self._holders[holder],) = InstanceKlass.read_together(self.vm, [holder])
        return known

    def _module_name(self, holder: Klass) -> None:
        """It lies in Java objects, which can only be read for sure in a pause."""
