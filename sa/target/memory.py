"""An address space, and the ways to read values from it."""

import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sized
from typing import TYPE_CHECKING, Any, NamedTuple

from sa.errors import Damaged, Unreadable, bounded

if TYPE_CHECKING:
    from array import array
    from mmap import mmap

PAGE = 4096
MAX_READ = 1 << 30
_BLOCK_BITS = 14
_BLOCK_MASK = (1 << _BLOCK_BITS) - 1
_BLOCKS_KEPT = 2048
_USUAL_ARRAY = 512
_ROWS_FOR_NUMPY = 500
_SHORT_STRING = struct.Struct("64s")
WORD = struct.Struct("<Q")

Row = tuple[Any, ...]
Span = tuple[int, int]  # start and end


class Mapping(NamedTuple):
    """One range of the address space."""

    start: int
    end: int
    permissions: str  # "rw-" and the like
    offset: int  # within the file
    path: str  # empty for anonymous memory
    inode: int = 0  # known for a live process only


class Runs(NamedTuple):
    """Memory that lies in one buffer, run by run in order of address."""

    content: "mmap"
    starts: "array[int]"
    ends: "array[int]"
    offsets: "array[int]"  # in the content


def is_for_numpy(rows: Sized) -> bool:
    """Whether numpy is loaded, and reads this many rows sooner than a loop."""
    return len(rows) >= _ROWS_FOR_NUMPY and "numpy" in sys.modules


class Memory(ABC):
    """Nothing is cached, so each read of a live process sees the present."""

    piece_cost = PAGE  # to copy this many bytes costs about as much as one more piece of `gather`

    @property
    def runs(self) -> Runs | None:
        """What can be read in place, without a copy."""
        return None

    @abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes, or `Unreadable`."""

    def view(self, address: int, size: int) -> memoryview:
        """Like `read`, for megabytes at a time: it copies as little as the target allows."""
        return memoryview(self.read(address, size))

    def read_into(self, address: int, buffer: memoryview) -> None:
        """Fill a buffer of bytes. To use one buffer again and again is the fastest way to copy."""
        buffer[:] = self.view(address, len(buffer))

    def gather(self, pieces: memoryview, buffer: memoryview) -> list[int]:
        """Fill a buffer with scattered pieces, side by side. Returns the indexes of the unreadable.

        `pieces` holds 64-bit integers: each piece's address, then its length.
        """
        failed, at = [], 0
        for index, (address, length) in enumerate(zip(pieces[::2], pieces[1::2], strict=True)):
            try:
                buffer[at : at + length] = self.read(address, length) if length else b""
            except Unreadable:
                failed.append(index)
            at += length
        return failed

    def u8(self, address: int) -> int:
        return self.read(address, 1)[0]

    def u16(self, address: int) -> int:
        return int.from_bytes(self.read(address, 2), "little")

    def u32(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little")

    def i32(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little", signed=True)

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def array(self, address: int, code: str, count: int) -> Row:
        """`count` values of the `struct` format character `code`."""
        if count == 0:
            return ()
        data = self.read(address, count * struct.calcsize(code))
        return struct.unpack(f"<{count}{code}", data)

    def reach(self, address: int) -> int:
        """How many bytes are sure to be readable here if the first one is."""
        return PAGE - address % PAGE

    def c_bytes(self, address: int, limit: int = 1 << 20) -> bytes:
        """A NUL-terminated string."""
        text = b""
        while len(text) < limit:
            at = address + len(text)
            piece, end, _ = self.read(at, self.reach(at)).partition(b"\0")
            text += piece
            if end:
                return text
        raise Damaged(f"the string at {address:#x} is longer than the limit of {limit} bytes")

    def c_string(self, address: int, limit: int = 1 << 20) -> str:
        return self.c_bytes(address, limit).decode(errors="replace")

    def c_strings(self, addresses: Iterable[int]) -> dict[int, str]:
        """Many short strings at once, by address. A null pointer gives an empty string."""
        wanted = list(set(addresses) - {0})
        strings = {0: ""}
        for address, row in zip(wanted, self.peek_each(_SHORT_STRING, wanted), strict=True):
            text, end, _ = (row[0] if row else b"").partition(b"\0")
            strings[address] = text.decode(errors="replace") if end else self.c_string(address)
        return strings

    def unpack_each(self, layout: struct.Struct, addresses: Iterable[int]) -> list[Row | None]:
        """One row for each address, or None where it is null or unreadable.

        Neighbours share one read, which makes this several times faster than a loop of `read`.
        """
        unpack, blocks = layout.unpack_from, _Blocks(self, layout.size)

        def alone(address: int) -> Row | None:
            try:
                return unpack(self.read(address, layout.size))
            except Unreadable:
                return None

        return [
            unpack(block, address & _BLOCK_MASK)
            if (block := blocks[address >> _BLOCK_BITS])
            else (alone(address) if address else None)
            for address in addresses
        ]

    def peek(self, address: int, size: int) -> bytes:
        """For a guessed length: as many of these bytes as one read gives, perhaps none."""
        return b""

    def counted(
        self, address: int, count: struct.Struct, gap: int, width: int, limit: int
    ) -> bytes:
        """An array whose length is at `address`, and whose elements start `gap` bytes on."""
        data = self.peek(address, _USUAL_ARRAY)
        head = data if len(data) >= count.size else self.read(address, count.size)
        (length,) = count.unpack_from(head)
        if not 0 <= length <= limit:
            bounded(length, limit, f"the length of the array at {address:#x}")
        end = gap + length * width
        if end <= len(data) or not length:
            return data[gap:end]
        return self.read(address + gap, length * width)

    def peek_each(self, layout: struct.Struct, addresses: Iterable[int]) -> list[Row | None]:
        """`unpack_each` for a guessed length. Where a row is None, read just what is needed."""
        return self.unpack_each(layout, addresses)

    def surroundings(self, address: int, size: int) -> bytes | memoryview:
        """Bytes that are read only in the hope of needing them; empty unless they are at hand."""
        try:
            return self.read(address, size)
        except Unreadable:
            return b""


class _Blocks(dict[int, bytes | memoryview]):
    """Aligned blocks by number, each with enough of the next that a row never straddles two."""

    def __init__(self, memory: Memory, overlap: int) -> None:
        self._memory = memory
        self._size = _BLOCK_MASK + overlap

    def __missing__(self, number: int) -> bytes | memoryview:
        if len(self) == _BLOCKS_KEPT:
            self.clear()
        start = number << _BLOCK_BITS
        block = self[number] = self._memory.surroundings(start, self._size) if start else b""
        return block
