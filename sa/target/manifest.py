"""The notes that make a core a snapshot. Other tools pass over them.

A snapshot's segments are whole pages, with zeros where nothing was recorded. These notes tell the
recorded bytes from the zeros, and carry what would otherwise need the target's files.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from sa.target import elf
from sa.target.memory import Mapping

if TYPE_CHECKING:
    from sa.target.snapshot_header import SnapshotHeader

FORMAT = 2  # the newest. Format 1 has no header, and holds only the bytes that its verbs read.
OWNER = b"SA"
# Numbers that no other note has, since gdb goes by number where it does not know the owner.
HEADER, EXTENTS, MAPPINGS, SYMBOLS = 0x53410000, 0x53410001, 0x53410002, 0x53410003
ORIGINAL = 0x53410004  # an address, and the bytes that a mapped file had there
EXTENT = struct.Struct("<QQI")  # address, offset in the file, size
MAPPING = struct.Struct("<QQI")  # start, end, ELF flags
SYMBOLS_HEAD = struct.Struct("<QQQ?")  # module base, bias, size of the table, is stripped


class Symbols(NamedTuple):
    table: bytes
    names: bytes
    bias: int
    is_stripped: bool


class Manifest:
    def __init__(self, notes: Iterable[elf.Note], name: str) -> None:
        self._notes = [note for note in notes if note.owner == OWNER]
        self.header: SnapshotHeader | None = None
        if (data := next(self._of(HEADER), None)) is not None:
            from sa.target.snapshot_header import parse_header

            self.header = parse_header(data, FORMAT, name)

    def __bool__(self) -> bool:
        return any(note.type == EXTENTS for note in self._notes)

    @property
    def remedy(self) -> str:
        """For a question that needs what the snapshot lacks."""
        if self.header:
            return "It has the VM's own structures, not the heap; use the process or a whole core."
        return (
            "An earlier sa wrote it, for the JIT verbs and `threads` of its time;"
            " take a new one, or use the process or a whole core."
        )

    def extents(self) -> Iterator[tuple[int, int, int]]:
        return elf.whole_entries(EXTENT, b"".join(self._of(EXTENTS)))

    def mappings(self) -> list[Mapping]:
        rows = elf.whole_entries(MAPPING, b"".join(self._of(MAPPINGS)))
        return [
            Mapping(start, end, elf.PERMISSIONS[flags & 7], 0, "") for start, end, flags in rows
        ]

    def symbols(self, base: int) -> Symbols | None:
        for data in self._of(SYMBOLS):
            if len(data) >= (start := SYMBOLS_HEAD.size):
                module, bias, size, is_stripped = SYMBOLS_HEAD.unpack_from(data)
                if module == base:
                    return Symbols(
                        data[start : start + size], data[start + size :], bias, is_stripped
                    )
        return None

    def originals(self) -> dict[int, bytes]:
        return {int.from_bytes(data[:8], "little"): data[8:] for data in self._of(ORIGINAL)}

    def _of(self, kind: int) -> Iterator[bytes]:
        return (note.data for note in self._notes if note.type == kind)
