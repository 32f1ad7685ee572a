"""Reading the heap ahead of its parser, in another thread, and finding what looks like objects."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from sa.errors import Damaged
from sa.heap.ahead import ahead
from sa.heap.memory import Words
from sa.heap.shapes import MARGIN, Ints, Shapes
from sa.heap.stretches import Stretch

_BLOCK = 2 << 20  # bytes; in smaller ones, the threads spend their time handing over the GIL
_LEAD = 4  # blocks


class ScoutedBlock(NamedTuple):
    """A range of addresses, and the start and kind of each candidate in it."""

    start: int
    end: int
    words: Ints
    starts: Ints
    kinds: Ints

    def part(self, address: int, end: int, top: int) -> tuple[Ints, Ints, Ints]:
        """The words, starts and kinds of a window in a region that ends at `top`."""
        first, last = (address - self.start) // 8, (end - self.start) // 8
        rows = slice(*self.starts.searchsorted((first, last)))
        words = self.words[first : (min(end + MARGIN, top) - self.start) // 8]
        return words, self.starts[rows] - first, self.kinds[rows]


class Scout:
    """It goes once through the stretches that have no marks. They must be in order of address."""

    def __init__(self, shapes: Shapes, memory: Words, stretches: list[Stretch]) -> None:
        self._shapes, self._memory = shapes, memory
        self._asked = 0
        self._blocks = ahead(self._readings(stretches), _LEAD)
        self._block: ScoutedBlock | None = None

    def block_at(self, address: int) -> ScoutedBlock | None:
        """Ask for ever higher addresses. None where the parser must read for itself."""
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
                yield partial(self._read, start, end := min(start + _BLOCK, span.end), span.top)
                start = end

    def _read(self, start: int, end: int, top: int) -> ScoutedBlock | None:
        try:
            words = self._memory.block(start, min(end + MARGIN, top) - start)
        except Damaged:
            return None
        return ScoutedBlock(start, end, words, *self._shapes.candidates(words, (end - start) // 8))


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    """Those without marks, with neighbours as one."""
    spans: list[Stretch] = []
    for each in (each for each in stretches if not each.marks):
        if spans and (spans[-1].end == each.start or spans[-1].top == each.top):
            spans[-1] = Stretch(spans[-1].start, each.end, each.top)
        else:
            spans.append(each)
    return spans
