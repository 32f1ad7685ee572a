"""The CMS collector: Serial's young spaces, and an old space of objects and free chunks."""

from sa.gc.collector import Region
from sa.gc.serial import Serial

# How a free chunk is marked with compressed references, in its first word. Without them, bit 0 of
# the second word marks it.
FREE_MASK, FREE, SIZE_SHIFT = 0x87, 0x81, 8
MIN_CHUNK_WORDS = 3
_SPACE = "ConcurrentMarkSweepGeneration::_cmsSpace"


class Cms(Serial):
    def unused_blocks(self) -> list[range]:
        """The rest of the block from which it hands out small chunks."""
        _, old = self._generations()
        block = self.vm.types["CompactibleFreeListSpace"]["_smallLinearAllocBlock"]
        start, words = self.vm.target.array(self._member(old, _SPACE) + block.offset, "Q", 2)
        return [range(start, start + 8 * words)]

    def old_epoch(self) -> None:
        """None, since CMS sweeps while the program runs."""

    def _old_space(self, generation: int) -> Region:
        space = self._member(generation, _SPACE)
        start, end = self._member(space, "Space::_bottom"), self._member(space, "Space::_end")
        return Region(start, end, end, "old", has_free_chunks=True)


open_collector = Cms
