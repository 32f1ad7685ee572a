"""Writing a recording as an ELF core, a part at a time."""

import os
import struct
import time
from collections.abc import Iterator
from io import BufferedIOBase

import numpy as np

from sa.progress import report_progress
from sa.secrets.policy import Policy
from sa.snapshot import spans
from sa.snapshot.pieces import Pieces
from sa.snapshot.recording import SnapshotDraft
from sa.snapshot.spans import Spans, merged, within
from sa.snapshot.stray_text import blank_text, is_text
from sa.target import elf, manifest
from sa.target.arch import Arch
from sa.target.base import NativeThread, Target
from sa.target.core import Core
from sa.target.memory import PAGE
from sa.target.module import Module
from sa.target.snapshot_header import SnapshotHeader, build_header
from sa.version import __version__

_PART = 4 << 20
_EXTENT = np.dtype([("address", "<u8"), ("offset", "<u8"), ("size", "<u4")])  # manifest.EXTENT
_NT_SIGINFO = 0x53494749


def write_snapshot(file: BufferedIOBase, recording: SnapshotDraft, libraries: list[Module]) -> int:
    """Give the number of the target's bytes in it."""
    kept, copies = _cleaned(recording)
    loads = spans.aligned(kept, PAGE)
    file.write(_head(recording, b"".join(_notes(recording, libraries)), kept, loads))
    groups = spans.in_parts(loads, _PART)
    for done, group in enumerate(groups, 1):
        file.write(_assembled(group, within(group, kept), copies).view)
        report_progress("Writing the snapshot", done, len(groups))
    return spans.total(kept)


def _assembled(outline: Spans, wanted: Spans, copies: list[Pieces]) -> Pieces:
    pieces = Pieces(outline)
    bounds = np.array([[outline[0, 0], outline[-1, 1]]]) if len(outline) else outline
    for copy in reversed(copies):
        if len(near := within(bounds, copy.spans)):
            pieces.take_from(copy, within(near, wanted))
    return pieces


def _cleaned(recording: SnapshotDraft) -> tuple[Spans, list[Pieces]]:
    """What is kept, and the copies of it, of which the first hide what the others must not show."""
    recorder, policy = recording.recorder, recording.policy
    kept, copies = recorder.kept, recorder.copies()
    if not policy.keeps_secrets:
        private = recording.private
        blanked = _assembled(spans.aligned(private, 8), private, copies)
        blank_text(blanked, recording.readable, policy.known_values)
        blanked.spans, blanked.offsets = private, blanked.offsets_of(private[:, 0])
        copies = [blanked, *copies]
    masks = Pieces.of(recorder.masks)
    return merged(kept, masks.spans), [masks, *copies]


def _head(recording: SnapshotDraft, notes: bytes, kept: Spans, loads: Spans) -> bytes:
    """The headers and notes, up to the page at which the memory starts."""
    target = recording.recorder
    kept = spans.cut(kept, 1 << 30)  # sizes have 32 bits
    extents = np.zeros(len(kept), _EXTENT)
    notes_at = elf.HEADER.size + (1 + len(loads)) * elf.SEGMENT.size + elf.SECTION.size
    notes_size = len(notes) + len(_note(manifest.OWNER, 0, extents.tobytes()))
    first, sizes = notes_at + notes_size + PAGE - 1 & -PAGE, loads[:, 1] - loads[:, 0]
    offsets = first + np.cumsum(sizes) - sizes
    index = spans.index_in(loads, kept[:, 0])
    extents["address"], extents["size"] = kept[:, 0], kept[:, 1] - kept[:, 0]
    extents["offset"] = offsets[index] + kept[:, 0] - loads[index, 0]
    segments = [elf.Segment(elf.PT_NOTE, 0, notes_at, 0, 0, notes_size, 0, 4)] + [
        elf.Segment(elf.PT_LOAD, _flags_at(target, start), offset, start, 0, size, size, PAGE)
        for start, size, offset in np.column_stack((loads[:, 0], sizes, offsets)).tolist()
    ]
    head = _headers(target.arch, segments) + notes
    return (head + _note(manifest.OWNER, manifest.EXTENTS, extents.tobytes())).ljust(first, b"\0")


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


def _notes(recording: SnapshotDraft, libraries: list[Module]) -> Iterator[bytes]:
    recorder, policy, source = recording.recorder, recording.policy, recording.recorder.source
    files = _files(recorder, policy)
    earlier = source.manifest.header if isinstance(source, Core) else None
    taken = time.time() if source.is_live else earlier and earlier.time
    left_out = dict.fromkeys([*(earlier.left_out if earlier else ()), *policy.left_out])
    header = SnapshotHeader(manifest.FORMAT, __version__, taken, list(left_out))
    yield _note(manifest.OWNER, manifest.HEADER, build_header(header))
    program = recorder.module_at(elf.parse_tags(recorder.auxv).get(elf.AT_PHDR, 0))
    name = os.fsencode(program.name)[:15] if program else b""
    yield _note(b"CORE", elf.NT_PRPSINFO, elf.PRPSINFO.pack(recorder.pid, name))
    for thread in recorder.threads():
        if thread.registers:
            yield _note(b"CORE", elf.NT_PRSTATUS, _status(recorder.arch, thread, policy))
    for signal in source.core_notes(_NT_SIGINFO)[:1] if isinstance(source, Core) else ():
        yield _note(b"CORE", _NT_SIGINFO, signal)
    yield _note(b"CORE", elf.NT_AUXV, recorder.auxv)
    yield _note(b"CORE", elf.NT_FILE, files)
    mappings = (
        manifest.MAPPING.pack(each.start, each.end, elf.PERMISSIONS.index(each.permissions))
        for each in recorder.mappings
    )
    yield _note(manifest.OWNER, manifest.MAPPINGS, b"".join(mappings))
    for address, data in recorder.kept_originals.items():
        yield _note(manifest.OWNER, manifest.ORIGINAL, address.to_bytes(8, "little") + data)
    for module in libraries:
        table, names, bias, is_stripped = module.symbols.content
        head = manifest.SYMBOLS_HEAD.pack(module.base, bias, len(table), is_stripped)
        yield _note(manifest.OWNER, manifest.SYMBOLS, head + table + names)


def _status(arch: Arch, thread: NativeThread, policy: Policy) -> bytes:
    values = thread.registers.named.values() if thread.registers else ()
    shown = (0 if is_text(value) and not policy.keeps_secrets else value for value in values)
    saved = b"".join(struct.pack("<Q", value) for value in shown)
    return (elf.PRSTATUS.pack(thread.signal, thread.tid) + saved).ljust(arch.status_size, b"\0")


def _files(target: Target, policy: Policy) -> bytes:
    """The mapped files. The program chose the names of those that are no libraries."""
    libraries = {part for module in target.modules for part in module.mappings}
    parts = sorted(libraries | {part for part in target.mappings if part.path.startswith("/")})
    ranges = (struct.pack("<QQQ", part.start, part.end, part.offset // PAGE) for part in parts)
    paths = (part.path if part in libraries else policy.name(part.path) for part in parts)
    names = (os.fsencode(path) + b"\0" for path in paths)
    return b"".join([struct.pack("<QQ", len(parts), PAGE), *ranges, *names])


def _note(owner: bytes, kind: int, data: bytes) -> bytes:
    head = elf.NOTE.pack(len(owner) + 1, len(data), kind)
    return head + b"".join(part + bytes(-len(part) % 4) for part in (owner + b"\0", data))
