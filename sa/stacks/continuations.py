"""The frames that a virtual thread keeps in the heap: all when it is parked, else its oldest."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

from sa.errors import Damaged, bounded
from sa.hotspot.layouts.frames import CHUNK_HAS_BITMAP
from sa.hotspot.vm import HotSpot
from sa.oops.klass import InstanceKlass
from sa.oops.method import Method
from sa.oops.object_batch import ObjectBatch
from sa.oops.objects import JavaObject
from sa.oops.references import object_model
from sa.stacks.sites import Sites
from sa.stacks.walk import Chunk, Frame, Position, Walker
from sa.target.stack import Stack
from sa.types import per_vm

ENTER = "enterSpecial"  # its frame parts a carrier's own frames from those that it carries
YIELD = "doYield"
CHUNK_BOUNDS = ("size", "sp", "bottom", "argsize")  # a VM has one of the last two
_NO_CHUNK = "a continuation's frames lie in an object that is no stack chunk"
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
    vm = virtual_thread.vm
    return copy_continuations(vm, ObjectBatch(vm, [virtual_thread.address]))[0]


def copy_continuations(vm: HotSpot, threads: ObjectBatch) -> list[Continuation | None]:
    addresses = threads.refs("cont")
    batch = ObjectBatch(vm, list(filter(None, addresses)))
    bases = {  # each is the class just below Object
        address: InstanceKlass(vm, [*klass.lineage()][-2:][0].address)
        for address, klass in batch.classes.items()
    }
    copies = [Continuation(bases[klass], []) for klass in batch.class_addresses]
    pending, chunks = copies, batch.refs("tail")
    for _ in range(_MAX_CHUNKS):
        if not (pending := list(compress(pending, chunks))):
            found = iter(copies)
            return [next(found) if address else None for address in addresses]
        batch = ObjectBatch(vm, list(filter(None, chunks)))
        for copy, chunk in zip(pending, _copy_chunks(vm, batch), strict=True):
            if chunk:
                copy.chunks.append(chunk)
        chunks = batch.refs("parent")
    raise Damaged(f"the stack chunks of the thread at {threads.addresses[0]:#x} form a loop")


def chunk_frames(walker: Walker, chunk: Chunk) -> Iterator[Frame]:
    return walker.frames(chunk, walker.in_chunk(chunk, chunk.low, chunk.low + 16))


def extent_of(bounds: dict[str, int]) -> range:
    """The bytes that a chunk's frames take, from the saved fp and pc below the newest."""
    if not ({"size", "sp"} < bounds.keys()):
        raise Damaged(_NO_CHUNK)
    size = bounded(bounds["size"], _MAX_WORDS, "the size of a stack chunk")
    bottom = bounds["bottom"] if "bottom" in bounds else size - bounds["argsize"]
    sp = bounded(bounds["sp"], size, "the stack pointer of a chunk")
    return range(8 * sp - 16, 8 * bottom) if sp < bottom else range(0)


def _copy_chunks(vm: HotSpot, chunks: ObjectBatch) -> Iterator[Chunk | None]:
    """An empty chunk gives None."""
    names = list(filter(chunks.have, CHUNK_BOUNDS))
    bounds = list(zip(*(chunks.numbers(name, "I") for name in names), strict=True))
    if "size" not in names:
        raise Damaged(_NO_CHUNK)
    extents = {row: extent_of(dict(zip(names, row, strict=True))) for row in set(bounds)}
    are_used = [bool(extents[row]) for row in bounds]
    used = chunks if all(are_used) else ObjectBatch(vm, list(compress(chunks.addresses, are_used)))
    flags = iter(used.numbers("flags", "B"))
    headers = {address: klass.layout_helper & ~7 for address, klass in chunks.classes.items()}
    are_narrow, size_at = object_model(vm).compressed_oops, names.index("size")
    for address, klass, row in zip(chunks.addresses, chunks.class_addresses, bounds, strict=True):
        if not (frames := extents[row]):
            yield None
            continue
        start = address + headers[klass]
        low = start + frames.start
        copy = Chunk(low, vm.target.read(low, 8 * row[size_at] - frames.start))
        copy.end = start + frames.stop
        copy.is_compressed = bool(next(flags) & CHUNK_HAS_BITMAP) and are_narrow
        yield copy


def _entry_code(vm: HotSpot, continuation_class: InstanceKlass) -> int:
    known = _entry_codes(vm)
    if continuation_class not in known:
        methods = (Method(vm, address) for address in continuation_class.method_addresses)
        known[continuation_class] = next((m.code_address for m in methods if m.name == ENTER), 0)
    return known[continuation_class]


@per_vm
def _entry_codes(vm: HotSpot) -> dict[InstanceKlass, int]:
    return {}
