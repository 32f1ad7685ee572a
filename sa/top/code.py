"""The code cache from one refresh to the next."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.code.blob import NMETHOD_NAMES, NMethod
from sa.code.cache import CodeHeap, HeapBlock, code_heaps
from sa.errors import Damaged
from sa.hotspot.layouts.code import heap_details
from sa.hotspot.tiers import PROFILING_TIER, UNCOUNTED_TIERS
from sa.hotspot.vm import HotSpot
from sa.target.columns import Column, positions
from sa.target.memory import WORD
from sa.top.samples import CodeUse
from sa.types.columns import cells, columns_at


class SeenCode(NamedTuple):
    id: int
    method: int
    tier: int
    is_osr: bool
    size: int
    metadata: bytes  # among these words are the methods whose calls it does not count
    entry_bci: int
    is_in_use: bool  # when it was first seen


class CodeWatch:
    def __init__(self, vm: HotSpot) -> None:
        self._vm = vm
        self._heaps = {h.address: heap_details(vm, h.address).name for h in code_heaps(vm)}
        self._is_nmethod: dict[int, bool] = {}  # by the address of a blob's name
        self._code: dict[int, SeenCode] = {}  # by compile id
        self._uncounted = np.zeros(1, np.int64)
        self._osr: dict[int, int] = {}  # the address of each OSR nmethod, by compile id
        self.use: list[CodeUse] = []

    def refresh(self) -> list[SeenCode]:
        """The code that is new."""
        self.use = []
        present: dict[int, int] = {}
        for address, name in self._heaps.items():
            present |= self._scan(CodeHeap(self._vm, address), name)
        gone = [self._code.pop(each) for each in self._code.keys() - present.keys()]
        new = []
        for compile_id in sorted(present.keys() - self._code.keys()):
            with suppress(Damaged):  # half made, so the next refresh takes it
                new.append(self._read(compile_id, present[compile_id]))
        self._code |= {each.id: each for each in new}
        self._osr = {each: present[each] for each in self._osr.keys() & present.keys()}
        self._osr |= {each.id: present[each.id] for each in new if each.is_osr}
        if any(each.metadata for each in gone + new):
            members = [each.metadata for each in self._code.values() if each.metadata]
            self._uncounted = np.sort(np.frombuffer(b"".join([bytes(8), *members]), np.int64))
        return new

    def uncounted(self, methods: Column) -> NDArray[np.bool_]:
        """Whether each is compiled or inlined at a tier that counts nothing."""
        return positions(self._uncounted, methods)[1]

    def osr_tiers(self, methods: set[int]) -> dict[int, int]:
        """For those of the methods that have OSR code in use, its best tier."""
        tiers: dict[int, int] = {}
        for compile_id, address in self._osr.items():
            code = self._code[compile_id]
            with suppress(Damaged):
                if code.method in methods and NMethod(self._vm, address).state == "in_use":
                    tiers[code.method] = max(code.tier, tiers.get(code.method, 0))
        return tiers

    def _scan(self, heap: CodeHeap, name: str) -> dict[int, int]:
        """Note how full a heap is, and give the address of each nmethod by its compile id."""
        vm, header = self._vm, HeapBlock.sizeof(self._vm)
        blocks = np.array(heap.block_addresses(), np.int64)
        wanted = cells(vm, HeapBlock, HeapBlock.segments, HeapBlock.used)
        wanted += cells(vm, NMethod, NMethod.name, NMethod.compile_id, base=header)
        segments, used, names, ids = columns_at(vm.target, blocks, wanted)
        size = int(segments[used != 0].sum()) << heap.segment_shift
        self.use.append(CodeUse(name, size, heap.memory.high_boundary - heap.memory.low))
        names[used == 0] = 0
        ours = np.isin(names, [it for it in set(names.tolist()) if self._names_nmethod(it)])
        return dict(zip(ids[ours].tolist(), (blocks[ours] + header).tolist(), strict=True))

    def _names_nmethod(self, name: int) -> bool:
        if name not in self._is_nmethod:
            with suppress(Damaged):
                self._is_nmethod[name] = self._vm.target.c_string(name, 4096) in NMETHOD_NAMES
        return self._is_nmethod.get(name, False)

    def _read(self, compile_id: int, address: int) -> SeenCode:
        nmethod = NMethod(self._vm, address)
        if nmethod.compile_id != compile_id or nmethod.state == "not_installed":
            raise Damaged(f"the nmethod at {address:#x} is not ready")
        method, tier = nmethod.raw(NMethod.method), nmethod.tier
        counts_all = tier in (0, PROFILING_TIER) or nmethod.state == "dead"
        metadata = b"" if counts_all else nmethod.read_section(nmethod.metadata_section)
        words = metadata[: len(metadata) & ~7]
        if tier not in UNCOUNTED_TIERS:  # tier 2 counts its own method, but no inlinee
            words = words.replace(WORD.pack(method), bytes(8))
        is_in_use = nmethod.state == "in_use"
        return SeenCode(
            compile_id,
            method,
            tier,
            nmethod.is_osr,
            nmethod.size,
            words,
            nmethod.entry_bci,
            is_in_use,
        )
