"""What refers to what in an image of the heap. Objects are named by their place in the image."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sa.errors import Damaged
from sa.heap.chunks import Chunks
from sa.heap.memory import Image
from sa.heap.pointers import Pointers
from sa.heap.roots import Roots
from sa.heap.shapes import Ints, Shapes, ints_at
from sa.hotspot.layouts.frames import CHUNK_HAS_BITMAP
from sa.hotspot.layouts.handles import reference_offsets
from sa.oops.klass import ArrayKlass, Klass, instance_klass_at
from sa.types import integer

_BATCH = 1 << 18  # references
_SHORT_ARRAY = 32
_WEAK = ("java/lang/ref/WeakReference", "java/lang/ref/PhantomReference")
_UNSEEN, _PLAIN, _ARRAY, _SPECIAL = range(4)

Edges = tuple[Ints, Ints]  # the objects that refer, and the addresses that they refer to


class _Reference(Klass, ctype="InstanceKlass"):
    strength = integer("_reference_type")  # 0 for a class that is no java.lang.ref.Reference


class Graph:
    """`damaged` collects the objects whose references could not be read."""

    def __init__(
        self, shapes: Shapes, image: Image, pointers: Pointers, roots: Roots, with_weak: bool
    ) -> None:
        self._shapes, self._image, self._pointers, self._roots = shapes, image, pointers, roots
        self._with_weak = with_weak
        self._unit = shapes.model.reference_size
        self._per_word = 8 // self._unit
        self._words = image.words.data.cast("B").cast("q")
        self._slots = image.words.data.cast("B").cast("I" if self._unit == 4 else "Q")
        self._links = {image.place(holder): held for holder, held in roots.links.items()}
        self._links.pop(-1, None)
        holders = shapes.kinds(image.words, np.array(list(self._links), np.int64))
        self._special = {shapes.mirror, *holders.tolist()}
        self._statics_count_at = shapes.vm.static("java_lang_Class::_static_oop_field_count_offset")
        # By kind: how it is read, and its slots, which also lie end to end in `_all_slots`.
        self._forms, self._firsts, self._counts = np.zeros((3, shapes.room), np.int64)
        self._layouts: dict[int, tuple[int, list[int]]] = {0: (_PLAIN, [])}
        self._forms[0] = _PLAIN
        self._all_slots = np.zeros(1024, np.int64)
        self._slot_count = 0
        self.damaged: list[int] = []

    def edges(self, places: Ints) -> Iterator[Edges]:
        """The references of many objects, in batches of a bounded size."""
        kinds = self._shapes.kinds(self._image.words, places)
        self.damaged += places[kinds == 0].tolist()
        forms = self._forms.take(kinds)
        if (unseen := forms == _UNSEEN).any():
            new, firsts = np.unique(kinds[unseen], return_index=True)
            owners = places[unseen][firsts]
            mirrors = [self._learn(*each) for each in zip(new.tolist(), owners, strict=True)]
            yield owners, np.array(mirrors, np.int64)
            forms = self._forms.take(kinds)
        if special := places[forms == _SPECIAL].tolist():
            targets = [self.targets(place) or [] for place in special]
            addresses = np.array([each for held in targets for each in held], np.uint64)
            yield np.repeat(special, list(map(len, targets))), addresses.view(np.int64)
        for owners, slots in _slots_of(places, self._firsts.take(kinds), self._counts.take(kinds)):
            yield owners, self._addresses_in(self._all_slots.take(slots) + owners * self._per_word)
        if (are_arrays := forms == _ARRAY).any():
            arrays = places[are_arrays]
            lengths = self._shapes.lengths(self._image.words, arrays)
            fits = arrays * self._per_word + lengths < len(self._slots)
            self.damaged += arrays[~fits].tolist()
            firsts = arrays * self._per_word + self._firsts.take(kinds[are_arrays])
            for owners, slots in _slots_of(arrays, firsts, lengths * fits):
                yield owners, self._addresses_in(slots)
        if (are_chunks := kinds == self._shapes.stack_chunk).any():
            yield from self._stack_edges(places[are_chunks])

    def targets(self, place: int) -> list[int] | None:
        """What one object refers to, with nulls; None if `edges` is the better way to ask."""
        try:
            kind = self._shapes.kind(self._words[place + self._shapes.header_word])
            if kind not in self._layouts or kind in (0, self._shapes.stack_chunk):
                return None
            form, offsets = self._layouts[kind]
            first, slots, address = place * self._per_word, self._slots, self._pointers.address
            if form == _ARRAY:
                if (length := self._int(place, self._shapes.model.header_size)) > _SHORT_ARRAY:
                    return None
                return list(map(address, slots[first + offsets[0] :][:length]))
            targets = [address(slots[first + offset]) for offset in offsets]
            return targets + self._beyond_fields(place, kind) if form == _SPECIAL else targets
        except IndexError:
            self.damaged.append(place)
            return []

    def _stack_edges(self, chunks: Ints) -> Iterator[Edges]:
        """The frames of parked virtual threads. Some collectors give them a bitmap."""
        shapes, words, per_word = self._shapes, self._image.words, self._per_word
        kind = shapes.stack_chunk
        header = shapes.classes[kind].layout_helper // 8
        sp_at, size_at, flags_at = (shapes.field_offset(kind, x) for x in ("sp", "size", "flags"))
        flags = ints_at(words, chunks, flags_at & ~3) >> 8 * (flags_at & 3)
        has_bitmap = flags & CHUNK_HAS_BITMAP != 0
        if not has_bitmap.all():
            yield from self._chunks.edges(chunks[~has_bitmap], self.damaged)
        if not len(chunks := chunks[has_bitmap]):
            return
        tops = np.maximum(ints_at(words, chunks, sp_at) - 2, 0)  # with the saved frame pointer
        counts = np.clip(ints_at(words, chunks, size_at) - tops, 0, len(words))
        for owners, slots in _slots_of(chunks, (header + tops) * per_word, counts * per_word):
            bitmaps = owners + header + ints_at(words, owners, size_at)
            bits = slots - header * per_word
            slots += owners * per_word
            is_set = words.take(bitmaps + (bits >> 6), mode="clip") >> (bits & 63) & 1 == 1
            yield owners[is_set], self._addresses_in(slots[is_set])

    @cached_property
    def _chunks(self) -> Chunks:
        return Chunks(self._shapes, self._image, self._pointers)

    def _addresses_in(self, slots: Ints) -> Ints:
        return self._pointers.addresses(self._pointers.slots.take(slots, mode="clip"))

    def _beyond_fields(self, place: int, kind: int) -> list[int]:
        held = self._links.get(place, [])
        if kind != self._shapes.mirror:
            return held
        first = (place + self._shapes.classes[kind].layout_helper // 8) * self._per_word
        count = min(self._int(place, self._statics_count_at), 0xFFFF)
        return [*map(self._pointers.address, self._slots[first : first + count]), *held]

    def _int(self, place: int, offset: int) -> int:
        return self._words[place + offset // 8] >> 8 * (offset % 8) & 0xFFFFFFFF

    def _learn(self, kind: int, example: int) -> int:
        """Work out a kind's slots. Gives its mirror, which any instance keeps alive."""
        klass = self._shapes.classes[kind]
        form, slots = _SPECIAL if kind in self._special else _PLAIN, []
        try:
            if not isinstance(klass, ArrayKlass):
                slots = [offset // self._unit for offset in self._field_offsets(klass)]
            elif klass.holds_references:
                form, slots = _ARRAY, [klass.header_size // self._unit]
        except Damaged:
            self.damaged.append(example)
        self._forms[kind], self._layouts[kind] = form, (form, slots)
        if form == _ARRAY:
            self._firsts[kind] = slots[0]
        elif form == _PLAIN:
            first, self._slot_count = self._slot_count, self._slot_count + len(slots)
            if self._slot_count > len(self._all_slots):
                self._all_slots = np.resize(self._all_slots, 2 * self._slot_count)
            self._all_slots[first : self._slot_count] = slots
            self._firsts[kind], self._counts[kind] = first, len(slots)
        return self._roots.mirrors.get(kind, 0)

    def _field_offsets(self, klass: Klass) -> list[int]:
        vm = klass.vm
        offsets = reference_offsets(vm, klass.address)
        now = _Reference(vm, klass.address)
        if now.raw(Klass.symbol) != klass.raw(Klass.symbol):
            raise Damaged("a class was unloaded")
        if not now.strength:
            return offsets
        # The collector treats a Reference's own fields apart, so the oop maps leave them out.
        lineage = list(klass.lineage())
        is_weak = not self._with_weak and any(each.internal_name in _WEAK for each in lineage)
        own = {
            field.offset
            for field in instance_klass_at(vm, lineage[-2].address).instance_fields.values()
            if field.is_reference and not (is_weak and field.name == "referent")
        }
        return sorted(own.union(offsets))


def _slots_of(owners: Ints, firsts: Ints, counts: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Each owner as often as its count, beside the numbers from its first on, in batches."""
    ends = np.cumsum(counts)
    shifts = firsts - (ends - counts)
    for low in range(0, int(ends[-1]), _BATCH):
        high = min(low + _BATCH, int(ends[-1]))
        part = slice(ends.searchsorted(low, "right"), ends.searchsorted(high) + 1)
        taken = np.minimum(ends[part], high) - np.maximum(ends[part] - counts[part], low)
        yield np.repeat(owners[part], taken), np.arange(low, high) + np.repeat(shifts[part], taken)
