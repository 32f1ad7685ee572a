"""Writing the heap as an HPROF file, in the way in which the VM itself does."""

import gzip
import struct
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

from sa.errors import Damaged, salvage
from sa.graph.roots import RootKind, Roots
from sa.heap.ahead import ahead
from sa.heap.capture import CapturedHeap, capture_heap
from sa.heap.hprof_records import (
    NO_TRACE,
    REFERENCE,
    ObjectWriter,
    RecordBatch,
    record_header,
    segment_header,
    value_type,
)
from sa.heap.parked import ThreadsWithRoots, virtual_thread_kind, with_parked
from sa.heap.room import Output
from sa.heap.shapes import Shapes
from sa.heap.thread_roots import RootThread
from sa.heap.view import HeapScope
from sa.hotspot.vm import HotSpot
from sa.oops.fields import JavaField
from sa.oops.klass import InstanceKlass, instance_klass_at
from sa.oops.loaders import loaded_classes
from sa.oops.references import object_model
from sa.oops.utf8 import encode_modified_utf8
from sa.output import whole_file
from sa.schema import Key, json_form
from sa.stacks.results import JavaFrame

_MAGIC = b"JAVA PROFILE 1.0.2\0"
_UTF8, _LOAD_CLASS, _FRAME, _TRACE, _END = 1, 2, 4, 5, 0x2C
_JNI_GLOBAL, _JNI_LOCAL, _JAVA_FRAME, _STICKY_CLASS, _THREAD, _CLASS = 1, 2, 3, 5, 8, 0x20
_NO_LINE, _NATIVE_LINE = -1, -3
# The file's size for each byte of heap, if all objects are as small as they can be.
_GROWTH, _GROWTH_IF_COMPACT = 2.0, 3.2
_ROOTS_AT_ONCE = 1 << 16
_BATCH_WORDS = 1 << 19
_WRITE, _WRITES_BEHIND = 2 << 20, 2  # bytes, and how many such may wait for the writing thread
_JOB = "Writing the heap dump"


@json_form(pause_seconds=Key(via=lambda seconds: round(seconds, 4)))
class HeapDump(NamedTuple):
    """An HPROF file that was written."""

    path: Path
    size: int  # of the file
    objects: int
    classes: int
    counted: Literal["all", "reachable", "live"]  # as in a histogram
    pause_seconds: float


class _Class(NamedTuple):
    """What must be known of a class before the VM runs on."""

    fields: list[JavaField]
    constants: int  # the array of its constant pool's strings and call sites


def dump_heap(vm: HotSpot, path: Path, live: bool, compress: bool, force: bool) -> HeapDump:
    classes: dict[int, _Class] = {}

    def describe(shapes: Shapes) -> None:
        classes.clear()
        classes.update(_describe(shapes))

    def write(heap: CapturedHeap) -> tuple[int, int, HeapScope]:
        if file.tell():  # ext4 writes out at `close` any file that was cut, even an empty one
            file.seek(0)
            file.truncate()
        with gzip.GzipFile("", "wb", 1, file) if compress else nullcontext(file) as out:
            dump = _Dump(heap, classes)
            writes = (partial(out.writelines, each) for each in _gathered(dump.pieces()))
            for _ in ahead(writes, _WRITES_BEHIND):
                pass
        return dump.objects, dump.class_count, heap.scope

    file: BinaryIO
    with whole_file(path, force) as file:
        growth = _GROWTH_IF_COMPACT if object_model(vm).compact_headers else _GROWTH
        output = Output(path.parent, 1 if compress else growth)
        scope, learn = HeapScope.of(vm, live), partial(_learn_fields, vm)
        counts, pause = capture_heap(vm, write, scope, describe, output, beforehand=learn)
        objects, class_count, scope = counts
        return HeapDump(path, file.tell(), objects, class_count, scope.value, pause)


def _gathered(pieces: Iterator[bytes | memoryview]) -> Iterator[list[bytes | memoryview]]:
    some: list[bytes | memoryview] = []
    size = 0
    for piece in pieces:
        some.append(piece)
        if (size := size + len(piece)) >= _WRITE:
            yield some
            some, size = [], 0
    yield some


def _learn_fields(vm: HotSpot) -> None:
    """Read the classes' fields now, to take the slowest part of `_describe` out of the pause."""
    for klass in loaded_classes(vm) if vm.target.is_live else ():
        with suppress(Damaged):
            _ = instance_klass_at(vm, klass.address).fields


def _describe(shapes: Shapes) -> Iterator[tuple[int, _Class]]:
    vm = shapes.vm
    for kind, name in shapes.names.items():
        klass = shapes.classes[kind]
        with salvage(f"the class {name}, with its instances,"):
            if not isinstance(klass, InstanceKlass):
                yield kind, _Class([], 0)
            elif klass.has_reached("loaded"):
                constants = klass.constants.resolved_references_address
                fields = instance_klass_at(vm, klass.address).fields
                yield kind, _Class(fields, constants)


