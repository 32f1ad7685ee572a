"""The class and size of many objects at once, from their headers.

Objects are named by the index of their first word in an array of 64-bit words. Classes are named
by a small number, their kind, which indexes the tables here. Kind 0 is no class.
"""

import mmap
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import Damaged, bounded, salvage
from sa.hotspot.vm import HotSpot
from sa.oops.klass import (
    ArrayKlass,
    InstanceKlass,
    Klass,
    instance_klass_at,
    internal_names,
    klass_at,
)
from sa.oops.loaders import all_classes
from sa.oops.references import object_model

Ints = NDArray[np.int64]
MARGIN = 512  # what gives an object's size lies within this many bytes of its start
_LOW_HALF = 0xFFFFFFFF
_MAX_STRANGERS = 10_000
_STACK_CHUNK = "jdk/internal/vm/StackChunk"
_FILLERS = ("jdk/internal/vm/Filler", "[Ljdk/internal/vm/Filler", "Ljdk/internal/vm/Filler")


class Objects(NamedTuple):
    """Neighbouring objects, in order of address."""

    origin: int  # the address of word 0
    starts: Ints
    kinds: Ints
    sizes: Ints  # in words

    def select(self, which: NDArray[Any]) -> "Objects":
        return Objects(self.origin, self.starts[which], self.kinds[which], self.sizes[which])

    @property
    def addresses(self) -> Ints:
        return self.origin + 8 * self.starts


