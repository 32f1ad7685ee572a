"""Where the frames of a stack chunk have their references."""

from typing import NamedTuple

from sa.stacks.continuations import chunk_frames, extent_of
from sa.stacks.sites import Sites
from sa.stacks.values import Context, Form, frame_values
from sa.stacks.walk import Chunk, Walker

_START = 1 << 32  # any address will do, since the pointers in a chunk are relative


class ChunkMap(NamedTuple):
    """Offsets in bytes from the start of the chunk's stack."""

    deciding: list[int]  # the map holds for any chunk that has the same bounds and words here
    narrow: list[int]
    wide: list[int]
    operands: list[int]  # of interpreted frames: each is a reference or a number


class _Watched(Chunk):
    def __init__(self, low: int, data: bytes) -> None:
        super().__init__(low, data)
        self.seen: dict[int, None] = {}

    def word(self, address: int) -> int:
        self.seen[address] = None
        return super().word(address)


def chunk_map(sites: Sites, bounds: dict[str, int], stack: memoryview) -> ChunkMap:
    """`bounds` has the values of the chunk's `CHUNK_BOUNDS`."""
    found = ChunkMap([], [], [], [])
    if not (frames := extent_of(bounds)):
        return found
    chunk = _Watched(_START + frames.start, bytes(stack[frames.start :]))
    chunk.end = _START + frames.stop
    callee = None
    for frame in chunk_frames(Walker(sites), chunk):
        context = Context(sites, 0, frame, callee)
        if frame.site.code:  # to compiled code, the frame pointer is a register like any other
            chunk.seen.pop(context.link, None)
        lists = {Form.NARROW: found.narrow, Form.WIDE: found.wide, Form.OPERAND: found.operands}
        for address, form, _ in frame_values(context).holdings():
            lists.get(form, []).append(address - _START)
        callee = frame
    return found._replace(deciding=[address - _START for address in chunk.seen])
