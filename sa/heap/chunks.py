"""The references in the frames that parked virtual threads keep in the heap.

Any other slot of a frame may hold an address from before a collection, so none is guessed at.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged, Unsupported
from sa.heap.memory import HeapImage
from sa.heap.pointers import Pointers
from sa.heap.shapes import Ints, Shapes, ints_at
from sa.heap.thread_roots import CodeTies
from sa.hotspot.layouts.frames import CHUNK_HAS_BITMAP
from sa.oops.klass import InstanceKlass, instance_klass_at
from sa.stacks.chunk_maps import ChunkMap, chunk_map
from sa.stacks.continuations import CHUNK_BOUNDS
from sa.stacks.values import Form

_BATCH = 1 << 18  # references


class Alike(NamedTuple):
    """Chunks that have the same frames."""

    members: Ints  # indexes into the chunks that were asked about
    map: ChunkMap


class FrameReferences(NamedTuple):
    """A table with a row for each of some chunks, and a column for each of some slots."""

    members: Ints
    depths: list[int]  # of each column's frame
    addresses: Ints  # 0 for null


class Chunks:
    """A reader of stack chunks. One walk serves all that have the same frames."""

    def __init__(
        self, shapes: Shapes, image: HeapImage, pointers: Pointers, code: CodeTies | None
    ) -> None:
        self._shapes, self._words, self._pointers = shapes, image.words, pointers
        self._code = code

    def sort_out(self, chunks: Ints, damaged: set[int]) -> Iterator[Alike]:
        """Group the stack chunks at these places by the layout of their frames.

        Those whose frames cannot be walked are added to `damaged`.
        """
        pending = [np.arange(len(chunks))] if len(chunks) else []
        while pending:
            members = pending.pop()
            try:
                found = self._map(int(chunks[members[0]]))
            except (Damaged, Unsupported):
                damaged.add(int(chunks[members[0]]))
                pending += [members[1:]] * (len(members) > 1)
                continue
            bounds = [(offset, False) for offset in self._bounds.values()]
            checks = bounds + [(self._header + offset, True) for offset in found.deciding]
            for offset, is_word in checks:
                if len(members) == 1:
                    break
                values = self._values(chunks.take(members), offset, is_word)
                if (differs := values != values[0]).any():
                    pending += _by_value(members[differs], values[differs])
                    members = members[~differs]
            yield Alike(members, found)

    def references(self, chunks: Ints, alike: Alike) -> Iterator[FrameReferences]:
        """What the frames hold in their slots, and the classes that they run the code of."""
        for form in (Form.NARROW, Form.WIDE, Form.OPERAND):
            slots = [each for each in alike.map.holdings if each.form == form]
            offsets, depths = [each.address for each in slots], [each.depth for each in slots]
            for members in _in_batches(alike.members, len(slots)):
                yield FrameReferences(members, depths, self._read(chunks[members], offsets, form))
        if code := self._code:
            mirrors = [mirror for site in alike.map.sites for mirror in code.mirrors(site)]
            depths = [depth for depth, mirror in enumerate(mirrors) if mirror]
            yield from _for_all(alike.members, depths, [mirrors[depth] for depth in depths])

    def constants(self, alike: Alike) -> Iterator[FrameReferences]:
        """What the compiled code of the frames holds, apart from classes that last."""
        if code := self._code:
            held = sorted(code.mortal_constants(each.code for each in alike.map.sites if each.code))
            yield from _for_all(alike.members, [0] * len(held), held)

    @cached_property
    def _class(self) -> InstanceKlass:
        shapes = self._shapes
        return instance_klass_at(shapes.vm, shapes.classes[shapes.stack_chunk].address)

    @cached_property
    def _header(self) -> int:
        return self._class.layout_helper & ~7

    @cached_property
    def _bounds(self) -> dict[str, int]:
        fields = self._class.instance_fields
        return {name: fields[name].offset for name in CHUNK_BOUNDS if name in fields}

    def _map(self, place: int) -> ChunkMap:
        if not self._code:
            raise Unsupported("stacks cannot be walked")
        one = np.array([place])
        bounds = {name: int(ints_at(self._words, one, at)[0]) for name, at in self._bounds.items()}
        stack = self._words[place + self._header // 8 :][: bounds.get("size", 0)]
        return chunk_map(self._code.sites, bounds, stack.data.cast("B"))

    def _values(self, chunks: Ints, offset: int, is_word: bool) -> Ints:
        if is_word:
            return self._words.take(chunks + offset // 8, mode="clip")
        return ints_at(self._words, chunks, offset)

    def _read(self, chunks: Ints, offsets: list[int], form: Form) -> Ints:
        words, pointers = self._words, self._pointers
        stacks = chunks + self._header // 8
        slots = np.add.outer(8 * stacks, offsets)
        is_narrow = np.full(len(chunks), form == Form.NARROW)
        if self._shapes.model.compressed_oops:  # a collection that adds a bitmap narrows them all
            at = self._shapes.field_offset(self._shapes.stack_chunk, "flags")
            is_narrow |= ints_at(words, chunks, at & ~3) >> 8 * (at & 3) & CHUNK_HAS_BITMAP != 0
        addresses = np.empty_like(slots)
        narrow = pointers.slots.take(slots[is_narrow].ravel() // 4, mode="clip")
        addresses[is_narrow] = pointers.addresses(narrow).reshape(-1, len(offsets))
        colours = words.take(stacks + ints_at(words, chunks, self._bounds["size"]), mode="clip")
        wide = words.take(slots[~is_narrow].ravel() // 8, mode="clip")
        wide = pointers.in_frames(wide, np.repeat(colours[~is_narrow], len(offsets)))
        addresses[~is_narrow] = wide.reshape(-1, len(offsets))
        if form == Form.OPERAND:
            addresses *= pointers.are_objects(self._shapes, addresses.ravel()).reshape(slots.shape)
        return addresses


def _for_all(members: Ints, depths: list[int], addresses: list[int]) -> Iterator[FrameReferences]:
    for part in _in_batches(members, len(addresses)):
        yield FrameReferences(part, depths, np.tile(np.array(addresses, np.int64), (len(part), 1)))


def _in_batches(members: Ints, width: int) -> Iterator[Ints]:
    step = max(_BATCH // max(width, 1), 1)
    return (members[first : first + step] for first in range(0, len(members) if width else 0, step))


def _by_value(members: Ints, values: Ints) -> list[Ints]:
    order = np.argsort(values)
    return np.split(members[order], np.flatnonzero(np.diff(values[order])) + 1)
