"""From references as they are stored to the addresses of their objects, many at a time.

This is `ObjectModel.resolve` for an image of the heap: it never goes back to a VM that has since
run on.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sa.gc.registry import collector_of
from sa.gc.shenandoah import EVACUATING
from sa.gc.zgc import Forwarding, Zgc
from sa.heap.memory import HeapImage
from sa.heap.shapes import Ints, Shapes
from sa.heap.stretches import Buffer
from sa.hotspot.layouts.marks import FORWARDED
from sa.hotspot.vm import HotSpot
from sa.oops.references import object_model

_SMALL_PAGE, _MEDIUM_PAGE, _MEDIUM_ALIGNMENT_SHIFT = 2 << 20, 32 << 20, 9  # of ZGC
Stored = NDArray[np.uint32] | Ints


class Pointers:
    """A decoder of references as they are stored into addresses.

    `slots` is the image once more, in units of one reference.
    """

    has_stale_frames = False  # what stacks hold needs `moved_among`

    def __init__(self, vm: HotSpot, image: HeapImage, buffers: list[Buffer]) -> None:
        model = object_model(vm)
        self._image = image
        unused = [(it.top, it.end) for it in buffers] + [(it.top, it.top) for it in image.regions]
        self._unused_starts, ends = np.array(sorted(unused), np.int64).T
        self._unused_ends = np.maximum.accumulate(ends)
        self._base, self._shift = 0, 0
        self.slots: Stored = image.words
        if model.compressed_oops:
            self._base, self._shift = model.oop_base, model.oop_shift
            self.slots = image.words.view(np.uint32)

    def addresses(self, stored: Stored) -> Ints:
        """The addresses that stored references name; 0 for null."""
        addresses = stored.astype(np.int64)
        addresses <<= self._shift
        if self._base:
            addresses += self._base * (stored != 0)
        return addresses

    def address(self, stored: int) -> int:
        return stored and self._base + (stored << self._shift)

    def in_frames(self, stored: Ints, colours: Ints) -> Ints:
        """The addresses of full-width references in stack chunks.

        Each comes with the word after its stack.
        """
        return np.where(stored == self._base, 0, stored)  # compiled code's form of null

    def outside(self, stored: Ints) -> Ints:
        """The addresses of the full-width references that lie outside the heap."""
        return self.in_frames(stored, stored)

    def locate(self, reference: int) -> int:
        """Where the object is that one full-width reference names."""
        return reference

    def moved_among(self, words: Ints, thread: int) -> dict[int, int]:
        """The new address of each word of a stack that has one. Call it in the pause."""
        return {}

    def are_objects(self, shapes: Shapes, addresses: Ints) -> NDArray[np.bool_]:
        """Which of some addresses, which may be anything, are those of objects.

        A header is not enough: memory that is not in use keeps what it held before a collection.
        """
        places, words = self._image.places(addresses), self._image.words
        order = np.flatnonzero(places >= 0)
        order = order[np.argsort(places[order])]
        found, done = np.zeros(len(places), np.bool_), 0
        for batch in self._image.batches(places[order]):
            rows = order[done : (done := done + len(batch))]
            is_stale = words.take(batch) & FORWARDED == FORWARDED
            kinds, starts = shapes.known_kinds(words, batch), addresses[rows]
            limits = self._unused_starts[self._unused_ends.searchsorted(starts, "right")]
            fits = shapes.sizes(words, batch, kinds) <= (limits - starts) // 8
            found[rows] = (kinds != 0) & fits & ~is_stale
        return found


class _Evacuating(Pointers):
    """Shenandoah's references. It leaves the new address in the mark word of the old copy."""

    def addresses(self, stored: Stored) -> Ints:
        return self._forwarded(super().addresses(stored))

    def in_frames(self, stored: Ints, colours: Ints) -> Ints:
        return self._forwarded(super().in_frames(stored, colours))

    def _forwarded(self, addresses: Ints) -> Ints:
        places = self._image.places(addresses)
        marks = self._image.words.take(places)
        is_moved = (places >= 0) & (marks & FORWARDED == FORWARDED) & (marks != FORWARDED)
        return np.where(is_moved, marks - FORWARDED, addresses)

    def address(self, stored: int) -> int:
        return self.locate(super().address(stored))

    def locate(self, reference: int) -> int:
        mark = int(self._image.words[place]) if (place := self._image.place(reference)) >= 0 else 0
        return mark - FORWARDED if mark & FORWARDED == FORWARDED < mark else reference


