"""HPROF's records for instances and arrays, built for all the objects of one shape at once."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import incomplete
from sa.heap.capture import CapturedHeap
from sa.heap.shapes import Ints
from sa.heap.view import HeapScope
from sa.oops.fields import JavaField
from sa.oops.klass import ArrayKlass

NO_TRACE = 1  # the serial number of an empty stack trace
_SEGMENT = 0x1C
_INSTANCE, _OBJECT_ARRAY, _PRIMITIVE_ARRAY = 0x21, 0x22, 0x23
_INSTANCE_HEAD = struct.Struct(">IqI")  # the trace, the class, and the size of the values
_LONG_ARRAY = 0xFFFF  # elements; from here on an array is written on its own, piece by piece
_PIECE = 1 << 18  # elements
_MAX_RECORD = 0xFFFFFFFF
_COMMON = 200  # objects of one shape in a batch
_BATCHES_TOGETHER = 16

Records = NDArray[Any]


class RecordBatch(NamedTuple):
    """Some megabytes of objects."""

    places: Ints
    addresses: Ints
    kinds: Ints

    @classmethod
    def joined(cls, parts: list["RecordBatch"]) -> "RecordBatch":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class ValueType(NamedTuple):
    tag: int
    size: int


REFERENCE = ValueType(2, 8)
_PRIMITIVES = {
    letter: ValueType(tag, size)
    for tag, (letter, size) in enumerate(zip("ZCFDBSIJ", (1, 2, 4, 8, 1, 2, 4, 8), strict=True), 4)
}


def value_type(signature: str) -> ValueType:
    return _PRIMITIVES.get(signature, REFERENCE)


def record_header(tag: int, length: int) -> bytes:
    return struct.pack(">BII", tag, 0, length)


def segment_header(length: int) -> bytes:
    return record_header(_SEGMENT, length)


class _Template(NamedTuple):
    """What the records of one shape share. To repeat it is much faster than to set its parts."""

    layout: np.dtype[Any]
    blank: bytearray

    @classmethod
    def of(cls, tag: int, head: bytes, values: list[tuple[str, str]]) -> "_Template":
        """A template whose `head` lies between the id and the values."""
        layout = np.dtype([("tag", "u1"), ("id", ">i8"), ("head", f"V{len(head)}"), *values])
        return cls(layout, bytearray([tag, *bytes(8), *head]).ljust(layout.itemsize, b"\0"))

    def filled(self, ids: Ints) -> Records:
        records = np.frombuffer(self.blank * len(ids), self.layout)
        records["id"] = ids
        return records


class ObjectWriter:
    """A writer of the records of a heap's objects.

    `fields` has, for each kind of instance, its fields in the order of the file.
    """

    def __init__(self, heap: CapturedHeap, fields: dict[int, list[JavaField]]) -> None:
        self._heap, self._fields = heap, fields
        self._words = heap.image.words
        self._by_size = {size: self._words.view(f"u{size}") for size in (1, 2, 4, 8)}
        self._unit = heap.shapes.model.reference_size
        self._templates: dict[int, _Template] = {}

    def segments(self, batches: Iterable[RecordBatch]) -> Iterator[bytes | memoryview]:
        """These objects as heap dump segments.

        A shape costs as much as a thousand objects, so the rare ones of some batches go together.
        """
        rare: list[RecordBatch] = []
        for batch in batches:
            left: list[Ints] = []
            yield from self._segments(batch, _COMMON, left)
            indexes = np.concatenate(left)
            rare.append(RecordBatch(*(column[indexes] for column in batch)))
            if len(rare) == _BATCHES_TOGETHER:
                yield from self._rare_segments(rare)
                # The file takes the pages that the copy gives up. In any other scope, references
                # or damage may still lead back to these objects.
                if self._heap.scope == HeapScope.ALL:
                    self._heap.image.discard_before(int(batch.places[-1]))
        yield from self._rare_segments(rare)

    def _rare_segments(self, rare: list[RecordBatch]) -> Iterator[bytes | memoryview]:
        if any(len(each.kinds) for each in rare):
            yield from self._segments(RecordBatch.joined(rare), 1, [])
            self._heap.image.trim()
        rare.clear()

    def _segments(
        self, batch: RecordBatch, least: int, left: list[Ints]
    ) -> Iterator[bytes | memoryview]:
        """The segments of one batch.

        `left` gets the indexes of the objects whose shape has fewer than `least`.
        """
        records: list[Records] = []
        groups, few = _groups(batch.kinds, least)
        left.append(few)
        for kind, members in groups:
            klass = self._heap.shapes.classes[kind]
            at, ids = batch.places[members], batch.addresses[members]
            if not isinstance(klass, ArrayKlass):
                records.append(self._instances(kind, at, ids))
                continue
            lengths = self._heap.shapes.lengths(self._words, at)
            sizes, few = _groups(np.minimum(lengths, _LONG_ARRAY), least)
            left.append(members[few])
            for length, alike in sizes:
                if length < _LONG_ARRAY:
                    records.append(self._arrays(kind, klass, length, at[alike], ids[alike]))
                    continue
                for index in alike:
                    yield from self._long_array(
                        kind, klass, int(lengths[index]), at[index], ids[index]
                    )
        if records:
            yield segment_header(sum(each.nbytes for each in records))
            yield from (each.view(np.uint8).data for each in records)

    def _instances(self, kind: int, places: Ints, ids: Ints) -> Records:
        fields = self._fields[kind]
        if kind not in self._templates:
            sizes = [value_type(each.signature).size for each in fields]
            head = _INSTANCE_HEAD.pack(NO_TRACE, self._heap.classes.mirrors[kind], sum(sizes))
            values = [(str(number), f">u{size}") for number, size in enumerate(sizes)]
            self._templates[kind] = _Template.of(_INSTANCE, head, values)
        records = self._templates[kind].filled(ids)
        indexes = {8: places}
        for number, field in enumerate(fields):
            size = self._unit if field.is_reference else value_type(field.signature).size
            if size not in indexes:
                indexes[size] = places * (8 // size)
            column = self._by_size[size][field.offset // size :].take(indexes[size], mode="clip")
            records[str(number)] = self._ids(column) if field.is_reference else column
        return records

    def _arrays(
        self, kind: int, klass: ArrayKlass, length: int, places: Ints, ids: Ints
    ) -> Records:
        records = self._array_starts(kind, klass, length, ids, length)
        if length:
            header = klass.header_size
            # One element for each word of the image, each as wide as an array's whole content.
            width = length * klass.element_size
            count = (self._words.nbytes - header - width) // 8 + 1
            contents = np.ndarray(count, f"V{width}", self._words, header, (8,))[places]
            elements = contents.view(f"u{klass.element_size}")
            elements = self._ids(elements) if klass.holds_references else elements
            ordered = elements.astype(f">u{elements.itemsize}", copy=False)
            records["elements"] = ordered.view(records.dtype["elements"])
        return records

    def _long_array(
        self, kind: int, klass: ArrayKlass, length: int, place: int, address: int
    ) -> Iterator[bytes | memoryview]:
        size = value_type(klass.element_signature).size
        if length > (limit := (_MAX_RECORD - 25) // size):
            incomplete(f"the array at {address:#x} is cut to {limit:,} elements, HPROF's limit")
            length = limit
        start = self._array_starts(kind, klass, length, np.array([address]), 0)
        yield segment_header(start.nbytes + length * size) + start.tobytes()
        first = (8 * place + klass.header_size) // klass.element_size
        elements = self._by_size[klass.element_size][first : first + length]
        for piece in (elements[at : at + _PIECE] for at in range(0, length, _PIECE)):
            values = self._ids(piece) if klass.holds_references else piece
            yield values.astype(f">u{size}").view(np.uint8).data
            self._heap.image.trim()

    def _array_starts(
        self, kind: int, klass: ArrayKlass, length: int, ids: Ints, room: int
    ) -> Records:
        element = value_type(klass.element_signature)
        if klass.holds_references:
            tag, what = _OBJECT_ARRAY, int(self._heap.classes.mirrors[kind]).to_bytes(8)
        else:
            tag, what = _PRIMITIVE_ARRAY, element.tag.to_bytes(1)
        head = struct.pack(">II", NO_TRACE, length) + what
        return _Template.of(tag, head, [("elements", f"V{room * element.size}")]).filled(ids)

    def _ids(self, stored: Records) -> Records:
        return self._heap.pointers.addresses(stored)


def _groups(keys: Ints, least: int) -> tuple[list[tuple[int, Ints]], Ints]:
    """Each key that occurs `least` times with the indexes at which it stands, and the others'."""
    narrow = keys.astype(np.min_scalar_type(keys.max()))  # up to 16 bits sort in linear time
    order = np.argsort(narrow, kind="stable")
    ordered = narrow.take(order)
    cuts = np.concatenate([[0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [len(keys)]])
    counts = np.diff(cuts)
    common = np.flatnonzero(counts >= least)
    spans = zip(cuts[common].tolist(), cuts[common + 1].tolist(), strict=True)
    groups = [(int(ordered[start]), order[start:end]) for start, end in spans]
    return groups, order[np.repeat(counts < least, counts)]
