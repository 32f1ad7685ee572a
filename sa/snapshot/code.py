"""The code cache, whole, and what the VM keeps of its blobs in memory from malloc."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sa.code.blob import CodeBlob, NMethod
from sa.code.cache import code_heaps, nmethods
from sa.errors import Damaged
from sa.hotspot.layouts.code import stub_ranges
from sa.hotspot.vm import HotSpot
from sa.snapshot.metadata import column
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Numbers, Spans, distinct, numbers, sized, spans_of, steps

_MAX_PART = 64 << 20
_MAX_MAPS = 1 << 20


class Embedded(NamedTuple):
    """What the nmethods refer to."""

    metadata: Numbers
    oops: Numbers  # as they are stored
    functions: Numbers  # among other words, the native functions that they wrap


def code_regions(vm: HotSpot) -> Spans:
    """Each code heap, with its map."""
    spaces = [space for heap in code_heaps(vm) for space in (heap.memory, heap.segment_map)]
    return spans_of((space.low, space.high) for space in spaces)


def keep_blobs(vm: HotSpot, recorder: Recorder) -> Embedded:
    """Their names, oop maps and debug information."""
    names = {at: name for heap in code_heaps(vm) for at, name in heap.blob_names().items()}
    recorder.keep_strings(set(names.values()))
    recorder.keep(
        sized(numbers(heap.address for heap in code_heaps(vm)), vm.types["CodeHeap"].size)
    )
    with suppress(Damaged):
        recorder.keep_strings(name for _, name in stub_ranges(vm))
    _keep_oop_maps(
        vm, recorder, distinct(column(vm, recorder, numbers(names), CodeBlob, CodeBlob.oop_maps))
    )
    compiled = nmethods(vm)
    addresses = numbers(each.address for each in compiled)
    for start, size in (
        (NMethod._immutable_data, NMethod._immutable_data_size),
        (NMethod._mutable_data, NMethod._mutable_data_size),
    ):
        starts, sizes = (column(vm, recorder, addresses, NMethod, each) for each in (start, size))
        recorder.keep(sized(starts, sizes.clip(0, _MAX_PART)), public=True)
    metadata, oops = [], []
    for nmethod in compiled:
        with suppress(Damaged):
            if nmethod.state != "dead":
                metadata.append(nmethod.metadata_section)
                oops.append(nmethod.oops_section)
    methods = column(vm, recorder, addresses, NMethod, NMethod.method)
    named = np.concatenate((methods, _words(recorder, metadata)))
    functions = recorder.values(methods, offset=vm.types["Method"].size)
    return Embedded(named, _words(recorder, oops), functions)


def _words(recorder: Recorder, sections: list[range]) -> Numbers:
    found = spans_of((it.start, it.stop) for it in sections if it.stop - it.start < _MAX_PART)
    return distinct(recorder.values(steps(found[:, 0], (found[:, 1] - found[:, 0]) // 8, 8)))


def _keep_oop_maps(vm: HotSpot, recorder: Recorder, sets: Numbers) -> None:
    def field(addresses: Numbers, name: str) -> Numbers:
        found = vm.types.field(name)
        return recorder.values(addresses, vm.types.format_of(found), found.offset, keep=True)

    if "ImmutableOopMapSet" in vm.types:
        sizes = field(sets, "ImmutableOopMapSet::_size").clip(0, _MAX_PART)
        recorder.keep(sized(sets, sizes), public=True)
        return
    counts = field(sets, "OopMapSet::_om_count").clip(0, _MAX_MAPS)
    maps = recorder.values(steps(field(sets, "OopMapSet::_om_data"), counts, 8), keep=True)
    sizes = field(maps, "OopMap::_omv_data_size").clip(0, _MAX_PART)
    recorder.keep(sized(field(maps, "OopMap::_omv_data"), sizes), public=True)
    recorder.keep(sized(sets, vm.types["OopMapSet"].size), sized(maps, vm.types["OopMap"].size))
