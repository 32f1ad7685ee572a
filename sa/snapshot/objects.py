"""The few Java objects that a snapshot holds.

Classes, loaders, modules, threads, locks and method handles are the VM's business, and are kept
with their fields. Of any other object that those refer to, there is only the header.
"""

import re
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from sa.errors import Damaged
from sa.gc.registry import collector_of
from sa.hotspot.vm import HotSpot
from sa.oops.constant_pool import ConstantPool, ConstantPoolCache
from sa.oops.klass import ArrayKlass, ClassLoaderData, InstanceKlass, Klass, OopHolder, klass_at
from sa.oops.references import object_model
from sa.snapshot.metadata import Metadata
from sa.snapshot.recorder import Recorder
from sa.snapshot.spans import Numbers, Spans, distinct, inside, sized, spans_of, steps, within
from sa.snapshot.strings import Strings
from sa.types import Field

_WHOLE = re.compile(
    r"java/lang/(Thread|Thread\$FieldHolder|ThreadGroup|VirtualThread|ClassLoader|Module)"
    r"|java/lang/module/ModuleDescriptor(\$Version)?"
    r"|java/lang/invoke/(?!.*\$\$Lambda).*"
    r"|java/util/concurrent/(locks/(?!.*\$\$Lambda).*|atomic/AtomicInteger|ForkJoinPool"
    r"|ThreadPoolExecutor(\$Worker)?|FutureTask(\$WaitNode)?|\w+Blocking(Queue|Deque))"
)
_MAX_DEPTH = 128  # only the queue of a lock is longer
_MAX_SIZE = 1 << 20  # of a class's statics, and of an array that is kept whole
# Where following every reference would lead to a dozen more objects for each.
_FOLLOWED = {
    "java/lang/Class": ("module", "classLoader"),
    "java/lang/ClassLoader": ("name", "parent"),
    "java/lang/Module": ("name", "descriptor"),
    "java/lang/module/ModuleDescriptor": ("version",),
    "java/lang/module/ModuleDescriptor$Version": ("version",),
}
_CHOSEN_NAMES = (
    "java/lang/Thread",
    "java/lang/VirtualThread",
    "java/lang/ThreadGroup",
    "java/lang/ClassLoader",
)
_MODULE_NAMES = {"java/lang/Module": "name", "java/lang/module/ModuleDescriptor$Version": "version"}


class _Part(NamedTuple):
    """What is kept of each object of one class."""

    kind: Literal["header", "fields", "elements", "mirror", "string"]
    size: int
    references: tuple[int, ...] = ()  # their offsets
    name: int = 0  # the offset of a name
    is_name_public: bool = False


