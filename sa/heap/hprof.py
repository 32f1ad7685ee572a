"""Writing the heap as an HPROF file, in the way in which the VM itself does."""

import gzip
import struct
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from sa.errors import Damaged, salvage
from sa.heap.capture import CapturedHeap, capture_heap
from sa.heap.hprof_records import (
    NO_TRACE,
    REFERENCE,
    Batch,
    ObjectWriter,
    record_header,
    segment_header,
    value_type,
)
from sa.heap.roots import Root, RootKind
from sa.heap.view import Scope
from sa.hotspot.vm import HotSpot
from sa.oops.fields import JavaField
from sa.oops.klass import InstanceKlass, instance_klass_at
from sa.oops.loaders import loaded_classes
from sa.oops.utf8 import encode_modified_utf8
from sa.output import whole_file

_MAGIC = b"JAVA PROFILE 1.0.2\0"
_UTF8, _LOAD_CLASS, _FRAME, _TRACE, _END = 1, 2, 4, 5, 0x2C
_JNI_GLOBAL, _JNI_LOCAL, _JAVA_FRAME, _STICKY_CLASS, _THREAD, _CLASS = 1, 2, 3, 5, 8, 0x20
_NO_LINE, _NATIVE_LINE = -1, -3
_BATCH_WORDS = 1 << 19
_JOB = "Writing the heap dump"


class HeapDump(NamedTuple):
    path: Path
    size: int  # of the file
    objects: int
    classes: int
    counted: str  # as in a histogram
    pause_seconds: float


class _Class(NamedTuple):
    """What must be known of a class before the VM runs on."""

    fields: list[JavaField]
    constants: int  # the array of its constant pool's strings and call sites


def dump_heap(vm: HotSpot, path: Path, live: bool, compress: bool, force: bool) -> HeapDump:
    classes: dict[int, _Class] = {}

    def describe(heap: CapturedHeap) -> None:
        classes.clear()
        classes.update(_describe(heap))

    def write(heap: CapturedHeap) -> tuple[int, int, str]:
        file.seek(0)
        file.truncate()
        with gzip.GzipFile("", "wb", 1, file) if compress else nullcontext(file) as out:
            dump = _Dump(heap, classes)
            for piece in dump.pieces():
                out.write(piece)
        return dump.objects, len(dump.kinds), heap.scope.value

    file: BinaryIO
    with whole_file(path, force) as file:
        if vm.target.is_live:
            _learn_fields(vm)
        counts, pause = capture_heap(vm, write, Scope.of(vm, live), in_pause=describe)
        return HeapDump(path, file.tell(), *counts, pause)


def _learn_fields(vm: HotSpot) -> None:
    """They are remembered, which takes the slowest part of `_describe` out of the pause."""
    for klass in loaded_classes(vm):
        with suppress(Damaged):
            _ = instance_klass_at(vm, klass.address).fields


