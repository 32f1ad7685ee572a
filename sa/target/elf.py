"""The ELF structures that every run reads, from memory as well as from files.

These few are unpacked in bulk here, because importing pyelftools alone takes a third of the time
that a short verb has.
"""

import mmap
import struct
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from sa.errors import Damaged, bounded

MAGIC = b"\x7fELF"
LITTLE_ENDIAN_64 = MAGIC + b"\x02\x01"
VDSO = "linux-vdso.so.1"  # the kernel's own library, which has no file
ET_CORE = 4
PT_LOAD, PT_DYNAMIC, PT_NOTE = 1, 2, 4
PT_GNU_RELRO = 0x6474E552
DT_NULL, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_STRSZ = 0, 4, 5, 6, 7, 8, 10
DT_SONAME, DT_DEBUG, DT_RELRSZ, DT_RELR, DT_GNU_HASH = 14, 21, 35, 36, 0x6FFFFEF5
NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_FILE = 1, 3, 6, 0x46494C45
AT_PHDR, AT_RANDOM, AT_EXECFN, AT_SYSINFO_EHDR = 3, 25, 31, 33
PN_XNUM = 0xFFFF  # in place of a count of segments that is kept in the first section header
PF_X, PF_W, PF_R = 1, 2, 4
PERMISSIONS = ("---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx")  # by those flags

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
NOTE = struct.Struct("<III")
PRSTATUS = struct.Struct("<12xH18xi76x")  # signal, thread id; the registers follow
PRPSINFO = struct.Struct("<24xi12x16s80x")  # process id, program name
_TAG = struct.Struct("<QQ")
_NT_GNU_BUILD_ID = 3
_MAX_SEGMENTS = 1 << 20
_MAX_NAME = 1 << 14


class Header(NamedTuple):
    ident: bytes
    type: int
    machine: int
    version: int
    entry: int
    phoff: int
    shoff: int
    flags: int
    ehsize: int
    phentsize: int
    phnum: int
    shentsize: int
    shnum: int
    shstrndx: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    vaddr: int
    paddr: int
    filesz: int
    memsz: int
    align: int


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    addr: int
    offset: int
    size: int
    link: int
    info: int
    addralign: int
    entsize: int


class Note(NamedTuple):
    owner: bytes
    type: int
    data: bytes


def parse_header(data: bytes) -> Header:
    if len(data) < HEADER.size or not data.startswith(LITTLE_ENDIAN_64):
        raise Damaged("there is no 64-bit little-endian ELF header")
    return Header(*HEADER.unpack_from(data))


def parse_segments(table: bytes) -> list[Segment]:
    return list(map(Segment._make, whole_entries(SEGMENT, table)))


def parse_sections(table: bytes) -> list[Section]:
    return list(map(Section._make, whole_entries(SECTION, table)))


def whole_entries(layout: struct.Struct, table: bytes) -> Iterator[Any]:
    return layout.iter_unpack(table[: len(table) - len(table) % layout.size])


def parse_notes(data: bytes) -> Iterator[Note]:
    at = 0
    while at + NOTE.size <= len(data):
        owner_size, size, kind = NOTE.unpack_from(data, at)
        owner = at + NOTE.size
        start = owner + (owner_size + 3 & ~3)
        if not owner_size or start + size > len(data):
            return
        yield Note(data[owner : owner + owner_size].rstrip(b"\0"), kind, data[start : start + size])
        at = start + (size + 3 & ~3)


def build_id(note_segments: Iterable[bytes]) -> bytes | None:
    notes = (note for data in note_segments for note in parse_notes(data))
    return next((n.data for n in notes if (n.owner, n.type) == (b"GNU", _NT_GNU_BUILD_ID)), None)


def string_at(names: bytes, offset: int) -> str:
    end = names.find(b"\0", offset, offset + _MAX_NAME)
    return names[offset : max(end, offset)].decode(errors="replace")


def parse_tags(data: bytes) -> dict[int, int]:
    """A dynamic section or an auxiliary vector: pairs of words, up to the tag 0."""
    pairs = takewhile(lambda pair: pair[0] != DT_NULL, whole_entries(_TAG, data))
    return dict(pairs)


def file_segments(file: mmap.mmap) -> list[Segment]:
    """The program headers of a file, or as many as it still holds."""
    header = parse_header(file[: HEADER.size])
    count = header.phnum
    if count == PN_XNUM:
        count = _extended_count(file, header)
    return parse_segments(file[header.phoff : header.phoff + count * SEGMENT.size])


def _extended_count(file: mmap.mmap, header: Header) -> int:
    if 0 < header.shoff <= len(file) - SECTION.size:
        count = Section(*SECTION.unpack_from(file, header.shoff)).info
    else:
        # The count went with the end of a truncated core. The table reaches to the first content.
        first = parse_segments(file[header.phoff : header.phoff + 2 * SEGMENT.size])
        content = min((segment.offset for segment in first), default=header.phoff)
        count = (content - header.phoff) // SEGMENT.size
    return bounded(count, _MAX_SEGMENTS, "the number of segments")
