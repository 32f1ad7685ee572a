"""Where the frames of a stack chunk have their references."""

from typing import NamedTuple

from sa.stacks.continuations import chunk_frames, extent_of
from sa.stacks.sites import FrameSite, Sites
from sa.stacks.values import Form, FrameContext, Holding, frame_values
from sa.stacks.walk import Chunk, Walker

_START = 1 << 32  # any address will do, since the pointers in a chunk are relative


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


def chunk_map(sites: Sites, bounds: dict[str, int], stack: memoryview) -> ChunkMap:
    """Where the frames of a stack chunk hold references.

    `bounds` has the values of the chunk's `CHUNK_BOUNDS`.
    """
    found = ChunkMap([], [], [])
    if not (frames := extent_of(bounds)):
        return found
    chunk = _Watched(_START + frames.start, bytes(stack[frames.start :]))
    chunk.end = _START + frames.stop
    callee, depth = None, 0
    for frame in chunk_frames(Walker(sites), chunk):
        context = FrameContext(sites, 0, frame, callee)
        if frame.site.code:  # to compiled code, the frame pointer is a register like any other
            chunk.seen.pop(context.link, None)
        found.holdings.extend(
            Holding(address - _START, form, depth + inner)
            for address, form, inner in frame_values(context).holdings()
            if form != Form.CONSTANT
        )
        found.sites.append(frame.site)
        callee, depth = frame, depth + len(frame.site.frames)
    return found._replace(deciding=[address - _START for address in chunk.seen])
