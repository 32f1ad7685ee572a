"""Proving that a file is the CDS archive that the VM mapped."""

import mmap
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from sa.hotspot.layouts.probing import rows_at
from sa.target.memory import Mapping
from sa.target.module import Module
from sa.types import Image

_MAX_REGIONS = 8
# What the tables of JDK 8 leave out.
_MAGIC = 0xF00BABA2
_INFO = struct.Struct("<16xQ")  # FileMapInfo, up to its pointer to the header
_REGION = struct.Struct("<I12xQ8xQ8x")
_HEADER = struct.Struct(f"<8xI28x{4 * _REGION.size}s")  # after the vtable: magic, and regions


class _Region(NamedTuple):
    crc: int
    start: int
    size: int


def is_mapped_archive(vm: Image, libjvm: Module, mapping: Mapping, content: mmap.mmap) -> bool:
    """The VM keeps the archive's header, in which each region starts with its CRC-32."""
    is_described = vm.types.find("FileMapInfo::_current_info")
    for crc, start, size in _described_regions(vm) if is_described else _sought_regions(vm, libjvm):
        if start < mapping.end and mapping.start < start + size:
            offset = mapping.offset + start - mapping.start
            return zlib.crc32(memoryview(content)[offset : offset + size]) == crc
    return False


def _described_regions(vm: Image) -> Iterator[_Region]:
    types, memory = vm.types, vm.target
    regions = types.find("FileMapHeader::_regions[0]", "FileMapHeader::_space[0]")
    base = types.find("CDSFileMapRegion::_mapped_base", "CDSFileMapRegion::_addr._base")
    if not regions or not base:
        return
    region = types["CDSFileMapRegion"]
    header = memory.word(
        vm.static("FileMapInfo::_current_info") + types["FileMapInfo"]["_header"].offset
    )
    for index in range(_MAX_REGIONS):
        address = header + regions.offset + index * region.size
        start, size = (memory.word(address + each.offset) for each in (base, region["_used"]))
        yield _Region(memory.u32(address), start, size)


def _sought_regions(vm: Image, libjvm: Module) -> Iterator[_Region]:
    """One of libjvm's variables leads to the header, which starts with the archive's magic."""
    target = vm.target
    spans = (span for each in libjvm.variables() for span in target.held(each.start, each.stop))
    words = {word for start, end in spans for word in target.array(start, "Q", end - start >> 3)}
    headers = {header for _, (header,) in rows_at(target, _INFO, words)}
    for _, (magic, regions) in rows_at(target, _HEADER, headers):
        if magic == _MAGIC:
            yield from map(_Region._make, _REGION.iter_unpack(regions))
