"""Writing recorded memory as an ELF core."""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from itertools import accumulate

from sa.snapshot.recorder import Recorder
from sa.snapshot.secrets import is_text
from sa.snapshot.spans import merged, whole_pages
from sa.target import elf, manifest
from sa.target.arch import Arch
from sa.target.base import NativeThread, Target
from sa.target.memory import PAGE, Span

Pieces = Sequence[tuple[int, bytearray]]  # by address


def write_core(file: BufferedIOBase, recorder: Recorder, pieces: Pieces) -> None:
    spans = [(start, start + len(data)) for start, data in pieces]
    loads = merged(whole_pages(spans))
    sizes = [end - start for start, end in loads]
    notes = b"".join(_notes(recorder))
    notes_at = elf.HEADER.size + (1 + len(loads)) * elf.SEGMENT.size + elf.SECTION.size
    notes_size = len(notes) + len(
        _note(manifest.OWNER, 0, bytes(manifest.EXTENT.size * len(spans)))
    )
    offsets = list(accumulate(sizes, initial=notes_at + notes_size + PAGE - 1 & -PAGE))
    places = [_offset_of(start, loads, offsets) for start, _ in spans]
    extents = (
        manifest.EXTENT.pack(start, place, end - start)
        for (start, end), place in zip(spans, places, strict=True)
    )
    segments = [elf.Segment(elf.PT_NOTE, 0, notes_at, 0, 0, notes_size, 0, 4)] + [
        elf.Segment(elf.PT_LOAD, _flags_at(recorder, start), offset, start, 0, size, size, PAGE)
        for (start, _), size, offset in zip(loads, sizes, offsets, strict=False)
    ]
    head = _headers(recorder.arch, segments) + notes
    head += _note(manifest.OWNER, manifest.EXTENTS, b"".join(extents))
    content = bytearray(offsets[-1])
    content[: len(head)] = head
    for place, (_, data) in zip(places, pieces, strict=True):
        content[place : place + len(data)] = data
    file.write(content)


def _offset_of(address: int, loads: list[Span], offsets: list[int]) -> int:
    index = bisect_right(loads, address, key=lambda load: load[0]) - 1
    return offsets[index] + address - loads[index][0]


def _flags_at(target: Target, address: int) -> int:
    mapping = target.mapping_at(address)
    return elf.PERMISSIONS.index(mapping.permissions) if mapping else elf.PF_R


def _headers(arch: Arch, segments: list[elf.Segment]) -> bytes:
    """The one section header is for the count of segments, should that not fit in its field."""
    table = b"".join(elf.SEGMENT.pack(*segment) for segment in segments)
    is_extended = len(segments) >= elf.PN_XNUM
    header = elf.Header(
        ident=elf.LITTLE_ENDIAN_64 + b"\1",
        type=elf.ET_CORE,
        machine=arch.elf_machine,
        version=1,
        entry=0,
        phoff=elf.HEADER.size,
        shoff=is_extended * (elf.HEADER.size + len(table)),
        flags=0,
        ehsize=elf.HEADER.size,
        phentsize=elf.SEGMENT.size,
        phnum=min(len(segments), elf.PN_XNUM),
        shentsize=is_extended * elf.SECTION.size,
        shnum=is_extended,
        shstrndx=0,
    )
    section = elf.Section(0, 0, 0, 0, 0, 1, 0, len(segments), 0, 0)
    return elf.HEADER.pack(*header) + table + elf.SECTION.pack(*section)


def _notes(recorder: Recorder) -> Iterator[bytes]:
    program = recorder.module_at(elf.parse_tags(recorder.auxv).get(elf.AT_PHDR, 0))
    name = os.fsencode(program.name)[:15] if program else b""
    yield _note(b"CORE", elf.NT_PRPSINFO, elf.PRPSINFO.pack(recorder.pid, name))
    for thread in recorder.threads():
        if thread.registers:
            yield _note(b"CORE", elf.NT_PRSTATUS, _status(recorder.arch, thread))
    yield _note(b"CORE", elf.NT_AUXV, recorder.auxv)
    yield _note(b"CORE", elf.NT_FILE, _files(recorder))
    mappings = (
        manifest.MAPPING.pack(each.start, each.end, elf.PERMISSIONS.index(each.permissions))
        for each in recorder.mappings
    )
    yield _note(manifest.OWNER, manifest.MAPPINGS, b"".join(mappings))
    for base, symbols in recorder.symbols.items():
        table, names, bias, is_stripped = symbols.content
        head = manifest.SYMBOLS_HEAD.pack(base, bias, len(table), is_stripped)
        yield _note(manifest.OWNER, manifest.SYMBOLS, head + table + names)


def _status(arch: Arch, thread: NativeThread) -> bytes:
    values = thread.registers.named.values() if thread.registers else ()
    saved = b"".join(struct.pack("<Q", 0 if is_text(value) else value) for value in values)
    return (elf.PRSTATUS.pack(thread.signal, thread.tid) + saved).ljust(arch.status_size, b"\0")


def _files(target: Target) -> bytes:
    """The programs, libraries and CDS archives. The names of other files are not needed."""
    parts = {part for module in target.modules for part in module.mappings}
    parts.update(part for part in target.mappings if part.path.endswith(".jsa"))
    ordered = sorted(parts)
    ranges = (struct.pack("<QQQ", part.start, part.end, part.offset // PAGE) for part in ordered)
    paths = (os.fsencode(part.path) + b"\0" for part in ordered)
    return b"".join([struct.pack("<QQ", len(parts), PAGE), *ranges, *paths])


def _note(owner: bytes, kind: int, data: bytes) -> bytes:
    head = elf.NOTE.pack(len(owner) + 1, len(data), kind)
    return head + b"".join(part + bytes(-len(part) % 4) for part in (owner + b"\0", data))
