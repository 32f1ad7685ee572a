"""Finding the libraries in a core that does not list its files.

qemu writes no such list, and gcore writes it last, where truncation strikes first.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from sa.errors import Damaged
from sa.target import elf
from sa.target.core import Core
from sa.target.memory import Mapping
from sa.target.module import Module

_AT_PHDR, _AT_EXECFN = 3, 31
_LINK = struct.Struct("<QQQQ")  # the start of link_map: bias, name, dynamic section, next
_DEBUG_TAG = struct.pack("<Q", elf.DT_DEBUG)
_MAX_LIBRARIES = 4096
_MAX_PARTS = 8  # mappings of one file
_MAX_SEARCH = 16 << 20
_MAX_PATH = 4096


def recover_files(core: Core, plain: list[Mapping]) -> list[Mapping]:
    """Those of the `plain` mappings that belong to programs and libraries, with their paths."""
    found: dict[int, Mapping] = {}
    for start, end, path in (*_by_elf_headers(core, plain), *_by_link_map(core, plain)):
        first = _index(plain, start)
        for part in plain[first : min(_index(plain, end), first + _MAX_PARTS)]:
            found[part.start] = part._replace(offset=part.start - start, path=path)
    return list(found.values())


def _index(plain: list[Mapping], address: int) -> int:
    return bisect_left(plain, address, key=lambda mapping: mapping.start)


def _by_elf_headers(core: Core, plain: list[Mapping]) -> Iterator[tuple[int, int, str]]:
    """Libraries whose first page is there. They know their names, but not their folders."""
    for mapping in plain:
        with suppress(Damaged):
            if "w" in mapping.permissions or core.read(mapping.start, 4) != elf.MAGIC:
                continue
            module = Module(core, [mapping])
            if name := module.soname():
                loads = [each for each in module.segments if each.type == elf.PT_LOAD]
                yield module.base, module.bias + loads[-1].vaddr + loads[-1].filesz, name


def _by_link_map(core: Core, plain: list[Mapping]) -> Iterator[tuple[int, int, str]]:
    """The loader's own list, which the program's dynamic section points to."""
    vector = elf.parse_tags(b"".join(core.core_notes(elf.NT_AUXV)[:1]))
    for bias, name, dynamic in islice(_links(core, plain, vector.get(_AT_PHDR)), _MAX_LIBRARIES):
        with suppress(Damaged):
            path = core.c_bytes(name, _MAX_PATH)
            path = path or core.c_bytes(vector.get(_AT_EXECFN, 0), _MAX_PATH)
            # The loader splits the writable part in two, and makes the first read-only.
            last = _index(plain, dynamic + 1)
            if last < len(plain) and plain[last].start == plain[last - 1].end:
                last += plain[last - 1].permissions == "r--"
            yield bias, plain[last - 1].end, os.fsdecode(path)


def _links(core: Core, plain: list[Mapping], program: int | None) -> Iterator[tuple[int, int, int]]:
    with suppress(Damaged):
        link = next(_first_links(core, plain, program), 0)
        while link:
            bias, name, dynamic, link = _LINK.unpack(core.read(link, _LINK.size))
            yield bias, name, dynamic


def _first_links(core: Core, plain: list[Mapping], program: int | None) -> Iterator[int]:
    """qemu leaves out the program's headers, so DT_DEBUG is found by what it leads to."""
    if program is None:
        program = next((each.start for each in plain if each.permissions == "r-x"), 0)
    first = _index(plain, program)
    for mapping in plain[first : first + _MAX_PARTS]:
        for start, end in core.held(mapping.start, min(mapping.end, mapping.start + _MAX_SEARCH)):
            data, at = core.read(start, end - start), -1
            while (at := data.find(_DEBUG_TAG, at + 1)) >= 0:
                with suppress(Damaged):
                    link = core.word(core.word(start + at + 8) + 8)  # r_debug.r_map
                    dynamic = _LINK.unpack(core.read(link, _LINK.size))[2]
                    if start <= dynamic <= start + at:
                        yield link
