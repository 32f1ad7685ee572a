"""The stacks of the virtual threads that are not mounted, from an image of the heap."""

from typing import NamedTuple

import numpy as np

from sa.errors import incomplete
from sa.graph.roots import RootKind, Roots
from sa.heap.capture import CapturedHeap
from sa.heap.shapes import Ints
from sa.heap.thread_roots import RootThread
from sa.oops.klass import instance_klass_at
from sa.stacks.results import JavaFrame

_VIRTUAL_THREAD = "java/lang/VirtualThread"
_MAX_CHUNKS = 1 << 16


class ThreadsWithRoots(NamedTuple):
    """Roots, and the threads that they name."""

    roots: Roots
    threads: list[RootThread]


def virtual_thread_kind(heap: CapturedHeap) -> int:
    """The kind of VirtualThread; -1 unless a virtual thread can have parked."""
    kinds = (kind for kind, name in heap.shapes.names.items() if name == _VIRTUAL_THREAD)
    kind = next(kinds, -1) if heap.shapes.stack_chunk > 0 else -1
    is_used = kind > 0 and instance_klass_at(heap.vm, heap.shapes.classes[kind].address)
    return kind if is_used and is_used.is_initialized else -1


def with_parked(heap: CapturedHeap, roots: Roots, addresses: Ints) -> ThreadsWithRoots:
    """Add the virtual threads at these addresses to the heap's, with their frames as roots.

    To a collector they are plain objects, which is why the heap's own roots leave them out.
    """
    mounted = [thread.object_address for thread in heap.threads]
    addresses = addresses[~np.isin(addresses, mounted)]
    continuations = _follow(heap, heap.image.places(addresses), "cont")
    chunks = _follow(heap, continuations, "tail")
    addresses, chunks = addresses[chunks >= 0], chunks[chunks >= 0]
    frames: list[tuple[JavaFrame, ...]] = [()] * len(addresses)
    owners, depths = np.arange(len(addresses)), np.zeros(len(addresses), np.int64)
    first, tables, damaged = len(heap.threads), [], set[int]()
    for _ in range(_MAX_CHUNKS):
        if not len(chunks):
            break
        for alike in heap.chunks.sort_out(chunks, damaged):
            for members, inner, held in heap.chunks.references(chunks, alike):
                threads = np.repeat(first + owners[members], len(inner))
                at = np.add.outer(depths[owners[members]], inner).ravel()
                tables.append(Roots.of(RootKind.FRAME, held.ravel(), threads, at))
            methods = tuple(frame for site in alike.map.sites for frame in site.frames)
            depths[owners[alike.members]] += len(methods)
            for owner in owners[alike.members].tolist():
                frames[owner] += methods
        chunks = _follow(heap, chunks, "parent")
        owners, chunks = owners[chunks >= 0], chunks[chunks >= 0]
    if broken := len(damaged) + len(chunks):
        incomplete(f"the stacks of {broken:,} parked virtual threads are incomplete")
    tables.append(Roots.of(RootKind.THREAD, addresses, first + np.arange(len(addresses))))
    added = Roots.joined(tables)
    parked = map(RootThread, addresses.tolist(), frames)
    return ThreadsWithRoots(
        Roots.joined([roots, added.select(added.objects != 0)]), [*heap.threads, *parked]
    )


def _follow(heap: CapturedHeap, places: Ints, field: str) -> Ints:
    """The places of what objects of one lineage have in a field; -1 for null, and from -1."""
    found, shapes, pointers = np.full_like(places, -1), heap.shapes, heap.pointers
    holders = places[places >= 0]
    if len(holders) and (kind := int(shapes.kinds(heap.image.words, holders[:1])[0])):
        slots = (8 * holders + shapes.field_offset(kind, field)) // shapes.model.reference_size
        stored = pointers.slots.take(slots, mode="clip")
        found[places >= 0] = heap.image.places(pointers.addresses(stored))
    return found
