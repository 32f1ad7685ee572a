"""The memory that goes into a snapshot, behind the interface of a target."""

import struct
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from sa.errors import Damaged
from sa.snapshot.pieces import Pieces, Rows, SparsePieces
from sa.snapshot.spans import Numbers, Spans, aligned, merged, sized, spans_of, within, without
from sa.target.base import NativeThread, Target
from sa.target.memory import PAGE, Mapping, Row

if TYPE_CHECKING:
    from sa.target.module import Module
    from sa.target.symbols import SymbolTable


class Recorder(Target):
    """To readers it is a core: what it has once copied of a live process stays as it was.

    `hold` copies memory, and `keep` puts it into the snapshot. What is read through the methods
    of a target is kept too. Memory is private unless it is kept as public: it may have stray text
    between its numbers and pointers, such as in the unused parts of a stack or a struct.
    """

    is_live = False

    def __init__(self, source: Target) -> None:
        self.source = source
        self.name, self.pid, self.arch = source.name, source.pid, source.arch
        self.hints = source.hints
        self.kept_originals: dict[int, bytes] = {}
        self.natives: list[NativeThread] = []
        self.strings: dict[int, bytes] = {}  # the C strings that were read
        self.masks: list[tuple[int, bytes]] = []  # what the snapshot has in place of the memory
        self._held: list[Pieces] = []
        self._read: dict[tuple[int, int], bytes] = {}  # by address and size
        self._fetched: list[Pieces] = []
        self._reads = array("Q")  # the start and end of each
        self._private: list[Spans] = []
        self._public: list[Spans] = []

    @property
    def is_paused(self) -> bool:
        return self.source.is_paused

    def hold(self, *parts: Spans) -> None:
        """Copy memory now, so that later reads see it as it is."""
        self._held.append(Pieces.read(self.source, self.not_held(merged(*parts))))

    def hold_regions(self, *parts: Spans) -> None:
        """`hold` for many megabytes, by whole pages. It comes before any other."""
        pieces = SparsePieces(self.source, aligned(merged(*parts), PAGE))
        self._held += [pieces, *pieces.rest]

    def not_held(self, spans: Spans) -> Spans:
        for pieces in self._held:
            spans = without(spans, pieces.spans)
        return spans

    def keep(self, *parts: Spans, public: bool = False) -> None:
        """As much of these spans as can be read."""
        spans = merged(*parts)
        (self._public if public else self._private).append(spans)
        if len(absent := self.not_held(spans)):
            self._fetched.append(Pieces.read(self.source, absent))

    def keep_zeros(self, spans: Spans) -> None:
        """Padding, by which neighbours become one extent of the file."""
        self._public.append(spans := merged(spans))
        self._fetched.append(Pieces(spans))

    def keep_strings(self, addresses: Iterable[int]) -> None:
        """C strings that are known to be names."""
        for address in addresses:
            with suppress(Damaged):
                self.c_bytes(address)

    def rows(self, addresses: Numbers, size: int, *, keep: bool = False) -> Rows:
        """`size` bytes for each address; zeros if it is unreadable. `keep` keeps them as public."""
        rows = np.zeros((len(addresses), size), np.uint8)
        wanted = np.flatnonzero(addresses > 0)
        for pieces in self._held:
            wanted = pieces.fill(rows, addresses, wanted) if len(wanted) else wanted
        if len(wanted):
            pieces = Pieces.read(self.source, merged(sized(addresses[wanted], size)))
            pieces.fill(rows, addresses, wanted)
            self._fetched += [pieces] if keep else []
        if keep:
            self._public.append(sized(addresses, size))
        return rows

    def values(
        self, addresses: Numbers, code: str = "q", offset: int = 0, *, keep: bool = False
    ) -> Numbers:
        """The number of a `struct` format at an offset from each address. Null gives 0."""
        places = np.where(addresses > 0, addresses + offset, 0)
        rows = self.rows(places, struct.calcsize(code), keep=keep)
        return rows.view(code).ravel().astype(np.int64)

    @property
    def reads(self) -> Spans:
        """What was read through the methods of a target, in that order."""
        return np.array(self._reads, np.uint64).view(np.int64).reshape(-1, 2)

    @property
    def public(self) -> Spans:
        strings = spans_of((at, at + len(text) + 1) for at, text in self.strings.items())
        return merged(*self._public, strings)

    @property
    def kept(self) -> Spans:
        """All that was to be kept and could be read."""
        copied = merged(*(each.spans for each in (*self._held, *self._fetched)))
        return merged(within(merged(*self._private, *self._public), copied), self.reads)

    def copies(self) -> list[Pieces]:
        """The bytes of what is kept, and more. Where they overlap, the first counts."""
        read = Pieces.of([(address, data) for (address, _), data in self._read.items()])
        return [*self._held, read, *self._fetched]

    def read(self, address: int, size: int) -> bytes:
        data = self._from_held(address, size)
        if data is None and (data := self._read.get((address, size))) is None:
            data = self._read[address, size] = self.source.read(address, size)
        self._reads.extend((address, address + size) if size else ())
        return data

    def surroundings(self, address: int, size: int) -> bytes:
        return b""  # they would be kept, and may be anything

    def peek_each(self, layout: struct.Struct, addresses: Iterable[int]) -> list[Row | None]:
        return [None for _ in addresses]

    def c_bytes(self, address: int, limit: int = 1 << 20) -> bytes:
        data = self.read(address, len(self.source.c_bytes(address, limit)) + 1)
        if b"\0" not in data:
            raise Damaged(f"the string at {address:#x} changed while it was read")
        text = self.strings[address] = data.partition(b"\0")[0]
        return text

    @property
    def mappings(self) -> list[Mapping]:
        return self.source.mappings

    @property
    def auxv(self) -> bytes:
        return self.source.auxv

    def threads(self) -> list[NativeThread]:
        return self.natives

    def held(self, start: int, end: int) -> list[tuple[int, int]]:
        return self.source.held(start, end)

    def expect_untouched(self, span: range) -> None:
        self.source.expect_untouched(span)

    def places(self, mapping: Mapping) -> Iterator[str]:
        return iter(())  # what a reader took straight from a file would not be recorded

    def symbols_of(self, module: "Module") -> "SymbolTable":
        return (self.source.module_at(module.base) or module).symbols

    def close(self) -> None:
        for copies in (self._held, self._read, self._fetched):
            copies.clear()

    def _from_held(self, address: int, size: int) -> bytes | None:
        for pieces in self._held:
            if size >= 0 and (view := pieces.at(address, size)) is not None:
                return bytes(view)
        return None