def _describe(heap: CapturedHeap) -> Iterator[tuple[int, _Class]]:
    vm = heap.vm
    for kind, name in heap.shapes.names.items():
        klass = heap.shapes.classes[kind]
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
        self._mirrors = heap.roots.mirrors
        self.kinds = [kind for kind in classes if heap.holds(self._mirrors.get(kind, 0))]
        self._fields = {kind: self._instance_fields(kind) for kind in self.kinds}
        mirror = classes.get(heap.shapes.mirror, _Class([], 0))
        self._mirror_offsets = {each.name: each.offset for each in mirror.fields}
        self._ids: dict[str, int] = {}
        self.objects = 0

    def pieces(self) -> Iterator[bytes | memoryview]:
        loads = [*map(self._load_class, self.kinds), *self._traces()]
        dumps = b"".join([*map(self._class_dump, self.kinds), *self._roots()])
        yield _MAGIC + struct.pack(">IQ", REFERENCE.size, int(1000 * time.time()))
        yield b"".join(
            _record(_UTF8, struct.pack(">Q", number) + encode_modified_utf8(text))
            for text, number in self._ids.items()
        )
        yield b"".join(loads)
        yield segment_header(len(dumps)) + dumps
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
        """Its own first, then those of each superclass."""
        lineage: dict[int, None] = {}
        while kind in self._classes and kind not in lineage:
            lineage[kind] = None
            kind = self._super(kind)
        return [field for each in lineage for field in self._own_fields(each, static=False)]

    def _load_class(self, kind: int) -> bytes:
        name = self._id(self._heap.shapes.names[kind])
        return _record(_LOAD_CLASS, struct.pack(">IQIQ", kind, self._mirrors[kind], NO_TRACE, name))

    def _traces(self) -> Iterator[bytes]:
        yield _record(_TRACE, struct.pack(">III", NO_TRACE, 0, 0))
        shapes = self._heap.shapes
        kinds = {shapes.names[kind].replace("/", "."): kind for kind in self.kinds}
        count = 0
        for serial, thread in enumerate(self._heap.roots.threads, 1):
            for frame in thread.frames:
                count += 1
                texts = (frame.name, frame.signature, frame.source_file or "Unknown Source")
                name = frame.class_name
                kind = kinds.get(name.replace("/", "+")) or kinds.get(name.partition("/")[0], 0)
                line = _NATIVE_LINE if frame.is_native else frame.line or _NO_LINE
                yield _record(
                    _FRAME, struct.pack(">4QIi", count, *map(self._id, texts), kind, line)
                )
            ids = range(count - len(thread.frames) + 1, count + 1)
            head = struct.pack(">III", NO_TRACE + serial, serial, len(ids))
            yield _record(_TRACE, head + struct.pack(f">{len(ids)}Q", *ids))

    def _class_dump(self, kind: int) -> bytes:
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
            self._mirrors.get(self._super(kind), 0),
            self._heap.roots.loaders[kind],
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

    def _roots(self) -> Iterator[bytes]:
        roots = self._heap.roots
        boot = {self._mirrors[kind] for kind in self.kinds if not roots.loaders[kind]}
        for root in roots.roots:
            if self._heap.holds(root.address) and (
                root.kind != RootKind.CLASS or root.address in boot
            ):
                yield _root(root)

    def _batches(self) -> Iterator[Batch]:
        heap = self._heap
        is_written = np.zeros(heap.shapes.room, np.bool_)
        is_written[self.kinds] = True
        parts, words = [], 0
        for found in heap.view.objects(_JOB, always_report=True):
            places = heap.image.place(found.origin) + found.starts
            keep = is_written.take(found.kinds)
            # A class has its own record; only those of the primitive types are plain instances.
            mirrors = np.flatnonzero(found.kinds == heap.shapes.mirror)
            keep[mirrors] &= (
                heap.image.words[places[mirrors] + heap.shapes.mirrored_class_word] == 0
            )
            part = Batch(places, found.addresses, found.kinds)
            if keep.any():
                parts.append(part if keep.all() else Batch(*(each[keep] for each in part)))
                self.objects += len(parts[-1].kinds)
                words += int(found.sizes.sum())
            if words >= _BATCH_WORDS:
                yield Batch.joined(parts)
                parts, words = [], 0
        if parts:
            yield Batch.joined(parts)


def _root(root: Root) -> bytes:
    serial = root.thread + 1
    match root.kind:
        case RootKind.CLASS:
            return struct.pack(">BQ", _STICKY_CLASS, root.address)
        case RootKind.THREAD:
            return struct.pack(">BQII", _THREAD, root.address, serial, NO_TRACE + serial)
        case RootKind.FRAME:
            return struct.pack(">BQIi", _JAVA_FRAME, root.address, serial, root.depth)
        case RootKind.JNI_LOCAL:
            return struct.pack(">BQIi", _JNI_LOCAL, root.address, serial, root.depth)
        case RootKind.JNI_GLOBAL | RootKind.VM:
            return struct.pack(">BQQ", _JNI_GLOBAL, root.address, 0)
    return b""  # nor are the other kinds in the VM's own dumps


def _record(tag: int, body: bytes) -> bytes:
    return record_header(tag, len(body)) + body
