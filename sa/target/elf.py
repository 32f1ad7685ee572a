"""The ELF structures that every run reads, from memory as well as from files.

These few are unpacked in bulk here, because importing pyelftools alone takes a third of the time
that a short verb has. Everything that needs section headers goes through pyelftools.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from sa.errors import Damaged

MAGIC = b"\x7fELF"
LITTLE_ENDIAN_64 = MAGIC + b"\x02\x01"
ET_CORE = 4
PT_LOAD, PT_DYNAMIC, PT_NOTE = 1, 2, 4
PF_X, PF_W, PF_R = 1, 2, 4

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SYMBOL = struct.Struct("<IBBHQQ")
_NOTE = struct.Struct("<III")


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


class Note(NamedTuple):
    owner: bytes
    type: int
    data: bytes


def parse_header(data: bytes) -> Header:
    if len(data) < HEADER.size or not data.startswith(LITTLE_ENDIAN_64):
        raise Damaged("there is no 64-bit little-endian ELF header")
    return Header(*HEADER.unpack_from(data))


def parse_segments(table: bytes) -> list[Segment]:
    whole = len(table) - len(table) % SEGMENT.size
    return list(map(Segment._make, SEGMENT.iter_unpack(table[:whole])))


def parse_notes(data: bytes) -> Iterator[Note]:
    at = 0
    while at + _NOTE.size <= len(data):
        owner_size, size, kind = _NOTE.unpack_from(data, at)
        owner = at + _NOTE.size
        start = owner + (owner_size + 3 & ~3)
        if not owner_size or start + size > len(data):
            return
        yield Note(data[owner : owner + owner_size].rstrip(b"\0"), kind, data[start : start + size])
        at = start + (size + 3 & ~3)
