"""HotSpot's variable-length integers (UNSIGNED5), as in line tables, scopes and field lists."""

from sa.errors import Damaged
from sa.hotspot.layouts.encodings import compressed_ints_avoid_zero
from sa.hotspot.vm import HotSpot
from sa.types import per_vm

_CONTINUES = 192  # a byte of this value or more is followed by another
_MAX_BYTES = 5


class CompressedStream:
    """A reader of variable-length integers.

    `excluded` is 1 where the VM never writes a zero byte, and so stores each byte plus one.
    """

    __slots__ = ("_data", "_excluded", "position")

    def __init__(self, data: bytes, excluded: int, position: int = 0) -> None:
        self._data = data
        self._excluded = excluded
        self.position = position

    def byte(self) -> int:
        if not 0 <= self.position < len(self._data):
            raise Damaged("a compressed stream ends too early")
        self.position += 1
        return self._data[self.position - 1]

    def unsigned(self) -> int:
        byte = self.byte()
        if self._excluded <= byte < _CONTINUES:  # as most are
            return byte - self._excluded
        value = 0
        for index in range(_MAX_BYTES):
            byte = self.byte() if index else byte
            if byte < self._excluded:
                raise Damaged("a compressed stream holds a zero byte")
            value += byte - self._excluded << 6 * index
            if byte < _CONTINUES:
                break
        return value & 0xFFFFFFFF

    def signed(self) -> int:
        value = self.unsigned()
        return value >> 1 ^ -(value & 1)


def compressed_stream(vm: HotSpot, data: bytes, position: int = 0) -> CompressedStream:
    return CompressedStream(data, _excluded(vm), position)


@per_vm
def _excluded(vm: HotSpot) -> int:
    return int(compressed_ints_avoid_zero(vm))