class KeptObjects:
    def __init__(
        self, vm: HotSpot, recorder: Recorder, metadata: Metadata, strings: Strings
    ) -> None:
        self._vm, self._recorder, self._metadata, self._strings = vm, recorder, metadata, strings
        self._model, self._collector = object_model(vm), collector_of(vm)
        self._heap = spans_of([(self._collector.reserved.start, self._collector.reserved.stop)])
        self._classes = distinct(metadata.classes)
        self._parts: dict[int, _Part] = {}
        self._header = _Part("header", self._model.header_size + 7 & -8)
        self._seen: set[int] = set()
        self._is_guessing = False

    def keep_roots(self, stored: Numbers, threads: Numbers) -> None:
        """From classes, loaders, constant pools, the references `stored` in code, and threads."""
        metadata, pools = self._metadata, self._metadata.pools
        caches = metadata.of(pools, ConstantPool, ConstantPool.cache)
        handles = metadata.of(pools, ConstantPool, ConstantPool._resolved_references)
        handles |= metadata.of(caches, ConstantPoolCache, ConstantPoolCache.resolved_references)
        arrays = distinct(self._resolved(self._recorder.values(distinct(handles), keep=True)))
        arrays, classes = self._with_classes(arrays)
        literals = self._elements(arrays, classes)
        self._strings.add_public(literals)
        mirrors = self._in_field(metadata.classes, Klass, Klass._java_mirror)
        loaders = self._in_field(metadata.loaders, ClassLoaderData, ClassLoaderData._class_loader)
        self._walk(np.concatenate((mirrors, loaders, literals, self._resolved(stored), threads)))

    def keep_guesses(self, words: Numbers, mapped: Spans) -> None:
        """What the words of stacks seem to refer to. Some are stale, so no name is believed."""
        model, self._is_guessing = self._model, True
        if model.compressed_oops:
            halves = distinct(words.view(np.uint32).astype(np.int64))
            words = np.concatenate((words, model.oop_base + (halves << model.oop_shift)))
        self._walk(inside(within(self._heap, mapped), words[words % model.alignment == 0]))

    def _walk(self, pending: Numbers) -> None:
        for _ in range(_MAX_DEPTH):
            new = set(distinct(pending).tolist()) - self._seen
            if not new:
                return
            self._seen |= new
            pending = self._keep(*self._with_classes(distinct(np.fromiter(new, np.int64))))

    def _keep(self, objects: Numbers, classes: Numbers) -> Numbers:
        """Keep some objects, and give those that they refer to."""
        order = np.argsort(classes, kind="stable")
        objects, classes = objects[order], classes[order]
        kinds, firsts, counts = np.unique(classes, return_index=True, return_counts=True)
        parts = [self._part_of(klass) for klass in kinds.tolist()]
        found, slots = [objects[:0]], [objects[:0]]
        for part, first, count in zip(parts, firsts.tolist(), counts.tolist(), strict=True):
            these = objects[first : first + count]
            if part.references:
                slots.append((these[:, None] + np.array(part.references)).ravel())
            if part.name and not self._is_guessing:
                add = self._strings.add_public if part.is_name_public else self._strings.add_names
                add(self._load(these + part.name))
            if part.kind == "string":
                self._strings.add(these, self._load(these + self._strings.value_offset))
            elif part.kind == "elements":
                found.append(self._elements(these, classes[first : first + count]))
            elif part.kind == "mirror":
                found.append(self._statics(these, part.size))
        found.append(self._load(np.concatenate(slots)))
        sizes = np.repeat(np.array([part.size for part in parts], np.int64), counts)
        self._recorder.keep(sized(objects, sizes), public=True)
        return np.concatenate(found)

    def _statics(self, mirrors: Numbers, offset: int) -> Numbers:
        """They follow the fields of the Class object itself, references first."""
        vm, recorder = self._vm, self._recorder
        words, counts, holders = (
            recorder.values(mirrors, code, vm.static(f"java_lang_Class::_{name}_offset"))
            for name, code in (("oop_size", "i"), ("static_oop_field_count", "i"), ("klass", "q"))
        )
        sizes = (8 * words).clip(0, _MAX_SIZE)
        counts = np.minimum(counts.clip(0), sizes // self._model.reference_size)
        values = self._load(steps(mirrors + offset, counts, self._model.reference_size))
        recorder.keep(sized(mirrors, sizes), public=True)
        if not self._is_guessing:
            self._strings.add_statics(values, np.repeat(holders, counts))
        return values

    def _elements(self, arrays: Numbers, classes: Numbers) -> Numbers:
        """Of arrays of objects."""
        model, recorder = self._model, self._recorder
        headers = self._metadata.of(classes, Klass, Klass.layout_helper) >> 16 & 0xFF
        lengths = recorder.values(arrays, "i", model.header_size).clip(0, _MAX_SIZE)
        recorder.keep(sized(arrays, headers), public=True)
        return self._load(steps(arrays + headers, lengths, model.reference_size))

    def _with_classes(self, addresses: Numbers) -> tuple[Numbers, Numbers]:
        """Those at which there is an object, and their classes."""
        model = self._model
        addresses = inside(self._heap, addresses)
        headers = self._recorder.values(
            addresses, offset=0 if model.compact_headers else model.klass_offset
        )
        if model.compact_headers:
            narrow = (headers.view(np.uint64) >> np.uint64(model.mark_klass_shift)).view(np.int64)
            headers = model.klass_base + (narrow << model.klass_shift)
        elif model.compressed_classes:
            headers = model.klass_base + ((headers & 0xFFFFFFFF) << model.klass_shift)
        is_object = np.isin(headers, self._classes)
        return addresses[is_object], headers[is_object]

    def _in_field(self, owners: Numbers, cls: type[OopHolder], field: Field[int]) -> Numbers:
        values = self._metadata.of(owners, cls, field)
        is_handle = (found := cls.find(self._vm, field)) and found.type_name == "OopHandle"
        return self._resolved(self._recorder.values(values, keep=True) if is_handle else values)

    def _load(self, slots: Numbers) -> Numbers:
        model = self._model
        if not model.compressed_oops:
            return self._resolved(self._recorder.values(slots, keep=True))
        narrow = self._recorder.values(slots, "I", keep=True)
        return self._resolved(np.where(narrow, model.oop_base + (narrow << model.oop_shift), 0))

    def _resolved(self, references: Numbers) -> Numbers:
        """One by one where objects move, so that the snapshot has what a reader will look up."""
        if not self._collector.moves_concurrently:
            return references
        known = {0: 0}
        for reference in distinct(references).tolist():
            with suppress(Damaged):
                known[reference] = self._model.resolve(reference % (1 << 64))
        return np.array([known.get(each, 0) for each in references.tolist()], np.uint64).view(
            np.int64
        )

    def _part_of(self, address: int) -> _Part:
        if address not in self._parts:
            self._parts[address] = self._header
            with suppress(Damaged):
                self._parts[address] = self._describe(klass_at(self._vm, address))
        return self._parts[address]

    def _describe(self, klass: ArrayKlass | InstanceKlass) -> _Part:
        name = klass.internal_name
        if isinstance(klass, ArrayKlass):
            is_whole = name.startswith("[Ljava/lang/invoke/")
            return _Part("elements" if is_whole else "header", klass.header_size)
        size = klass.layout_helper & ~7
        if name == "java/lang/String":
            return _Part("string", size)
        if name != "java/lang/Class" and not _WHOLE.fullmatch(name):
            # A subclass, such as a program's own Thread, is kept as far as its base goes.
            base = self._part_of(klass.super_address) if klass.super_address else None
            return base or self._header
        fields = klass.instance_fields
        followed = [fields[each] for each in _FOLLOWED.get(name, fields) if each in fields]
        label = fields.get("name" if name in _CHOSEN_NAMES else _MODULE_NAMES.get(name, ""))
        return _Part(
            "mirror" if name == "java/lang/Class" else "fields",
            size,
            tuple(field.offset for field in followed if field.is_reference),
            label.offset if label else 0,
            name in _MODULE_NAMES,
        )
