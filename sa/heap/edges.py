"""What refers to what in an image of the heap. Objects are named by their place in the image."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sa.errors import Damaged
from sa.graph.objects import CLEARED, Strength
from sa.heap.chunks import Chunks
from sa.heap.class_ties import ClassTies
from sa.heap.memory import HeapImage
from sa.heap.pointers import Pointers
from sa.heap.shapes import Ints, Shapes
from sa.hotspot.layouts.handles import reference_offsets
from sa.oops.klass import ArrayKlass, Klass, instance_klass_at
from sa.types import integer

_BATCH = 1 << 18  # references
_SHORT_ARRAY = 32
_STRENGTHS = {f"java/lang/ref/{each.name.title()}Reference": each for each in Strength}
_UNSEEN, _PLAIN, _ARRAY, _SPECIAL = range(4)


class Wanted(NamedTuple):
    """Which of the edges that do not matter to a full collection are asked for."""

    weak_referents: bool  # and phantom ones
    lasting_classes: bool  # from an object to its class, where that is a root anyway


class Edges(NamedTuple):
    """A table with a row for each reference."""

    owners: Ints  # indexes into the places that were asked about
    addresses: Ints  # of what they refer to; 0 for null
    strengths: NDArray[np.uint8]  # a Strength for a Reference's referent, and otherwise 0

    @classmethod
    def plain(cls, owners: Ints, addresses: Ints) -> "Edges":
        return cls(owners, addresses, np.zeros(len(owners), np.uint8))

    def select(self, rows: Ints) -> "Edges":
        return Edges(self.owners.take(rows), self.addresses.take(rows), self.strengths.take(rows))


class _Layout(NamedTuple):
    """How to read the references of one class's objects."""

    form: int
    slots: list[int]  # for an array, just the first; without a Reference's referent
    mortal_mirror: int
    strength: int = 0


class _Reference(Klass, ctype="InstanceKlass"):
    strength = integer("_reference_type")  # 0 for a class that is no java.lang.ref.Reference


