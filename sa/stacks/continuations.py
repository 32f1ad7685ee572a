"""The frames that a virtual thread keeps in the heap: all when it is parked, else its oldest."""

from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts.frames import CHUNK_HAS_BITMAP
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from sa.stacks.sites import Sites
from sa.stacks.walk import Chunk, Frame, Position, Walker
from sa.target.stack import Stack
from sa.types import per_vm

ENTER = "enterSpecial"  # its frame parts a carrier's own frames from those that it carries
YIELD = "doYield"
CHUNK_BOUNDS = ("size", "sp", "bottom", "argsize")  # a VM has one of the last two
_MAX_CHUNKS = 1 << 16
_MAX_WORDS = 1 << 25
_MAX_ARGUMENT_BYTES = 8 * 260


class Continuation(NamedTuple):
    klass: InstanceKlass
    chunks: list[Chunk]  # the newest first

    def frames(self, walker: Walker) -> Iterator[Frame]:
        for chunk in self.chunks:
            yield from chunk_frames(walker, chunk)

    def carrier_frames(
        self, sites: Sites, walker: Walker, stack: Stack, barrier_sp: int
    ) -> Iterator[Frame]:
        """The carrier's own frames.

        They begin at the caller of the entry frame, which lies just above a return barrier.
        """
        size = sites.code_at(_entry_code(sites.vm, self.klass)).frame_size
        first = barrier_sp + 15 & ~15
        for top in range(first + size, first + size + _MAX_ARGUMENT_BYTES, 16):
            position = Position(stack.word(top - 8), top, stack.word(top - 16))
            try:
                caller = walker.frame_at(stack, position).site.frames[:1]
            except Damaged:
                continue
            if caller and (caller[0].class_name, caller[0].name) == (self.klass.name, "run"):
                yield from walker.frames(stack, position)
                return
        raise Damaged("the frame through which its virtual thread was entered cannot be found")


def copy_continuation(virtual_thread: JavaObject) -> Continuation | None:
    """A copy of a virtual thread's stack chunks.

    It is None for one that the VM runs as a thread of its own.
    """
    continuation = virtual_thread.ref("cont") if virtual_thread.has("cont") else None
    if continuation is None:
        return None
    base = [*continuation.klass.lineage()][-2:][0]  # the one just below Object
    chunks: list[Chunk] = []
    chunk = continuation.ref("tail")
    for _ in range(_MAX_CHUNKS):
        if chunk is None:
            return Continuation(InstanceKlass(base.vm, base.address), chunks)
        chunks += _copy_chunk(chunk)
        chunk = chunk.ref("parent")
    raise Damaged(f"the stack chunks of the thread at {virtual_thread.address:#x} form a loop")


def chunk_frames(walker: Walker, chunk: Chunk) -> Iterator[Frame]:
    return walker.frames(chunk, walker.in_chunk(chunk, chunk.low, chunk.low + 16))


def extent_of(bounds: dict[str, int]) -> range:
    """The bytes that a chunk's frames take, from the saved fp and pc below the newest."""
    if not ({"size", "sp"} < bounds.keys()):
        raise Damaged("a continuation's frames lie in an object that is no stack chunk")
    size = bounded(bounds["size"], _MAX_WORDS, "the size of a stack chunk")
    bottom = bounds["bottom"] if "bottom" in bounds else size - bounds["argsize"]
    sp = bounded(bounds["sp"], size, "the stack pointer of a chunk")
    return range(8 * sp - 16, 8 * bottom) if sp < bottom else range(0)


def _copy_chunk(chunk: JavaObject) -> list[Chunk]:
    """An empty chunk gives none."""
    bounds = {name: chunk.number(name) for name in CHUNK_BOUNDS if chunk.has(name)}
    if not (frames := extent_of(bounds)):
        return []
    start = chunk.address + (chunk.klass.layout_helper & ~7)
    low = start + frames.start
    copy = Chunk(low, chunk.vm.target.read(low, 8 * bounds["size"] - frames.start))
    copy.end = start + frames.stop
    has_bitmap = bool(chunk.number("flags") & CHUNK_HAS_BITMAP)
    copy.is_compressed = has_bitmap and object_model(chunk.vm).compressed_oops
    return [copy]


def _entry_code(vm: HotSpot, continuation_class: InstanceKlass) -> int:
    known = _entry_codes(vm)
    if continuation_class not in known:
        methods = (Method(vm, address) for address in continuation_class.method_addresses)
        known[continuation_class] = next((m.code_address for m in methods if m.name == ENTER), 0)
    return known[continuation_class]


@per_vm
def _entry_codes(vm: HotSpot) -> dict[InstanceKlass, int]:
    return {}
