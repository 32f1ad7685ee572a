"""Reading the heap ahead of its parser, on two cores, and finding what looks like objects."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from sa.errors import Damaged
from sa.heap.ahead import ahead
from sa.heap.memory import Words
from sa.heap.shapes import MARGIN, Objects, Shapes
from sa.heap.stretches import Stretch

_BLOCK = 2 << 20  # bytes; in smaller ones, the threads spend their time handing over the GIL
_LEAD = 4  # blocks


class ScoutedBlock(NamedTuple):
    """A range of addresses, and the candidates in it: the marked objects, if it has marks."""

    start: int
    end: int
    found: Objects

    def part(self, address: int, end: int) -> Objects:
        """The candidates of a window."""
        first, last = (address - self.start) // 8, (end - self.start) // 8
        _, starts, kinds, sizes = self.found
        rows = slice(*starts.searchsorted((first, last)))
        starts = starts[rows] - first if first else starts[rows]
        return Objects(address, starts, kinds[rows], sizes[rows])


class Scout:
    """A reader that goes once through some stretches, which must be in order of address."""

    def __init__(self, shapes: Shapes, memory: Words, stretches: list[Stretch]) -> None:
        self._shapes, self._memory = shapes, memory
        self._asked = 0
        self._blocks = ahead(self._readings(stretches), _LEAD, are_independent=True)
        self._block: ScoutedBlock | None = None

    def block_at(self, address: int) -> ScoutedBlock | None:
        """The block that holds an address; None where the parser must read for itself.

        Ask for ever higher addresses.
        """
        self._asked = address
        if not self._block or self._block.end <= address:
            self._block = next((it for it in self._blocks if it and it.end > address), None)
        return self._block if self._block and self._block.start <= address else None

    def close(self) -> None:
        self._blocks.close()

    def _readings(self, stretches: list[Stretch]) -> Iterator[Callable[[], ScoutedBlock | None]]:
        for span in _joined(stretches):
            start = span.start
            while (start := max(start, self._asked)) < span.end:  # past the inside of a long array
                yield partial(self._read, span, start, end := min(start + _BLOCK, span.end))
                start = end

    def _read(self, span: Stretch, start: int, end: int) -> ScoutedBlock | None:
        shapes = self._shapes
        marked = span.marks.starts(start, end) if span.marks else None
        if marked is not None and not len(marked):
            return ScoutedBlock(start, end, Objects(start, marked, marked, marked))
        try:
            words = self._memory.block(start, min(end + MARGIN, span.top) - start)
        except Damaged:
            return None
        if marked is None:
            starts, kinds = shapes.candidates(words, (end - start) // 8)
        else:
            starts, kinds = marked, shapes.known_kinds(words, marked)
        found = Objects(start, starts, kinds, shapes.sizes(words, starts, kinds))
        return ScoutedBlock(start, end, found)


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    """The same stretches, with neighbours that have no marks as one."""
    spans: list[Stretch] = []
    for each in stretches:
        last = spans[-1] if spans and not (spans[-1].marks or each.marks) else None
        if last and (last.end == each.start or last.top == each.top):
            spans[-1] = Stretch(last.start, each.end, each.top)
        else:
            spans.append(each)
    return spans