class EdgeReader:
    """A reader of the references of objects, which gives the same edges every time.

    `damaged` has the objects that it could not read.
    """

    def __init__(
        self,
        shapes: Shapes,
        image: HeapImage,
        pointers: Pointers,
        classes: ClassTies,
        chunks: Chunks,
    ) -> None:
        self.shapes, self.image = shapes, image
        self._pointers, self._classes, self._chunks = pointers, classes, chunks
        self._unit = shapes.model.reference_size
        self._per_word = 8 // self._unit
        self._words = image.words.data.cast("B").cast("q")
        self._slots = image.words.data.cast("B").cast("I" if self._unit == 4 else "Q")
        self._links = {image.place(holder): held for holder, held in classes.links.items()}
        self._links.pop(-1, None)
        self._special = {shapes.mirror}
        for holders in image.batches(np.array(sorted(self._links), np.int64)):
            self._special.update(shapes.kinds(image.words, holders).tolist())
        self._statics_count_at = shapes.vm.static("java_lang_Class::_static_oop_field_count_offset")
        self._layouts = {0: _Layout(_PLAIN, [], 0)}
        # The same by kind as arrays. The slots of all kinds lie end to end in `_all_slots`.
        self._forms, self._firsts, self._counts = np.zeros((3, shapes.room), np.int64)
        self._strengths = np.zeros(shapes.room, np.uint8)
        self._forms[0] = _PLAIN
        self._all_slots = np.zeros(1024, np.int64)
        self._slot_count = self._referent_slot = 0
        self.damaged: set[int] = set()

    def edges(self, places: Ints, wanted: Wanted) -> Iterator[Edges]:
        """The references of many objects, in batches of a bounded size."""
        kinds = self.shapes.kinds(self.image.words, places)
        self.damaged.update(places[kinds == 0].tolist())
        if (unseen := self._forms.take(kinds) == _UNSEEN).any():
            new, examples = np.unique(kinds[unseen], return_index=True)
            for kind, place in zip(new.tolist(), places[unseen][examples].tolist(), strict=True):
                self._learn(kind, place)
        forms, firsts = self._forms.take(kinds), places * self._per_word
        for owners, slots in _slots_of(self._firsts.take(kinds), self._counts.take(kinds)):
            slots = self._all_slots.take(slots) + firsts.take(owners)
            yield Edges.plain(owners, self._addresses_in(slots))
        mirrors = self._classes.mirrors if wanted.lasting_classes else self._classes.mortal_mirrors
        if len(owners := np.flatnonzero(held := mirrors.take(kinds))):
            yield Edges.plain(owners, held.take(owners))
        if (strengths := self._strengths.take(kinds)).any():
            is_cleared = np.isin(strengths, () if wanted.weak_referents else CLEARED)
            owners = np.flatnonzero((strengths != 0) & ~is_cleared)
            referents = self._addresses_in(firsts[owners] + self._referent_slot)
            yield Edges(owners, referents, strengths[owners])
        if len(arrays := np.flatnonzero(forms == _ARRAY)):
            yield from self._of_arrays(arrays, places[arrays], kinds[arrays])
        if len(special := np.flatnonzero(forms == _SPECIAL)):
            yield self._of_special(special, places[special], kinds[special])
        if len(chunks := np.flatnonzero(kinds == self.shapes.stack_chunk)):
            yield from self._of_chunks(chunks, places[chunks])

    def edges_in_order(self, places: Ints, wanted: Wanted) -> Edges:
        """The references of many objects at once, without nulls, in the order of their owners."""
        parts = [Edges.plain(places[:0], places[:0]), *self.edges(places, wanted)]
        edges = Edges(*map(np.concatenate, zip(*parts, strict=True)))
        rows = np.flatnonzero(edges.addresses != 0)
        return edges.select(rows.take(np.argsort(edges.owners.take(rows), kind="stable")))

    def targets(self, place: int, wanted: Wanted) -> list[int] | None:
        """What one object refers to, with nulls; None if `edges` is the better way to ask."""
        try:
            kind = self.shapes.kind(self._words[place + self.shapes.header_word])
            if not kind or kind not in self._layouts or kind == self.shapes.stack_chunk:
                return None
            form, offsets, mirror, strength = self._layouts[kind]
            first, slots, address = place * self._per_word, self._slots, self._pointers.address
            if wanted.lasting_classes:
                mirror = int(self._classes.mirrors[kind])
            if form == _ARRAY:
                if (length := self._int(place, self.shapes.model.header_size)) > _SHORT_ARRAY:
                    return None
                return [mirror, *map(address, slots[first + offsets[0] :][:length])]
            if strength and (wanted.weak_referents or strength not in CLEARED):
                offsets = [*offsets, self._referent_slot]
            targets = [mirror, *[address(slots[first + offset]) for offset in offsets]]
            return targets + self._beyond_fields(place, kind) if form == _SPECIAL else targets
        except IndexError:
            self.damaged.add(place)
            return []

    def are_simple(self, places: Ints, kinds: Ints) -> NDArray[np.bool_]:
        """Which places `edges` reads quickly and without harm, even if they are no objects."""
        forms = self._forms.take(kinds)
        is_simple: NDArray[np.bool_] = (forms == _PLAIN) & (kinds != self.shapes.stack_chunk)
        arrays = np.flatnonzero(forms == _ARRAY)
        is_simple[arrays] = self.shapes.lengths(self.image.words, places[arrays]) <= _SHORT_ARRAY
        return is_simple & (places + 2 * _SHORT_ARRAY < len(self._words))

    def _of_arrays(self, owners: Ints, places: Ints, kinds: Ints) -> Iterator[Edges]:
        lengths = self.shapes.lengths(self.image.words, places)
        fits = places * self._per_word + lengths < len(self._slots)
        self.damaged.update(places[~fits].tolist())
        firsts = places * self._per_word + self._firsts.take(kinds)
        for rows, slots in _slots_of(firsts, lengths * fits):
            yield Edges.plain(owners.take(rows), self._addresses_in(slots))

    def _of_special(self, owners: Ints, places: Ints, kinds: Ints) -> Edges:
        held = list(map(self._beyond_fields, places.tolist(), kinds.tolist()))
        unsigned = (each % (1 << 64) for each in chain.from_iterable(held))  # if it is damaged
        addresses = np.fromiter(unsigned, np.uint64).view(np.int64)
        return Edges.plain(np.repeat(owners, list(map(len, held))), addresses)

    def _of_chunks(self, owners: Ints, places: Ints) -> Iterator[Edges]:
        chunks = self._chunks
        for alike in chunks.sort_out(places, self.damaged):
            for each in chain(chunks.references(places, alike), chunks.constants(alike)):
                rows = np.repeat(owners[each.members], len(each.depths))
                yield Edges.plain(rows, each.addresses.ravel())

    def _addresses_in(self, slots: Ints) -> Ints:
        return self._pointers.addresses(self._pointers.slots.take(slots, mode="clip"))

    def _beyond_fields(self, place: int, kind: int) -> list[int]:
        """A class's static fields, and what the VM holds for a class or a loader."""
        held = self._links.get(place, [])
        if kind != self.shapes.mirror:
            return held
        first = (place + self.shapes.classes[kind].layout_helper // 8) * self._per_word
        try:
            count = min(self._int(place, self._statics_count_at), 0xFFFF)
        except IndexError:
            self.damaged.add(place)
            return held
        return [*map(self._pointers.address, self._slots[first : first + count]), *held]

    def _int(self, place: int, offset: int) -> int:
        return self._words[place + offset // 8] >> 8 * (offset % 8) & 0xFFFFFFFF

    def _learn(self, kind: int, example: int) -> None:
        klass, mirror = self.shapes.classes[kind], int(self._classes.mortal_mirrors[kind])
        layout = _Layout(_SPECIAL if kind in self._special else _PLAIN, [], mirror)
        try:
            if not isinstance(klass, ArrayKlass):
                layout = self._with_fields(layout, klass)
            elif klass.holds_references:
                layout = _Layout(_ARRAY, [klass.header_size // self._unit], mirror)
        except Damaged:
            self.damaged.add(example)
        self._layouts[kind] = layout
        self._forms[kind], self._strengths[kind] = layout.form, layout.strength
        if layout.form == _ARRAY:
            self._firsts[kind] = layout.slots[0]
            return
        first, self._slot_count = self._slot_count, self._slot_count + len(layout.slots)
        if self._slot_count > len(self._all_slots):
            self._all_slots = np.resize(self._all_slots, 2 * self._slot_count)
        self._all_slots[first : self._slot_count] = layout.slots
        self._firsts[kind], self._counts[kind] = first, len(layout.slots)

    def _with_fields(self, layout: _Layout, klass: Klass) -> _Layout:
        vm = klass.vm
        slots = {offset // self._unit for offset in reference_offsets(vm, klass.address)}
        now = _Reference(vm, klass.address)
        if now.raw(Klass.symbol) != klass.raw(Klass.symbol):
            raise Damaged("a class was unloaded")
        if now.strength:
            # The collector treats a Reference's own fields apart, so the oop maps leave them out.
            lineage = list(klass.lineage())
            base = instance_klass_at(vm, lineage[-2:][0].address).instance_fields
            slots.update(each.offset // self._unit for each in base.values() if each.is_reference)
            strength = max(_STRENGTHS.get(each.internal_name, 0) for each in lineage)
            if strength and "referent" in base and base["referent"].is_reference:
                self._referent_slot = base["referent"].offset // self._unit
                slots.remove(self._referent_slot)
                layout = layout._replace(strength=strength)
        return layout._replace(slots=sorted(slots))


def _slots_of(firsts: Ints, counts: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Each row's index as often as its count, beside the numbers from its first on, in batches."""
    ends = np.cumsum(counts)
    shifts = firsts - (ends - counts)
    for low in range(0, int(ends[-1]), _BATCH):
        high = min(low + _BATCH, int(ends[-1]))
        part = slice(ends.searchsorted(low, "right"), ends.searchsorted(high) + 1)
        taken = np.minimum(ends[part], high) - np.maximum(ends[part] - counts[part], low)
        rows = np.repeat(np.arange(part.start, part.stop), taken)
        yield rows, np.arange(low, high) + shifts.take(rows)
