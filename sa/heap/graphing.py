"""From the marked objects of an image to an ObjectGraph."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sa.errors import SaError
from sa.graph.objects import NO_OBJECT, ObjectGraph
from sa.graph.roots import Roots
from sa.graph.search import Ids
from sa.heap.class_ties import ClassTies
from sa.heap.edges import EdgeReader, Wanted
from sa.heap.room import Room
from sa.heap.shapes import Ints
from sa.progress import report_progress

_BATCH = 1 << 15  # objects
_MAX_EDGES = (1 << 31) - (1 << 24)  # with room for a search's own
BYTES_PER_OBJECT = 64  # with a few edges each, and a search
_JOB = "Building the object graph"


class _Numbering:
    """The ids of the marked objects. Each is the number of marks before its own."""

    def __init__(self, bits: NDArray[np.uint8]) -> None:
        self._marks = bits.view(np.uint64)
        self._before = np.zeros(len(self._marks) + 1, np.int64)
        np.cumsum(np.bitwise_count(self._marks), out=self._before[1:])
        self.count = int(self._before[-1])

    def ids(self, places: Ints) -> Ids:
        """The id of the object at each place; NO_OBJECT for one that is not marked, and for -1."""
        words = places >> 6
        upto = self._marks.take(words) << (63 - (places & 63)).view(np.uint64)
        ids: Ids = (self._before.take(words) + np.bitwise_count(upto) - 1).astype(np.int32)
        ids[(upto.view(np.int64) >= 0) | (places < 0)] = NO_OBJECT
        return ids

    def places(self) -> Iterator[Ints]:
        """The places of all the marked objects, in order."""
        cuts = self._before.searchsorted(np.arange(0, self.count, _BATCH), "right") - 1
        for first, last in zip(cuts, [*cuts[1:], len(self._marks)], strict=False):
            words = first + np.flatnonzero(self._marks[first:last])
            bits = np.unpackbits(self._marks.take(words).view(np.uint8), bitorder="little")
            found = np.flatnonzero(bits.view(np.bool_))
            yield words.take(found >> 6) << 6 | found & 63


def graph_of(
    reader: EdgeReader,
    classes: ClassTies,
    bits: NDArray[np.uint8],
    roots: Roots,
    room: Room,
    wanted: Wanted,
) -> ObjectGraph:
    """The graph of the objects that `bits` marks. References to any others are left out."""
    image, shapes, numbering = reader.image, reader.shapes, _Numbering(bits)
    _check_size(count := numbering.count)
    room.require(count * BYTES_PER_OBJECT, f"the graph of {count:,} objects")
    addresses, words = np.empty(count, np.int64), np.empty(count, np.uint32)
    kinds, first_edges = np.empty(count, np.int32), np.zeros(count + 1, np.int32)
    targets, referent_edges, strengths = bytearray(), bytearray(), bytearray()
    done = 0
    for places in (batch for part in numbering.places() for batch in image.batches(part)):
        rows, first = slice(done, done := done + len(places)), len(targets) // 4
        addresses[rows] = image.addresses(places)
        kinds[rows] = own_kinds = shapes.kinds(image.words, places)
        words[rows] = shapes.sizes(image.words, places, own_kinds)
        edges = reader.edges_in_order(places, wanted)
        ids = numbering.ids(image.places(edges.addresses))
        if not (is_kept := ids >= 0).all():
            edges, ids = edges.select(np.flatnonzero(is_kept)), ids[is_kept]
        _check_size(first + len(ids))
        first_edges[1:][rows] = first + np.bincount(edges.owners, minlength=len(places)).cumsum()
        targets += ids.data
        referents = np.flatnonzero(edges.strengths)
        referent_edges += (first + referents).astype(np.int32).data
        strengths += edges.strengths[referents].data
        if count > 8 * _BATCH:
            report_progress(_JOB, done, count)
    held = numbering.ids(image.places(roots.objects))
    class_count = len(shapes.classes) + 1
    return ObjectGraph(
        addresses,
        words,
        kinds,
        first_edges,
        np.frombuffer(targets, np.int32),
        np.frombuffer(referent_edges, np.int32),
        np.frombuffer(strengths, np.uint8),
        roots._replace(objects=held.astype(np.int64)).select(held >= 0),
        list(map(shapes.name, range(class_count))),
        numbering.ids(image.places(classes.mirrors[:class_count])),
    )


def _check_size(count: int) -> None:
    if count > _MAX_EDGES:
        cause = f"the heap has more than the limit of {_MAX_EDGES:,} objects or references"
        raise SaError(cause, "`sa histo` and `sa heapdump` have no such limit.")
