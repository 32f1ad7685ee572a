"""The code cache: its heaps, and the blobs in them."""

import re
import struct

from sa.code.blob import NMETHOD_NAMES, CodeBlob, NMethod
from sa.errors import Damaged, bounded, incomplete
from sa.hotspot.containers import GrowableArray
from sa.hotspot.vm import HotSpot, VmRecord
from sa.types import embedded, integer, per_vm

_FREE = 0xFF
_MAX_SEGMENTS = 1 << 26


class VirtualSpace(VmRecord, ctype="VirtualSpace"):
    low = integer("_low")
    high = integer("_high")  # of what is committed
    high_boundary = integer("_high_boundary")  # of what is reserved


class HeapBlock(VmRecord, ctype="HeapBlock::Header"):
    """The header before each blob."""

    segments = integer("_length")
    used = integer("_used")


class CodeHeap(VmRecord, ctype="CodeHeap"):
    """Memory in segments, and a map with a byte for each: how far back its block starts."""

    memory = embedded(VirtualSpace, "_memory")
    segment_map = embedded(VirtualSpace, "_segmap")
    _log2_segment_size = integer("_log2_segment_size")

    @property
    def segment_shift(self) -> int:
        return bounded(self._log2_segment_size, 16, "the log of the code cache's segment size")

    def block_addresses(self) -> list[int]:
        """The start of each block, from the segment map.

        Unlike the chain of blocks, the map cannot derail as the heap changes.
        """
        low, shift = self.memory.low, self.segment_shift
        count = bounded(self.memory.high - low >> shift, _MAX_SEGMENTS, "a code heap's size")
        segment_map = self.vm.target.read(self.segment_map.low, count) if count else b""
        return [low + (start.start() << shift) for start in re.finditer(b"\0", segment_map)]

    def blob_addresses(self) -> list[int]:
        return list(self.blob_names())

    def blob_names(self) -> dict[int, int]:
        """The address of each blob's name, by the address of the blob."""
        vm, blocks = self.vm, self.block_addresses()
        header, used_at = HeapBlock.sizeof(vm), HeapBlock.offset_of(vm, HeapBlock.used)
        gap = header + CodeBlob.offset_of(vm, CodeBlob.name) - used_at - 1
        used_at, gap = (bounded(each, 1024, "an offset in a blob") for each in (used_at, gap))
        rows = vm.target.unpack_each(struct.Struct(f"<{used_at}x?{gap}xQ"), blocks)
        if lost := rows.count(None):
            incomplete(f"{lost} blocks of the code cache cannot be read")
        found = zip(blocks, (row or (False, 0) for row in rows), strict=True)
        return {at + header: name for at, (is_used, name) in found if is_used}

    def blob_at(self, address: int) -> CodeBlob | None:
        vm, low, shift = self.vm, self.memory.low, self.segment_shift
        if not low <= address < self.memory.high:
            return None
        segment = address - low >> shift
        while hop := vm.target.u8(self.segment_map.low + segment):
            if hop == _FREE or hop > segment:
                return None
            segment -= hop
        block = HeapBlock(vm, low + (segment << shift))
        if not block.used:
            return None
        blob = CodeBlob(vm, block.address + HeapBlock.sizeof(vm))
        return NMethod(vm, blob.address) if blob.name in NMETHOD_NAMES else blob


def code_heaps(vm: HotSpot) -> list[CodeHeap]:
    if vm.types.find("CodeCache::_heap"):
        return [CodeHeap(vm, vm.static("CodeCache::_heap"))]
    heaps = GrowableArray(vm, vm.static("CodeCache::_heaps")).pointers(limit=16)
    return [CodeHeap(vm, address) for address in heaps]


@per_vm
def code_cache_span(vm: HotSpot) -> range:
    """All that is reserved for code."""
    spaces = [heap.memory for heap in code_heaps(vm)]
    low = min((space.low for space in spaces), default=0)
    return range(low, max((space.high_boundary for space in spaces), default=0))


def blob_at(vm: HotSpot, address: int) -> CodeBlob | None:
    """The blob that holds an address. For many addresses, keep the heaps and ask them."""
    return next((blob for heap in code_heaps(vm) if (blob := heap.blob_at(address))), None)


def nmethods(vm: HotSpot) -> list[NMethod]:
    """Every nmethod in any state, heap by heap in order of address."""
    return [NMethod(vm, address) for address in nmethod_addresses(vm)]


def nmethod_addresses(vm: HotSpot) -> list[int]:
    names = {at: name for heap in code_heaps(vm) for at, name in heap.blob_names().items()}
    is_nmethod = {name: _names_nmethod(vm, name) for name in set(names.values())}
    return [at for at, name in names.items() if is_nmethod[name]]


def _names_nmethod(vm: HotSpot, name: int) -> bool:
    try:
        return vm.target.c_string(name, 4096) in NMETHOD_NAMES
    except Damaged as error:
        # A live VM marks a block as used before it fills in the blob.
        if not vm.target.is_live:
            incomplete(f"a blob of the code cache is missing: {error.cause}")
        return False