class _Moves:
    """A copy of one of ZGC's maps of forwarding tables."""

    def __init__(self, vm: HotSpot, forwardings: list[Forwarding]) -> None:
        self._tables = []
        for each in forwardings:
            entries = np.frombuffer(vm.target.view(each.entries, 8 * each.length), np.uint64)
            self._tables.append((each, entries[entries != each.empty]))

    def follow(self, offsets: Ints) -> Ints:
        old, new = self._moves
        at = old[:-1].searchsorted(offsets)
        return np.where(old[at] == offsets, new[at], offsets)

    def follow_one(self, offset: int) -> int:
        old, new = self._moves
        at = old.searchsorted(offset)
        return int(new[at]) if old[at] == offset else offset

    @cached_property
    def _moves(self) -> tuple[Ints, Ints]:
        """The old offsets in order, and the new ones. The last of each is a sentinel."""
        count = sum(len(entries) for _, entries in self._tables)
        old, new = np.full((2, count + 1), np.iinfo(np.int64).max)
        self._tables.sort(key=lambda table: table[0].start)
        while self._tables:
            forwarding, entries = self._tables.pop()
            part = slice(count - len(entries), count)
            old[part], new[part] = forwarding.decode(np.sort(entries))
            count = part.start
        return old, new


def _page_of(forwarding: Forwarding) -> tuple[int, int]:
    """The start of a forwarded page, and its end at the latest.

    Only small pages have the usual alignment.
    """
    is_small = forwarding.alignment_shift < _MEDIUM_ALIGNMENT_SHIFT
    return forwarding.start, forwarding.start + (_SMALL_PAGE if is_small else _MEDIUM_PAGE)


class _Coloured(Pointers):
    def __init__(self, vm: HotSpot, image: HeapImage, buffers: list[Buffer], heap: Zgc) -> None:
        super().__init__(vm, image, buffers)
        self._zgc = heap
        forwardings = {table: list(heap.forwardings(table)) for table in heap.maps}
        moves = {table: _Moves(vm, each) for table, each in forwardings.items()}
        pages = sorted(_page_of(each) for table in forwardings.values() for each in table)
        self._moved_starts, ends = np.array([(0, 0), *pages], np.int64).T + heap.base
        self._moved_ends = np.maximum.accumulate(ends)
        self.has_stale_frames = heap.has_plain_frames and bool(pages)
        self._colours = {}
        bits = heap.colour_mask
        while True:  # through every subset of the mask
            shift, maps = heap.colour(bits)
            self._colours[bits] = shift, [moves[table] for table in maps]
            if not bits:
                break
            bits = bits - 1 & heap.colour_mask

    def addresses(self, stored: Stored) -> Ints:
        heap, references = self._zgc, stored.astype(np.int64)
        addresses = np.zeros_like(references)
        colours = references & heap.colour_mask
        left = references.view(np.uint64) >> 16 != 0
        while left.any():
            colour = int(colours[left.argmax()])
            alike = left & (colours == colour)
            shift, tables = self._colours[colour]
            offsets = moved = references[alike] >> shift & heap.offset_mask
            for moves in tables:
                moved = np.where(moved == offsets, moves.follow(offsets), moved)
            addresses[alike] = heap.base + moved
            left &= ~alike
        return addresses

    def in_frames(self, stored: Ints, colours: Ints) -> Ints:
        """The addresses of ZGC's references in stack chunks.

        Until a collection has seen a chunk, its references have the colour that it notes.
        """
        heap = self._zgc
        if heap.has_plain_frames:
            stored = stored.copy()
            is_plain = (heap.base <= stored) & (stored < 2 * heap.base)
            for colour in np.unique(colours[is_plain] & heap.colour_mask).tolist():
                alike = is_plain & (colours & heap.colour_mask == colour)
                stored[alike] = stored[alike] << self._colours[colour][0] | colour
        return self.addresses(stored)

    def outside(self, stored: Ints) -> Ints:
        heap = self._zgc
        is_plain = heap.has_plain_frames & (heap.base <= stored) & (stored < 2 * heap.base)
        return np.where(is_plain, stored, self.addresses(stored))

    def locate(self, reference: int) -> int:
        return self.address(reference)

    def moved_among(self, words: Ints, thread: int) -> dict[int, int]:
        pages = self._moved_starts.searchsorted(words, "right") - 1
        is_suspect = (pages >= 0) & (words < self._moved_ends.take(pages))
        return {word: self._zgc.resolve(word, thread) for word in set(words[is_suspect].tolist())}

    def address(self, stored: int) -> int:
        if not stored >> 16:
            return 0
        shift, tables = self._colours[stored & self._zgc.colour_mask]
        offset = stored >> shift & self._zgc.offset_mask
        for moves in tables:
            if (moved := moves.follow_one(offset)) != offset:
                return self._zgc.base + moved
        return self._zgc.base + offset


def pointers_in(vm: HotSpot, image: HeapImage, buffers: list[Buffer]) -> Pointers:
    """The decoder for a VM's references. Call it in the pause in which the image was made."""
    if isinstance(collector := collector_of(vm), Zgc):
        return _Coloured(vm, image, buffers, collector)
    is_evacuating = any(region.kind == EVACUATING for region in image.regions)
    return (_Evacuating if is_evacuating else Pointers)(vm, image, buffers)
