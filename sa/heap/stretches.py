"""Regions cut into the pieces that can be parsed in one way, without the unused parts."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import incomplete, salvage
from sa.gc.collector import Region
from sa.gc.registry import collector_of
from sa.heap.shapes import Ints
from sa.hotspot.layouts.tlab import tlab_of
from sa.hotspot.vm import HotSpot
from sa.oops.references import object_model
from sa.runtime.java_thread import java_threads

_NOWHERE = 1 << 64


class Bitmap(NamedTuple):
    """One bit for each place at which an object can start."""

    bits: NDArray[np.uint8]
    origin: int  # the address of bit 0
    step: int  # bytes for each bit

    def starts(self, address: int, end: int) -> Ints:
        """The marked objects in a range, as words from its start."""
        first, last = ((each - self.origin) // self.step for each in (address, end + self.step - 1))
        bits = np.unpackbits(self.bits[first // 8 : (last + 7) // 8], bitorder="little")
        found = np.flatnonzero(bits[first % 8 :][: last - first].view(np.bool_))
        return found if self.step == 8 else found * (self.step // 8)


class Stretch(NamedTuple):
    """Memory that objects fill without a gap, or in which `marks` says where they are."""

    start: int
    end: int
    top: int  # of its region
    marks: Bitmap | None = None
    has_free_chunks: bool = False
    unfinished_from: int = _NOWHERE  # from here on, the last object may still be under construction


class Buffer(NamedTuple):
    """Memory from which a thread allocates. From `top` on it holds no objects yet."""

    start: int
    top: int
    end: int
    is_busy: bool = False  # its thread may be between taking memory and writing a header


def held_regions(vm: HotSpot, regions: list[Region]) -> list[Region]:
    """The regions that are in use, each as far as a core holds it.

    Even a whole core lacks a mapping that was never touched, as the rest of a buffer may be.
    """
    used = [region for region in regions if region.top > region.start]
    if vm.target.is_live:
        return used
    kept, lacking = [], []
    for region in used:
        top = region.start
        for start, end in vm.target.held(region.start, region.top):
            top = end & ~7 if start == top else top
        if top > region.start:
            kept.append(region._replace(top=top, marked_below=min(top, region.marked_below)))
        if top < region.top:
            lacking.append(range(top, region.top))
    if lacking and kept:
        unused = {each.end: each.top for each in allocation_buffers(vm)}
        ends = (unused.get(each.stop, each.stop) for each in lacking)
        if missing := sum(len(range(it.start, end)) for it, end in zip(lacking, ends, strict=True)):
            incomplete(f"{missing:,} bytes of the heap are missing: the core does not hold them")
    return kept


def stretches_of(
    vm: HotSpot, regions: list[Region], noted: list[Buffer] | None = None
) -> list[Stretch]:
    """The parts of the regions in which objects lie without a gap.

    `noted` has the allocation buffers of the regions' moment, if the VM has run on since.
    """
    buffers: dict[int, list[Buffer]] = {}
    starts = [region.start for region in regions]
    for buffer in allocation_buffers(vm) if noted is None else noted:
        buffers.setdefault(bisect_right(starts, buffer.start) - 1, []).append(buffer)
    stretches: list[Stretch] = []
    for index, region in enumerate(regions):
        with salvage(str(region)):
            stretches += _split(vm, region, buffers.get(index, []))
    return stretches


def allocation_buffers(vm: HotSpot) -> list[Buffer]:
    collector = collector_of(vm)
    buffers = [Buffer(each.start, each.start, each.stop) for each in collector.unused_blocks()]
    with salvage("the list of the threads' allocation buffers"):
        for thread in java_threads(vm):
            is_busy = thread.state.startswith(("in_Java", "in_vm"))
            start, top, end = map(collector.canonical, tlab := tlab_of(vm, thread.address))
            if tlab.start:
                buffers.append(Buffer(start, top, end, is_busy))
    return sorted(each for each in buffers if 0 < each.start <= each.top < each.end)


def _split(vm: HotSpot, region: Region, buffers: list[Buffer]) -> Iterator[Stretch]:
    start, top = region.start, region.top
    if region.kind == "humongous":
        yield Stretch(start, start + 8, top, Bitmap(np.ones(1, np.uint8), start, 8))
        return
    if region.marked_below > start:
        step = object_model(vm).alignment
        bits = vm.target.view(region.marks, -(-(region.marked_below - start) // (8 * step)))
        marks = Bitmap(np.frombuffer(bits, np.uint8), start, step)
        yield Stretch(start, region.marked_below, top, marks)
        start = region.marked_below
    for buffer in buffers:
        if start <= buffer.start and buffer.top <= top:
            unfinished = buffer.start if buffer.is_busy else _NOWHERE
            yield Stretch(start, buffer.top, top, None, region.has_free_chunks, unfinished)
            start = buffer.end
    if start < top:
        yield Stretch(start, top, top, None, region.has_free_chunks)