class Shapes:
    """The classes that the VM has at this moment."""

    def __init__(self, vm: HotSpot) -> None:
        self.vm = vm
        self.model = model = object_model(vm)
        self._alignment = bounded(model.alignment - 8, 248, "the objects' alignment") + 8
        self.classes: dict[int, Klass] = {}  # by kind
        self.names: dict[int, str] = {}  # of the kinds that are shown, with slashes
        self.kind_of: dict[int, int] = {}  # by the address of the Klass
        self.mirror = self.stack_chunk = -1
        found = all_classes(vm)
        texts = internal_names(vm, found)
        self.room = room = len(found) + 1 + _MAX_STRANGERS  # every kind is below this
        self._fixed_bytes = np.zeros(room, np.int64)
        self._element_bytes = np.zeros(room, np.int64)
        self._strangers: dict[int, int] = {}
        for klass in found:
            with salvage(f"the class at {klass.address:#x}"):
                name = texts.get(klass.address) or klass.internal_name
                kind = self.kind_of[klass.address] = self._add(klass)
                if not name.startswith(_FILLERS):
                    self.names[kind] = name
                if name == _STACK_CHUNK:
                    self.stack_chunk = kind
                    self._stack_size_at = self.field_offset(kind, "size")
        self.mirror = self.kind_of.get(vm.well_known_class("Class"), -1)
        self._mirror_size_at = vm.static("java_lang_Class::_oop_size_offset")
        self.mirrored_class_word = vm.static("java_lang_Class::_klass_offset") // 8
        self.header_word = 0 if model.compact_headers else model.klass_offset // 8
        self._index_classes()

    def name(self, kind: int) -> str:
        """A class's name as `Class.getName()` gives it. It is empty for fillers and the like."""
        name = self.names.get(kind, "")
        with suppress(Damaged):  # only the suffix of an anonymous class takes another read
            return name and self.classes[kind].external_name(name)
        return name.replace("/", ".")

    def name_latecomers(self) -> None:
        """Show the classes that were met in objects, and that the VM has loaded since."""
        if met := {address: kind for address, kind in self._strangers.items() if kind}:
            for klass in all_classes(self.vm):
                if (kind := met.get(klass.address)) and not klass.internal_name.startswith(
                    _FILLERS
                ):
                    self.names[kind] = klass.internal_name

    def field_offset(self, kind: int, name: str) -> int:
        klass = instance_klass_at(self.vm, self.classes[kind].address)
        if name not in klass.instance_fields:
            raise Damaged(f"{klass.name} has no field {name}")
        return klass.instance_fields[name].offset

    def candidates(self, words: Ints, count: int) -> tuple[Ints, Ints]:
        """The start and kind of everything in the first `count` words that looks like an object."""
        keys = self._keys(words[self.header_word : self.header_word + count])
        if self.model.compressed_classes:
            starts = np.flatnonzero(self._is_class.take(keys, mode="clip"))
            return starts, self._look_up(keys.take(starts))
        starts = np.flatnonzero((keys >= self._sorted[0]) & (keys <= self._sorted[-1]))
        kinds = self._look_up(keys.take(starts))
        return starts[kinds != 0], kinds[kinds != 0]

    def known_kinds(self, words: Ints, starts: Ints) -> Ints:
        """The kinds of what may or may not be objects."""
        return self._look_up(self._keys(_words_at(words, starts, self.header_word)))

    def kinds(self, words: Ints, starts: Ints) -> Ints:
        """The kinds of objects. Only a damaged one has kind 0."""
        kinds = self.known_kinds(words, starts)
        if not kinds.all():
            strange = np.flatnonzero(kinds == 0)
            headers = words.take(starts[strange] + self.header_word, mode="clip")
            kinds[strange] = [self.kind(header) for header in headers.tolist()]
        return kinds

    def kind(self, header: int) -> int:
        """The kind of one object, from the word that names its class."""
        address = self.model.klass_in(header)
        return self.kind_of.get(address) or self._stranger(address)

    def lengths(self, words: Ints, starts: Ints) -> Ints:
        """The lengths of arrays. For other objects the result means nothing."""
        return ints_at(words, starts, self.model.header_size)

    def sizes(self, words: Ints, starts: Ints, kinds: Ints) -> Ints:
        """The sizes of objects, in words."""
        sizes = self.lengths(words, starts)
        sizes *= self._element_bytes.take(kinds)
        sizes += self._fixed_bytes.take(kinds)
        if (mirrors := kinds == self.mirror).any():  # a class's statics lie in its mirror
            own = 8 * ints_at(words, starts[mirrors], self._mirror_size_at)
            sizes[mirrors] = np.maximum(own, sizes[mirrors])
        if self.stack_chunk > 0 and (chunks := kinds == self.stack_chunk).any():
            stack = ints_at(words, starts[chunks], self._stack_size_at)
            bitmap = (stack * (8 // self.model.reference_size) + 63) // 64
            sizes[chunks] += 8 * (stack + bitmap)
        sizes >>= 3
        if self._alignment > 8:
            sizes &= -self._alignment // 8
        return sizes

    def _add(self, klass: Klass) -> int:
        kind = len(self.classes) + 1
        if isinstance(klass, ArrayKlass):
            fixed, self._element_bytes[kind] = klass.header_size, klass.element_size
        else:
            fixed = bounded(klass.layout_helper & ~7, 1 << 28, "the size of an instance")
        self._fixed_bytes[kind] = max(fixed, 8) + self._alignment - 1
        self.classes[kind] = klass
        return kind

    def _stranger(self, address: int) -> int:
        """A class that is in no loader's list: archived and not yet loaded, or being unloaded.

        Its objects take up room, but like the VM's own tools we do not show them.
        """
        if address not in self._strangers and len(self._strangers) < _MAX_STRANGERS:
            self._strangers[address] = 0
            with suppress(Damaged):
                klass = klass_at(self.vm, address)
                *_, root = klass.lineage()
                # An archived array class is not yet tied to its superclass.
                is_tied = root.address == self.vm.well_known_class("Object")
                if is_tied if isinstance(klass, InstanceKlass) else klass.internal_name[:1] == "[":
                    self._strangers[address] = self._add(klass)
        return self._strangers.get(address, 0)

    def _index_classes(self) -> None:
        model = self.model
        self._sorted = np.array(sorted(self.kind_of), np.uint64).view(np.int64)
        if not len(self._sorted):
            raise Damaged("the VM has no classes")
        self._kinds = np.array([self.kind_of[each] for each in sorted(self.kind_of)], np.int64)
        if not model.compressed_classes:
            return
        # A table with an entry for each 8 bytes of class space, and an empty one at either end.
        narrow = (self._sorted - model.klass_base) >> model.klass_shift
        fits = (narrow > 0) & (narrow <= _LOW_HALF)
        self._key_shift = max(3 - model.klass_shift, 0)
        keys = narrow[fits] >> self._key_shift
        lowest = int(keys.min(initial=_LOW_HALF))
        self._key_base = lowest - 1 if lowest > 1 << 20 else 0
        keys -= self._key_base
        size = bounded(int(keys.max(initial=0)) + 2, 1 << 29, "the size of the class space")
        self._is_class, by_key = sparse_zeros(size, np.bool_), sparse_zeros(size, np.int32)
        self._is_class[keys], by_key[keys] = True, self._kinds[fits]
        self._kinds = by_key

    def _keys(self, headers: Ints) -> Ints:
        if not self.model.compressed_classes:
            return headers
        if self.model.compact_headers:
            keys = (headers.view(np.uint64) >> self.model.mark_klass_shift).view(np.int64)
        else:
            keys = headers & _LOW_HALF
        if self._key_shift:
            keys >>= self._key_shift
        if self._key_base:
            keys -= self._key_base
        return keys

    def _look_up(self, keys: Ints) -> Ints:
        if self.model.compressed_classes:
            return self._kinds.take(keys, mode="clip").astype(np.int64)
        at = np.searchsorted(self._sorted[:-1], keys)
        return np.where(self._sorted[at] == keys, self._kinds[at], 0)


def sparse_zeros(count: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Zeros of which only the written pages take memory; numpy would ask for huge ones."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)


def ints_at(words: Ints, starts: Ints, offset: int) -> Ints:
    """The unsigned 32-bit field at `offset` in each object."""
    values = _words_at(words, starts, offset // 8)
    if offset % 8:
        return (values.view(np.uint64) >> 32).view(np.int64)
    return values & _LOW_HALF


def _words_at(words: Ints, starts: Ints, index: int) -> Ints:
    return words[min(index, len(words) - 1) :].take(starts, mode="clip")
