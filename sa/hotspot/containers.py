"""HotSpot's arrays."""

import struct

from sa.errors import bounded
from sa.hotspot.vm import HotSpot, VmRecord
from sa.target.memory import Row
from sa.types import integer

MAX_ARRAY = 1 << 24
_LENGTH = struct.Struct("<i")


def metadata_array(vm: HotSpot, address: int, code: str = "Q", limit: int = MAX_ARRAY) -> Row:
    """The elements of an `Array<T>`, by their `struct` format. A null array is empty."""
    if not address:
        return ()
    width = struct.calcsize(code)
    data = vm.target.counted(address, _LENGTH, max(width, 4), width, limit)
    return struct.unpack(f"<{len(data) // width}{code}", data)


def metadata_bytes(vm: HotSpot, address: int) -> bytes:
    """The content of an `Array<u1>`. A null array is empty."""
    return vm.target.counted(address, _LENGTH, 4, 1, MAX_ARRAY) if address else b""


def array_length(vm: HotSpot, address: int, limit: int = MAX_ARRAY) -> int:
    return bounded(vm.target.i32(address), limit, f"the length of the array at {address:#x}")


class GrowableArray(VmRecord, ctype=("GrowableArrayBase", "GenericGrowableArray")):
    length = integer("_len")
    capacity = integer("_capacity", "_max")
    data = integer("GrowableArray<int>::_data")

    def pointers(self, limit: int = MAX_ARRAY) -> tuple[int, ...]:
        what = f"the length of the growable array at {self.address:#x}"
        length = bounded(self.length, min(limit, self.capacity), what)
        return self.vm.target.array(self.data, "Q", length)
