"""How many bytes each Java thread has allocated."""

import struct

from sa.hotspot.vm import HotSpot
from sa.runtime.java_thread import OSThread, java_thread_addresses

_LONG = struct.Struct("<q")
_LARGEST_BUFFER = 1 << 34


def allocated_by_thread(vm: HotSpot) -> dict[tuple[int, int], int]:
    """By the address and id of the thread, since a new one may take the place of one that ended."""
    threads = java_thread_addresses(vm)
    thread_type, buffer_type = vm.types["JavaThread"], vm.types["ThreadLocalAllocBuffer"]

    def column(offset: int) -> list[int]:
        rows = vm.target.unpack_each(_LONG, [thread + offset for thread in threads])
        return [row[0] if row else 0 for row in rows]

    # In this order, a buffer that is retired meanwhile is missed and not counted twice.
    retired = column(thread_type["_allocated_bytes"].offset)
    tops, starts = (
        column(thread_type["_tlab"].offset + buffer_type[name].offset)
        for name in ("_top", "_start")
    )
    natives = OSThread.rows(vm, column(thread_type["_osthread"].offset), OSThread.tid)
    return {
        (thread, native[0]): total + (top - start if 0 < top - start < _LARGEST_BUFFER else 0)
        for thread, native, total, top, start in zip(
            threads, natives, retired, tops, starts, strict=True
        )
        if native
    }
