"""What one walk tells about all the stack chunks that have the same frames."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

from sa.errors import Damaged
from sa.stacks.continuations import chunk_frames, extent_of
from sa.stacks.describe import may_have_locks
from sa.stacks.results import JavaFrame
from sa.stacks.sites import FrameSite, Sites
from sa.stacks.values import Form, FrameContext, Holding, frame_values
from sa.stacks.walk import Chunk, Frame, Walker

_START = 1 << 32  # any address will do, since the pointers in a chunk are relative
_MAX_PATTERNS = 8  # for chunks of one size, each of which is tried against them all


class ChunkMap(NamedTuple):
    """Offsets in bytes from the start of the chunk's stack."""

    deciding: list[int]  # the map holds for any chunk that has the same bounds and words here
    holdings: list[Holding]  # each with the depth of its method among all of the chunk's
    sites: list[FrameSite]  # of the frames, innermost first


class _Watched(Chunk):
    def __init__(self, low: int, data: bytes) -> None:
        super().__init__(low, data)
        self.seen: dict[int, None] = {}

    def word(self, address: int) -> int:
        self.seen[address] = None
        return super().word(address)

    def walk(self, sites: Sites) -> Iterator[FrameContext]:
        callee: Frame | None = None
        for frame in chunk_frames(Walker(sites), self):
            context = FrameContext(sites, 0, frame, callee)
            if frame.site.code:  # to compiled code, the frame pointer is a register like any other
                self.seen.pop(context.link, None)
            yield context
            callee = frame


class _Pattern(NamedTuple):
    deciding: Callable[[Sequence[int]], object]  # picks the words that a walk looked at
    frames: dict[object, tuple[JavaFrame, ...] | None]  # by those words


class PlainChunks:
    """The Java frames of chunks that hold no locks. Thousands of threads share a few stacks."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._patterns: dict[tuple[int, int], dict[tuple[int, ...], _Pattern]] = {}

    def frames(self, chunk: Chunk) -> tuple[JavaFrame, ...] | None:
        """None if the chunk needs a walk of its own."""
        patterns = self._patterns.setdefault((chunk.end - chunk.low, len(chunk.data)), {})
        for pattern in patterns.values():
            if (words := pattern.deciding(chunk.slots)) in pattern.frames:
                return pattern.frames[words]
        watched = _Watched(chunk.low, chunk.data)
        watched.end = chunk.end
        try:
            walked = [context.frame for context in watched.walk(self._sites)]
            is_plain = not any(may_have_locks(self._sites, frame) for frame in walked)
        except Damaged:
            return None
        frames = tuple(it for frame in walked for it in frame.site.frames) if is_plain else None
        slots = tuple(address - chunk.low >> 3 for address in watched.seen)
        if slots in patterns or len(patterns) < _MAX_PATTERNS:
            pattern = patterns.setdefault(slots, _Pattern(itemgetter(*slots), {}))
            pattern.frames[pattern.deciding(chunk.slots)] = frames
        return frames


def chunk_map(sites: Sites, bounds: dict[str, int], stack: memoryview) -> ChunkMap:
    """Where the frames of a stack chunk hold references.

    `bounds` has the values of the chunk's `CHUNK_BOUNDS`.
    """
    found = ChunkMap([], [], [])
    if not (frames := extent_of(bounds)):
        return found
    chunk = _Watched(_START + frames.start, bytes(stack[frames.start :]))
    chunk.end = _START + frames.stop
    depth = 0
    for context in chunk.walk(sites):
        found.holdings.extend(
            Holding(address - _START, form, depth + inner)
            for address, form, inner in frame_values(context).holdings()
            if form != Form.CONSTANT
        )
        found.sites.append(site := context.frame.site)
        depth += len(site.frames)
    return found._replace(deciding=[address - _START for address in chunk.seen])
