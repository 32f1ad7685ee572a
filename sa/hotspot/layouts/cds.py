"""Proving that a file is the CDS archive that the VM mapped."""

import mmap
import zlib

from sa.target.memory import Mapping
from sa.types import Image

_MAX_REGIONS = 8


def is_mapped_archive(vm: Image, mapping: Mapping, content: mmap.mmap) -> bool:
    """The VM keeps the archive's header, in which each region starts with its CRC-32."""
    types, memory = vm.types, vm.target
    regions = types.find("FileMapHeader::_regions[0]", "FileMapHeader::_space[0]")
    base = types.find("CDSFileMapRegion::_mapped_base", "CDSFileMapRegion::_addr._base")
    if not regions or not base:
        return False
    region = types["CDSFileMapRegion"]
    header = memory.word(
        vm.static("FileMapInfo::_current_info") + types["FileMapInfo"]["_header"].offset
    )
    for index in range(_MAX_REGIONS):
        address = header + regions.offset + index * region.size
        start, size = (memory.word(address + each.offset) for each in (base, region["_used"]))
        if start < mapping.end and mapping.start < start + size:
            offset = mapping.offset + start - mapping.start
            return zlib.crc32(memoryview(content)[offset : offset + size]) == memory.u32(address)
    return False
