"""The code cache, whole, and what the VM keeps of its blobs in memory from malloc."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from sa.code.blob import CodeBlob, NMethod
from sa.code.cache import code_heaps, nmethods
from sa.errors import Damaged, salvage
from sa.gc.registry import collector_of
from sa.hotspot.layouts.code import stub_ranges
from sa.hotspot.vm import HotSpot
from sa.snapshot.metadata import column
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Numbers, Spans, distinct, numbers, sized, spans_of, steps
from sa.target.memory import WORD
from sa.types import Field
from sa.types.columns import columns_at

_MAX_PART = 64 << 20
_MAX_MAPS = 1 << 20
_MOVABS = re.compile(rb"[\x48\x49][\xb8-\xbf](?=(.{8}))", re.DOTALL)  # of x86-64, with its number


def code_regions(vm: HotSpot) -> Spans:
    """Each code heap, with its map."""
    spaces = [space for heap in code_heaps(vm) for space in (heap.memory, heap.segment_map)]
    return spans_of((space.low, space.high) for space in spaces)


class Blobs:
    """The blobs in the code cache, and what its nmethods refer to."""

    def __init__(self, vm: HotSpot, recorder: Recorder) -> None:
        self._vm, self._recorder = vm, recorder
        self._compiled: list[NMethod] = []
        metadata, oops = [], []
        with salvage("compiled code"):
            self._compiled = nmethods(vm)
        for nmethod in self._compiled:
            with suppress(Damaged):
                if nmethod.state != "dead":
                    metadata.append(nmethod.metadata_section)
                    oops.append(nmethod.oops_section)
        methods = self._of_each(NMethod.method)
        self.metadata = np.concatenate((methods, distinct(recorder.values(_slots(metadata)))))
        self._oop_slots = _slots(oops)
        if collector_of(vm).moves_concurrently:
            self._oop_slots = np.concatenate((self._oop_slots, self._immediates()))
        self._stored_oops = recorder.values(self._oop_slots)
        self.oops = distinct(self._stored_oops)  # as they are stored
        # Among other words, the native functions that they wrap.
        self.functions = recorder.values(methods, offset=vm.types["Method"].size)

    def keep_outside_parts(self) -> None:
        """Their names, oop maps and debug information."""
        vm, recorder, heaps = self._vm, self._recorder, code_heaps(self._vm)
        names = {at: name for heap in heaps for at, name in heap.blob_names().items()}
        recorder.keep_strings(set(names.values()))
        recorder.keep(sized(numbers(heap.address for heap in heaps), vm.types["CodeHeap"].size))
        with suppress(Damaged):
            recorder.keep_strings(name for _, name in stub_ranges(vm))
        maps = column(vm, recorder, numbers(names), CodeBlob, CodeBlob.oop_maps)
        _keep_oop_maps(vm, recorder, distinct(maps))
        for start, size in (
            (NMethod._immutable_data, NMethod._immutable_data_size),
            (NMethod._mutable_data, NMethod._mutable_data_size),
        ):
            sizes = self._of_each(size).clip(0, _MAX_PART)
            recorder.keep(sized(self._of_each(start), sizes), public=True)

    def are_still_in(self, running: HotSpot) -> bool:
        """Whether no debug information was freed. Older VMs have it inside the code cache."""
        is_outside = NMethod.has(running, NMethod._immutable_data)
        return not is_outside or all(NMethod.unchanged(running, self._compiled))

    def have_same_oops_in(self, running: HotSpot) -> bool:
        """Whether none was mended. ZGC then forgets where their objects went, without a pause."""
        if not collector_of(running).moves_concurrently:
            return True
        (now,) = columns_at(running.target, self._oop_slots, [(0, "q")])
        return np.array_equal(now, self._stored_oops)

    def _immediates(self) -> Numbers:
        """Where instructions hold references. Those may be stale, so each is looked up."""
        heap, places = collector_of(self._vm).reserved, list[int]()
        for nmethod in self._compiled:
            with suppress(Damaged):
                code = nmethod.read_section(range(nmethod.code_begin, nmethod.code_end))
                found = (it for it in _MOVABS.finditer(code) if WORD.unpack(it[1])[0] in heap)
                places += (nmethod.code_begin + each.start(1) for each in found)
        return numbers(places)

    def _of_each(self, field: Field[Any]) -> Numbers:
        addresses = numbers(each.address for each in self._compiled)
        return column(self._vm, self._recorder, addresses, NMethod, field)


def _slots(sections: list[range]) -> Numbers:
    found = spans_of((it.start, it.stop) for it in sections if it.stop - it.start < _MAX_PART)
    return steps(found[:, 0], (found[:, 1] - found[:, 0]) // 8, 8)


def _keep_oop_maps(vm: HotSpot, recorder: Recorder, sets: Numbers) -> None:
    def field(addresses: Numbers, name: str) -> Numbers:
        found = vm.types.field(name)
        return recorder.values(addresses, vm.types.integer_format(found), found.offset, keep=True)

    if "ImmutableOopMapSet" in vm.types:
        sizes = field(sets, "ImmutableOopMapSet::_size").clip(0, _MAX_PART)
        recorder.keep(sized(sets, sizes), public=True)
        return
    counts = field(sets, "OopMapSet::_om_count").clip(0, _MAX_MAPS)
    maps = recorder.values(steps(field(sets, "OopMapSet::_om_data"), counts, 8), keep=True)
    sizes = field(maps, "OopMap::_omv_data_size").clip(0, _MAX_PART)
    recorder.keep(sized(field(maps, "OopMap::_omv_data"), sizes), public=True)
    recorder.keep(sized(sets, vm.types["OopMapSet"].size), sized(maps, vm.types["OopMap"].size))
