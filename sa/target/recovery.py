"""Finding the libraries in a core that does not list its files.

qemu writes no such list, and gcore writes it last, where truncation strikes first.
"""

import os
import re
import struct
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sa.errors import Damaged
from sa.target import elf
from sa.target.base import Target
from sa.target.memory import Mapping
from sa.target.module import Module

# link_map starts with bias, name, dynamic section, next and previous. r_debug is as long, and has
# the first link_map in place of the name.
_LINK = struct.Struct("<QQQQ8x")
_DEBUG_TAG = struct.pack("<Q", elf.DT_DEBUG)
_MAX_LIBRARIES = 4096
_MAX_PARTS = 8  # mappings of one file
_MAX_SEARCH = 16 << 20
_MAX_PATH = 4096


class Link(NamedTuple):
    """An entry of the loader's list of libraries, or the head of that list."""

    address: int
    bias: int = 0
    name: int = 0  # a pointer
    dynamic: int = 0
    size: int = _LINK.size


def recover_files(core: Target, plain: list[Mapping]) -> list[Mapping]:
    """Those of the `plain` mappings that belong to programs and libraries, with their paths."""
    found: dict[int, Mapping] = {}
    for start, end, path in (*_by_elf_headers(core, plain), *_by_link_map(core, plain)):
        first = _index(plain, start)
        for part in plain[first : min(_index(plain, end), first + _MAX_PARTS)]:
            found[part.start] = part._replace(offset=part.start - start, path=path)
    return list(found.values())


def _index(plain: list[Mapping], address: int) -> int:
    return bisect_left(plain, address, key=lambda mapping: mapping.start)


def _by_elf_headers(core: Target, plain: list[Mapping]) -> Iterator[tuple[int, int, str]]:
    """Libraries whose first page is there. They know their names, but not their folders."""
    for mapping in plain:
        with suppress(Damaged):
            if "w" in mapping.permissions or core.read(mapping.start, 4) != elf.MAGIC:
                continue
            module = Module(core, [mapping], core.symbols_of)
            if name := module.soname():
                loads = [each for each in module.segments if each.type == elf.PT_LOAD]
                yield module.base, module.bias + loads[-1].vaddr + loads[-1].filesz, name


def _by_link_map(core: Target, plain: list[Mapping]) -> Iterator[tuple[int, int, str]]:
    program = elf.parse_tags(core.auxv).get(elf.AT_EXECFN, 0)
    for _, bias, name, dynamic, _ in links(core, plain)[1:]:
        with suppress(Damaged):
            path = core.c_bytes(name, _MAX_PATH) or core.c_bytes(program, _MAX_PATH)
            # The loader splits the writable part in two, and makes the first read-only.
            last = _index(plain, dynamic + 1)
            if last < len(plain) and plain[last].start == plain[last - 1].end:
                last += plain[last - 1].permissions == "r--"
            yield bias, plain[last - 1].end, os.fsdecode(path)


def links(target: Target, mappings: list[Mapping]) -> list[Link]:
    """The loader's own list, from its head on, as far as it can be read."""
    found: list[Link] = []
    with suppress(Damaged):
        if head := next(_list_heads(target, mappings), 0):
            found.append(Link(head))
            link = target.word(head + 8)
            while link and len(found) < _MAX_LIBRARIES:
                *entry, following = _LINK.unpack(target.read(link, _LINK.size))
                found.append(Link(link, *entry))
                link = following
    return found


def _list_heads(target: Target, mappings: list[Mapping]) -> Iterator[int]:
    """qemu leaves out the program's headers, so its DT_DEBUG is found by what it leads to."""
    lowest_code = next((each.start for each in mappings if each.permissions == "r-x"), 0)
    first = _index(mappings, elf.parse_tags(target.auxv).get(elf.AT_PHDR, lowest_code))
    for mapping in mappings[first : first + _MAX_PARTS]:
        for start, end in target.held(mapping.start, min(mapping.end, mapping.start + _MAX_SEARCH)):
            data = target.read(start, end - start)
            for tag in re.finditer(re.escape(_DEBUG_TAG), data):
                with suppress(Damaged):
                    head = target.word(start + tag.end())
                    dynamic = _LINK.unpack(target.read(target.word(head + 8), _LINK.size))[2]
                    if start <= dynamic <= start + tag.start():
                        yield head