class _Dump:
    def __init__(self, heap: CapturedHeap, classes: dict[int, _Class]) -> None:
        self._heap, self._classes = heap, classes
        self._mirrors: list[int] = heap.classes.mirrors.tolist()
        is_held = heap.are_in_scope(heap.classes.mirrors)
        self.kinds = [kind for kind in classes if is_held[kind]]
        # By mirror. A VM may have several forms of one array class.
        self._serials = {self._mirrors[kind]: kind for kind in self.kinds}
        self._fields = {kind: self._instance_fields(kind) for kind in self.kinds}
        mirror = classes.get(heap.shapes.mirror, _Class([], 0))
        self._mirror_offsets = {each.name: each.offset for each in mirror.fields}
        self._ids: dict[str, int] = {}
        self.objects, self.class_count = 0, len(self._serials)

    def pieces(self) -> Iterator[bytes | memoryview]:
        roots, threads = self._with_virtual_threads()
        loads = [*map(self._load_class, self._serials.values()), *self._traces(threads)]
        dumps = b"".join(map(self._class_dump, self._serials.values()))
        yield _MAGIC + struct.pack(">IQ", REFERENCE.size, int(1000 * time.time()))
        yield b"".join(
            _record(_UTF8, struct.pack(">Q", number) + encode_modified_utf8(text))
            for text, number in self._ids.items()
        )
        yield b"".join(loads)
        yield segment_header(len(dumps)) + dumps
        yield from self._roots(roots)
        yield from ObjectWriter(self._heap, self._fields).segments(self._batches())
        yield _record(_END, b"")

    def _id(self, text: str) -> int:
        return self._ids.setdefault(text, len(self._ids) + 1)

    def _super(self, kind: int) -> int:
        shapes = self._heap.shapes
        if not isinstance(klass := shapes.classes[kind], InstanceKlass):
            return shapes.kind_of.get(shapes.vm.well_known_class("Object"), 0)
        return shapes.kind_of.get(klass.super_address, 0)

    def _own_fields(self, kind: int, static: bool) -> list[JavaField]:
        fields = self._classes[kind].fields
        return [each for each in fields if each.is_static == static and not each.is_injected]

    def _instance_fields(self, kind: int) -> list[JavaField]:
        """An instance's fields: its own first, then those of each superclass."""
        lineage: dict[int, None] = {}
        while kind in self._classes and kind not in lineage:
            lineage[kind] = None
            kind = self._super(kind)
        return [field for each in lineage for field in self._own_fields(each, static=False)]

    def _load_class(self, kind: int) -> bytes:
        name = self._id(self._heap.shapes.names[kind])
        return _record(_LOAD_CLASS, struct.pack(">IQIQ", kind, self._mirrors[kind], NO_TRACE, name))

    def _with_virtual_threads(self) -> ThreadsWithRoots:
        heap, found = self._heap, [np.zeros(0, np.int64)]
        if (kind := virtual_thread_kind(heap)) > 0:
            found += (each.addresses[each.kinds == kind] for each in heap.view.objects())
        return with_parked(heap, heap.roots_in_scope, np.concatenate(found))

    def _traces(self, threads: list[RootThread]) -> Iterator[bytes]:
        """The records of the stack traces. Threads at the same place share that of the frame."""
        yield _record(_TRACE, struct.pack(">III", NO_TRACE, 0, 0))
        shapes = self._heap.shapes
        kinds = {shapes.names[kind].replace("/", "."): kind for kind in self._serials.values()}
        numbers: dict[JavaFrame, int] = {}
        stacks: dict[int, bytes] = {}  # by identity, as parked threads share their frames
        for serial, thread in enumerate(threads, 1):
            if id(thread.frames) not in stacks:
                for frame in (each for each in thread.frames if each not in numbers):
                    numbers[frame] = len(numbers) + 1
                    yield self._frame(numbers[frame], frame, kinds)
                ids = [numbers[frame] for frame in thread.frames]
                stacks[id(thread.frames)] = struct.pack(f">I{len(ids)}Q", len(ids), *ids)
            head = struct.pack(">II", NO_TRACE + serial, serial)
            yield _record(_TRACE, head + stacks[id(thread.frames)])

    def _frame(self, number: int, frame: JavaFrame, kinds: dict[str, int]) -> bytes:
        texts = (frame.name, frame.signature, frame.source_file or "Unknown Source")
        name = frame.class_name
        kind = kinds.get(name.replace("/", "+")) or kinds.get(name.partition("/")[0], 0)
        line = _NATIVE_LINE if frame.is_native else frame.line or _NO_LINE
        return _record(_FRAME, struct.pack(">4QIi", number, *map(self._id, texts), kind, line))

    def _class_dump(self, kind: int) -> bytes:
        self._heap.image.trim()
        mirror, constants = self._mirrors[kind], self._classes[kind].constants
        statics = [
            self._named(each.name, each.signature)
            + self._value(mirror, each.offset, each.signature)
            for each in self._own_fields(kind, static=True)
        ]
        # Two things that the VM holds for a class appear as statics, so that they have an owner.
        hidden = {
            "<resolved_references>": constants,
            "<init_lock>": self._held(mirror, "init_lock"),
        }
        statics += [self._named(name, "L") + at.to_bytes(8) for name, at in hidden.items() if at]
        fields = [self._named(each.name, each.signature) for each in self._own_fields(kind, False)]
        head = struct.pack(
            ">BQIQQQQ16xIH",
            _CLASS,
            mirror,
            NO_TRACE,
            self._mirrors[self._super(kind)],
            self._heap.classes.loaders.get(kind, 0),
            self._held(mirror, "signers"),
            self._held(mirror, "protectionDomain") or self._held(mirror, "protection_domain"),
            sum(value_type(each.signature).size for each in self._fields[kind]),
            0,  # constant pool entries, which the VM never writes either
        )
        return b"".join(
            [head, len(statics).to_bytes(2), *statics, len(fields).to_bytes(2), *fields]
        )

    def _named(self, name: str, signature: str) -> bytes:
        return struct.pack(">QB", self._id(name), value_type(signature).tag)

    def _held(self, mirror: int, name: str) -> int:
        """A reference in a field of java.lang.Class that not every VM has."""
        offset = self._mirror_offsets.get(name) or self._mirror_offsets.get(f"<{name}>")
        return int.from_bytes(self._value(mirror, offset, "L")) if offset else 0

    def _value(self, address: int, offset: int, signature: str) -> bytes:
        heap, kind = self._heap, value_type(signature)
        size = heap.shapes.model.reference_size if kind is REFERENCE else kind.size
        word = int(heap.image.words.take(heap.image.place(address) + offset // 8, mode="clip"))
        value = word >> 8 * (offset % 8) & (1 << 8 * size) - 1
        return (heap.pointers.address(value) if kind is REFERENCE else value).to_bytes(kind.size)

    def _roots(self, roots: Roots) -> Iterator[bytes]:
        """The roots' records. Of the classes, the VM's own dumps have only the boot loader's."""
        loaders = self._heap.classes.loaders
        boot = [self._mirrors[kind] for kind in self.kinds if not loaders.get(kind)]
        is_written = ~roots.are(RootKind.CLASS) | np.isin(roots.objects, boot)
        roots = roots.select(is_written & self._heap.are_in_scope(roots.objects))
        for first in range(0, len(roots.objects), _ROOTS_AT_ONCE):
            columns = (roots.kinds, roots.objects, roots.threads + 1, roots.depths)
            rows = (column[first : first + _ROOTS_AT_ONCE].tolist() for column in columns)
            if records := b"".join(map(_root, *rows)):
                yield segment_header(len(records)) + records

    def _batches(self) -> Iterator[RecordBatch]:
        heap = self._heap
        is_written = np.zeros(heap.shapes.room, np.bool_)
        is_written[self.kinds] = True
        parts, words = [], 0
        for found in heap.view.objects(_JOB, always_report=True, may_scout=False):
            places = heap.image.place(found.origin) + found.starts
            keep = is_written.take(found.kinds)
            # A class has its own record; only those of the primitive types are plain instances.
            mirrors = np.flatnonzero(found.kinds == heap.shapes.mirror)
            keep[mirrors] &= (
                heap.image.words[places[mirrors] + heap.shapes.mirrored_class_word] == 0
            )
            part = RecordBatch(places, found.addresses, found.kinds)
            if keep.any():
                parts.append(part if keep.all() else RecordBatch(*(each[keep] for each in part)))
                self.objects += len(parts[-1].kinds)
                words += int(found.sizes.sum())
            if words >= _BATCH_WORDS:
                yield RecordBatch.joined(parts)
                parts, words = [], 0
        if parts:
            yield RecordBatch.joined(parts)


def _root(kind: int, address: int, serial: int, depth: int) -> bytes:
    match kind:
        case RootKind.CLASS:
            return struct.pack(">BQ", _STICKY_CLASS, address)
        case RootKind.THREAD:
            return struct.pack(">BQII", _THREAD, address, serial, NO_TRACE + serial)
        case RootKind.FRAME | RootKind.CODE:
            return struct.pack(">BQIi", _JAVA_FRAME, address, serial, depth)
        case RootKind.JNI_LOCAL | RootKind.HANDLE:
            return struct.pack(">BQIi", _JNI_LOCAL, address, serial, depth)
        case RootKind.JNI_GLOBAL | RootKind.VM:
            return struct.pack(">BQQ", _JNI_GLOBAL, address, 0)
    return b""  # nor are the other kinds in the VM's own dumps


def _record(tag: int, body: bytes) -> bytes:
    return record_header(tag, len(body)) + body
