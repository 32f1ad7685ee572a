"""Oop maps: at each safepoint of a blob, where references and callers' registers are."""

from typing import NamedTuple

from sa.code.blob import CodeBlob
from sa.errors import bounded
from sa.hotspot.streams import compressed_stream
from sa.hotspot.vm import HotSpot, VmRecord
from sa.types import integer, per_vm
from sa.types.cached import cached_property

_MAX_MAPS = 1 << 20
_MAX_SIZE = 64 << 20
_KINDS = ("oop", "narrowoop", "callee_saved", "derived_oop")


class OopMapEntry(NamedTuple):
    kind: str  # one of `_KINDS`
    register: int | None  # where the value is: in a register,
    stack_offset: int  # or else this many bytes from the stack pointer
    saved_register: int  # whose value a "callee_saved" entry holds


class _MapSet(VmRecord, ctype=("ImmutableOopMapSet", "OopMapSet")):
    count = integer("_count", "_om_count")
    size = integer("_size")
    maps = integer("_om_data")


class _MutableMap(VmRecord, ctype="OopMap"):
    pc_offset = integer("_pc_offset")
    count = integer("_omv_count")
    data = integer("_omv_data")
    size = integer("_omv_data_size")


class OopMaps:
    def __init__(self, blob: CodeBlob) -> None:
        self._blob = blob
        self._vm = blob.vm
        self._set = _MapSet(blob.vm, blob.oop_maps)
        self._is_packed = "ImmutableOopMapSet" in blob.vm.types
        self._entries: dict[int, list[OopMapEntry]] = {}

    def __contains__(self, pc: object) -> bool:
        return pc in self._places

    def at(self, pc: int) -> list[OopMapEntry]:
        """The entries of the oop map at a pc; empty where there is no map."""
        if pc not in self._entries:
            self._entries[pc] = self._decode(self._places[pc]) if pc in self else []
        return self._entries[pc]

    @cached_property
    def _places(self) -> dict[int, int]:
        """The address of each map, by its pc."""
        if not self._set.address:
            return {}
        vm, begin = self._vm, self._blob.code_begin
        count = bounded(self._set.count, _MAX_MAPS, "the number of oop maps")
        if not self._is_packed:
            maps = vm.target.array(self._set.maps, "Q", count)
            rows = _MutableMap.rows(vm, maps, _MutableMap.pc_offset)
            return {begin + row[0]: at for at, row in zip(maps, rows, strict=True) if row}
        first = self._set.address + _MapSet.sizeof(vm)
        pairs = vm.target.array(first, "i", 2 * count)
        data = first + 8 * count
        return {begin + pc: data + at for pc, at in zip(pairs[::2], pairs[1::2], strict=True)}

    def _decode(self, address: int) -> list[OopMapEntry]:
        vm = self._vm
        if self._is_packed:
            count, start = vm.target.i32(address), address + vm.types["ImmutableOopMap"].size
            size = min(self._set.address + self._set.size - start, 10 * count)
        else:
            old = _MutableMap(vm, address)
            count, start, size = old.count, old.data, old.size
        data = vm.target.read(start, size) if bounded(size, _MAX_SIZE, "an oop map's size") else b""
        read = compressed_stream(vm, data).unsigned
        kinds, shift, first_slot = _encoding(vm)
        entries = []
        for _ in range(bounded(count, len(data), "an oop map's length")):
            place, bits = divmod(read(), 1 << shift)
            kind = kinds.get(bits, "")
            other = read() if kind in ("callee_saved", "derived_oop") else 0
            register = place if place < first_slot else None
            entries.append(OopMapEntry(kind, register, 4 * (place - first_slot), other))
        return entries


@per_vm
def _encoding(vm: HotSpot) -> tuple[dict[int, str], int, int]:
    kinds = {vm.types.constant(f"OopMapValue::{kind}_value"): kind for kind in _KINDS}
    shift = bounded(vm.types.constant("OopMapValue::register_shift"), 16, "an oop map's shift")
    return kinds, shift, vm.target.word(vm.static_address("VMRegImpl::stack0"))
