"""The references in the frames that parked virtual threads keep in the heap.

Any other slot of a frame may hold an address from before a collection, so none is guessed at.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sa.errors import Damaged, Unsupported
from sa.heap.memory import Image
from sa.heap.pointers import Pointers
from sa.heap.shapes import Ints, Shapes, ints_at
from sa.oops.klass import instance_klass_at
from sa.stacks.chunk_maps import ChunkMap, chunk_map
from sa.stacks.continuations import CHUNK_BOUNDS
from sa.stacks.sites import shared_sites

_BATCH = 1 << 18  # references


class _Check(NamedTuple):
    offset: int  # in the chunk, in bytes
    is_word: bool  # or else an int


class Chunks:
    """For those without a bitmap. One walk serves all that have the same frames."""

    def __init__(self, shapes: Shapes, image: Image, pointers: Pointers) -> None:
        self._shapes, self._words, self._pointers = shapes, image.words, pointers
        self._image = image
        klass = instance_klass_at(shapes.vm, shapes.classes[shapes.stack_chunk].address)
        self._header = klass.layout_helper & ~7
        fields = klass.instance_fields
        self._bounds = {name: fields[name].offset for name in CHUNK_BOUNDS if name in fields}

    def edges(self, chunks: Ints, damaged: list[int]) -> Iterator[tuple[Ints, Ints]]:
        """The places of chunks, each beside an address that it refers to."""
        pending = [chunks]
        while pending:
            alike = pending.pop()
            try:
                found = self._map(int(alike[0]))
            except (Damaged, Unsupported):
                damaged.append(int(alike[0]))
                pending += [alike[1:]] * (len(alike) > 1)
                continue
            checks = [_Check(offset, False) for offset in self._bounds.values()]
            checks += [_Check(self._header + offset, True) for offset in found.deciding]
            for check in checks if len(alike) > 1 else ():
                values = self._values(alike, check)
                if (differs := values != values[0]).any():
                    pending += _by_value(alike[differs], values[differs])
                    alike = alike[~differs]
            yield from self._references(alike, found)

    def _map(self, place: int) -> ChunkMap:
        one = np.array([place])
        bounds = {name: int(ints_at(self._words, one, at)[0]) for name, at in self._bounds.items()}
        stack = self._words[place + self._header // 8 :][: bounds.get("size", 0)]
        return chunk_map(shared_sites(self._shapes.vm), bounds, stack.data.cast("B"))

    def _values(self, chunks: Ints, check: _Check) -> Ints:
        if check.is_word:
            return self._words.take(chunks + check.offset // 8, mode="clip")
        return ints_at(self._words, chunks, check.offset)

    def _references(self, chunks: Ints, found: ChunkMap) -> Iterator[tuple[Ints, Ints]]:
        words, pointers = self._words, self._pointers
        stacks = chunks + self._header // 8
        colours = words.take(stacks + ints_at(words, chunks, self._bounds["size"]), mode="clip")
        for offsets in (found.narrow, found.wide, found.operands):
            step = max(_BATCH // max(len(offsets), 1), 1)
            for first in range(0, len(chunks) if offsets else 0, step):
                part = slice(first, first + step)
                owners = np.repeat(chunks[part], len(offsets))
                slots = np.add.outer(8 * stacks[part], offsets).ravel()
                if offsets is found.narrow:
                    yield owners, pointers.addresses(pointers.slots.take(slots // 4, mode="clip"))
                    continue
                stored = words.take(slots // 8, mode="clip")
                addresses = pointers.in_frames(stored, np.repeat(colours[part], len(offsets)))
                yield owners, self._if_object(addresses) if offsets is found.operands else addresses

    def _if_object(self, addresses: Ints) -> Ints:
        places = self._image.places(addresses)
        kinds = self._shapes.known_kinds(self._words, np.maximum(places, 0))
        return np.where((places >= 0) & (kinds != 0), addresses, 0)


def _by_value(chunks: Ints, values: Ints) -> list[Ints]:
    order = np.argsort(values)
    return np.split(chunks[order], np.flatnonzero(np.diff(values[order])) + 1)
